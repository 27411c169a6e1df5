"""Options that several commands share."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, fields, is_dataclass
from functools import cached_property, wraps
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from kernelshift_server.commands.output import note, print_json

if TYPE_CHECKING:
    from kernelshift_server.client import Client
    from kernelshift_server.client.payloads import ReadOptions
    from kernelshift_server.client.replies import Dataset
    from kernelshift_server.settings import Settings

STORED = "dataset:"
"""Before an id, it names a stored dataset in place of a file."""
NOT_CSV = (".xlsx", ".xls", ".parquet", ".arrow", ".jsonl", ".tsv", ".gz", ".zip")


def option(help: str, *names: str, metavar: str = "TEXT", **more: Any) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, **more)


def file_argument(help: str, metavar: str) -> Any:
    return typer.Argument(help=help, metavar=metavar, dir_okay=False)


def output_option(help: str) -> Any:
    return option(help, "--output", "-o", metavar="FILE", dir_okay=False)


def output_is_json(out: Path | None, file: Path) -> bool:
    """Whether the answers for a file are to be saved as JSON. Refuses a name that will not do."""
    if out is None:
        return False
    if out.suffix.lower() in NOT_CSV:
        raise typer.BadParameter("Name a .csv or .json file.", param_hint="--output")
    if out.exists() and file.exists() and out.samefile(file):
        raise typer.BadParameter("That would overwrite the input.", param_hint="--output")
    return out.suffix.lower() == ".json"


def model_of(ref: str) -> str:
    return ref.partition(":")[0].partition("@")[0]


def pair(entry: str, option_name: str) -> tuple[str, str]:
    name, equals, value = entry.partition("=")
    if not equals:
        raise typer.BadParameter(f"Write NAME=VALUE, not {entry!r}.", param_hint=option_name)
    return name, value


Ref = Annotated[
    str, typer.Argument(help="NAME (its production version), NAME:3 or NAME@ALIAS.", metavar="REF")
]
Ignore = Annotated[
    list[str] | None, option("Leave a column out. Repeat it for more.", metavar="COLUMN")
]
Seed = Annotated[int, option("The same seed gives the same result.", metavar="N")]
Limit = Annotated[int, option("How many of the newest to list.", metavar="N", min=1)]
File = Annotated[Path, file_argument("A table file.", "FILE")]
Table = Annotated[Path, file_argument("A table file, or dataset:ID for a stored one.", "FILE")]
Keep = Annotated[list[str] | None, option("Copy this column to the result too.", metavar="COLUMN")]
Promote = Annotated[bool, option("Serve the new version at once.", "--promote")]
DataDir = Annotated[
    Path | None,
    option(
        "Where the service keeps everything. [default: $KERNELSHIFT_DATA_DIR or kernelshift-data]",
        metavar="DIR",
    ),
]


def settings_for(data_dir: Path | None) -> "Settings":
    from kernelshift_server.settings import Settings

    return Settings(data_dir=data_dir) if data_dir else Settings()


@dataclass
class Service:
    as_json: Annotated[bool, option("Print JSON.", "--json")] = False
    url: Annotated[
        str | None, option("The service. [default: $KERNELSHIFT_URL or http://127.0.0.1:8000]")
    ] = None
    api_key: Annotated[
        str | None, option("Better set $KERNELSHIFT_API_KEY: others can see arguments.")
    ] = None

    @cached_property
    def client(self) -> "Client":
        from kernelshift_server.client import Client

        return Client(self.url, self.api_key)

    def table(self, file: Path) -> "Path | Dataset":
        """The file, or the stored dataset that it names."""
        return self.dataset(str(file)) if str(file).startswith(STORED) else file

    def dataset(self, id: str) -> "Dataset":
        return self.client.dataset(id.removeprefix(STORED))

    def show(self, reply: Any, describe: Callable[[Any], None]) -> None:
        """Print a reply as JSON, or for people."""
        (print_json if self.as_json else describe)(reply)

    def show_newest(
        self, items: Iterator[Any], limit: int, describe: Callable[[list[Any]], None]
    ) -> None:
        """Print the start of a list, and say so if there is more."""
        self.show(list(islice(items, limit)), describe)
        if next(items, None) is not None:
            note(f"These are the newest {limit:,}. --limit lists more.")

    def hand_on(self, context: typer.Context) -> bool:
        """Let options before a subcommand hold for it. Returns whether there is one."""
        if context.invoked_subcommand:
            context.default_map = {context.invoked_subcommand: asdict(self)}
        return bool(context.invoked_subcommand)


@dataclass
class Reading:
    """Each overrides what the service otherwise infers from a file."""

    format: Annotated[str | None, option("csv, tsv, parquet, arrow, xlsx, jsonl or svmlight.")] = (
        None
    )
    kinds: Annotated[
        list[str] | None,
        option("number, category, text, date or id.", "--kinds", "--kind", metavar="COLUMN:KIND"),
    ] = None
    date_format: Annotated[str | None, option("Such as %d/%m/%Y, unix or spreadsheet.")] = None
    missing: Annotated[
        list[str] | None, option("Another code for a missing value.", metavar="[COLUMN:]CODE")
    ] = None
    decimal: Annotated[str | None, option("The decimal mark.", metavar="MARK")] = None
    separator: Annotated[str | None, option("One character, or `tab`.", metavar="CHAR")] = None
    encoding: Annotated[str | None, option("Of a text file not in UTF-8, such as cp1252.")] = None
    header_row: Annotated[int | None, option("From 1; 0 if there is none.", metavar="N")] = None
    sheet: Annotated[str | None, option("The workbook's sheet.")] = None

    @property
    def options(self) -> "ReadOptions":
        given = {name: value for name, value in asdict(self).items() if value not in (None, [])}
        if self.kinds:
            pairs = (entry.rpartition(":") for entry in self.kinds)
            given["kinds"] = {column: kind.strip().lower() for column, _, kind in pairs}
        return cast("ReadOptions", given)


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Typer sees each field of a dataclass parameter as an option; the command gets the whole."""
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}
    parameters = [p for p in own if p.name not in groups]
    for group in groups.values():
        parameters += inspect.signature(group).parameters.values()
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in parameters]

    @wraps(command)
    def grouped(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(*(values.pop(field.name) for field in fields(group)))
        command(**values)

    grouped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    grouped.__annotations__ = {p.name: p.annotation for p in parameters}
    return grouped
