"""Printing. Results go to stdout; progress, notes and errors to stderr."""

import json
import re
import shutil
import sys
import tempfile
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from kernelshift_server.client.replies import Job

MAX_WIDTH = 100
# A column's name or a label must not be able to steer the terminal.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def say(text: str = "", *, bold: bool = False, colour: str | None = None) -> None:
    typer.secho(printable(text), bold=bold or None, fg=colour)


def say_wrapped(text: str) -> None:
    width = min(shutil.get_terminal_size((MAX_WIDTH, 0)).columns, MAX_WIDTH)
    for line in textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False):
        say(line)


def note(text: str) -> None:
    typer.echo(printable(text), err=True)


def print_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=2 if sys.stdout.isatty() else None))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    lines = [[printable(_cell(value)) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(map(str.ljust, line, widths)).rstrip(), bold=line is lines[0])


def _cell(value: Any) -> str:
    match value:
        case None:
            return "-"
        case float():
            return f"{value:.3g}"
    return str(value)


def percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.1%}"


def amount(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def as_text(label: Any) -> str:
    """A label as the API spells it."""
    return label if isinstance(label, str) else json.dumps(label)


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


@contextmanager
def progress_bar(stage: str) -> Iterator[Callable[["Job"], None]]:
    """Yields the function that shows a job's progress. In a log, the bar is its last state."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (
        BarColumn(30),
        TextColumn("{task.percentage:3.0f}%"),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(stage, total=1)

        def show(job: "Job") -> None:
            stage = job.stage if job.state == "running" else job.state
            bar.update(task, completed=job.progress, description=printable(stage))

        yield show


@contextmanager
def progress_if_queued() -> Iterator[Callable[["Job"], None]]:
    """For work that only sometimes runs as a job: the bar starts when there is progress to show."""
    with ExitStack() as stack:
        bar = cache(lambda: stack.enter_context(progress_bar("queued")))
        yield lambda job: bar()(job)


@contextmanager
def whole_file(path: Path | None) -> Iterator[IO[bytes]]:
    """What the block writes reaches `path`, or stdout, only if the block succeeds."""
    if path and not path.parent.is_dir():
        raise typer.BadParameter(f"There is no folder {path.parent}.")
    with tempfile.TemporaryFile() as spool:
        yield spool
        spool.seek(0)
        if path is None:
            shutil.copyfileobj(spool, sys.stdout.buffer)
            sys.stdout.buffer.flush()
            return
        with path.open("wb") as file:
            shutil.copyfileobj(spool, file)
