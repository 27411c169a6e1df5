"""python -m benchmarks.wide [TABLE ...] [--rows PART ...] [--write]"""

import argparse
import inspect
import pkgutil
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

from benchmarks.common import markdown_table, print_hardware

PAGE = Path(__file__).parents[2] / "docs" / "benchmarks" / "speed.md"


def all_tables():
    """Any module here may have a dict TABLES. It imports a peer only when a table runs."""
    names = [name for _, name, _ in pkgutil.iter_modules([str(Path(__file__).parent)])]
    modules = (import_module(f"benchmarks.wide.{name}") for name in names if name != "__main__")
    return {name: table for each in modules for name, table in getattr(each, "TABLES", {}).items()}


def section(name, parts):
    """Measure a table, and return it as a section of the page."""
    table, rows = all_tables()[name], []
    for row in table.rows(lambda row_name: any(part in row_name for part in parts)):
        print(markdown_table([row]).splitlines()[-1], file=sys.stderr)
        rows.append(row)
    caption = f"`python -m benchmarks.wide {name}`\n\n{inspect.getdoc(table.rows)}"
    return f"## {table.title}\n\n{caption}\n\n{markdown_table(rows)}\n" if rows else ""


def write(text):
    """Replace the page's section of the same heading, if it has one."""
    sections = re.split(r"^(?=## )", PAGE.read_text(), flags=re.M)
    heading = text.partition("\n")[0]
    kept = (text if each.partition("\n")[0] == heading else each for each in sections)
    PAGE.write_text("\n\n".join(map(str.rstrip, kept)) + "\n")


def main():
    names = list(all_tables())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"all, or some of: {', '.join(names)}")
    only = parser.add_mutually_exclusive_group()
    only.add_argument(
        "--rows", nargs="+", default=[""], help="only rows whose name has one of these"
    )
    only.add_argument("--write", action="store_true", help=f"renew the tables of {PAGE.name}")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(names):
        parser.error(f"there is no table {sorted(unknown)}")
    print_hardware()
    for name in arguments.tables or names:
        # A process each, so that one table's peers, threads and heap do not touch the next.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            text = process.submit(section, name, arguments.rows).result()
        print(text, flush=True)
        if arguments.write:
            write(text)
