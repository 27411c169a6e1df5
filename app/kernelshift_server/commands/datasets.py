"""`datasets`: the tables that the service stores."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kernelshift_server.commands import options, output
from kernelshift_server.commands.options import (
    STORED,
    Limit,
    Reading,
    Service,
    option,
    with_option_groups,
)
from kernelshift_server.commands.output import counted, print_table, say

if TYPE_CHECKING:
    from kernelshift_server.client.replies import Dataset, Labelled

datasets = typer.Typer()
app = typer.Typer()
app.add_typer(datasets, name="datasets")

DatasetId = Annotated[str, typer.Argument(metavar="ID")]
Label = Annotated[str | None, option("The label column.", metavar="COLUMN")]


@datasets.callback(invoke_without_command=True)
@with_option_groups
def list_by_default(context: typer.Context, *, limit: Limit = 20, service: Service) -> None:
    """List, upload, label and delete stored tables."""
    if not service.hand_on(context):
        _list(limit, service)


@datasets.command("list")
@with_option_groups
def list_(*, limit: Limit = 20, service: Service) -> None:
    """List the newest datasets. This is the default."""
    _list(limit, service)


@datasets.command()
@with_option_groups
def upload(
    file: options.File,
    *,
    label: Label = None,
    name: Annotated[str | None, option("What to call it. [default: the file's name]")] = None,
    reading: Reading,
    service: Service,
) -> None:
    """Store a file. Other commands take it as dataset:ID."""
    service.show(service.client.upload(file, label=label, name=name, **reading.options), _describe)


@datasets.command()
@with_option_groups
def show(id: DatasetId, *, service: Service) -> None:
    """Show a dataset's label and columns."""
    service.show(service.dataset(id), _describe)


@datasets.command()
@with_option_groups
def rows(
    id: DatasetId,
    *,
    limit: Annotated[int, option("How many.", metavar="N", min=1, max=1000)] = 20,
    service: Service,
) -> None:
    """Show the first rows, as they were understood."""
    service.show(service.client.rows(id.removeprefix(STORED), limit), _print_rows)


@datasets.command("label")
@with_option_groups
def add_labels(
    id: DatasetId,
    file: Annotated[
        Path | None,
        options.file_argument("Identifiers and labels. Without it, --label is its own.", "[FILE]"),
    ] = None,
    *,
    label: Label = None,
    on: Annotated[
        str | None, option("The column to join by. [default: the identifier]", metavar="COLUMN")
    ] = None,
    reading: Reading,
    service: Service,
) -> None:
    """Make a new dataset of the same rows, with labels. Those that it had stay."""
    dataset = service.dataset(id)
    labelled = service.client.add_labels(dataset, file, label=label, on=on, **reading.options)
    service.show(labelled, _describe_labelled)


@datasets.command()
@with_option_groups
def delete(id: DatasetId, *, service: Service) -> None:
    """Delete a dataset. Versions that were trained on it keep working."""
    id = id.removeprefix(STORED)
    versions = service.client.delete_dataset(id)

    def describe(_: object) -> None:
        say(f"Deleted {STORED}{id}.")
        if versions:
            output.say_wrapped(f"These versions still hold some of its rows: {', '.join(versions)}")

    service.show({"id": id, "versions": versions}, describe)


def _list(limit: int, service: Service) -> None:
    service.show_newest(service.client.datasets(), limit, _print_datasets)


def _print_datasets(found: list["Dataset"]) -> None:
    cells = [(d.id, output.local_time(d.created_at), d.name, d.rows, d.label) for d in found]
    print_table(["dataset", "created", "name", "rows", "label"], cells)


def _print_rows(found: list[dict[str, Any]]) -> None:
    """Numbers keep all their digits, as they are shown to be checked."""
    cells = ([None if v is None else output.as_text(v) for v in row.values()] for row in found)
    print_table(list(found[0]), cells)


def _summarise(dataset: "Dataset") -> None:
    say(f"{STORED}{dataset.id} is {dataset.name}, with {counted(dataset.rows, 'row')}.", bold=True)
    if dataset.label:
        classes = ", ".join(map(output.as_text, dataset.classes)) or "nothing yet"
        holds = "numbers" if dataset.is_numeric else classes
        output.say_wrapped(f"Its label {dataset.label!r} holds {holds}.")
    for note in dataset.notes:
        output.say_wrapped(f"Note: {note}")


def _describe(dataset: "Dataset") -> None:
    _summarise(dataset)
    say()
    print_table(["column", "kind"], [(c["name"], c["kind"]) for c in dataset.columns])


def _describe_labelled(dataset: "Labelled") -> None:
    _summarise(dataset)
    if dataset.matched is None:
        return
    say(f"The file gave a label to {counted(dataset.matched, 'row')}.")
    if dataset.unmatched:
        say(f"No row was found for {dataset.unmatched:,} of its identifiers.", colour="yellow")
    say(f"To learn from the labels, train again with {STORED}{dataset.id} as the target.")
