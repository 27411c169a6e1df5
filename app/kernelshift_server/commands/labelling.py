"""`models to-label`: the target rows whose labels would help most."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kernelshift_server.commands import options, output
from kernelshift_server.commands.options import Ref, Service, with_option_groups
from kernelshift_server.commands.output import say

if TYPE_CHECKING:
    from kernelshift_server.client.replies import Version

app = typer.Typer()

ANY_LABEL = "label"
"""What the label column is called once the source, which would tell, has been deleted."""


@app.command("to-label")
@with_option_groups
def to_label(
    ref: Ref,
    *,
    out: Annotated[Path | None, options.output_option("Write a .csv file to fill in.")] = None,
    service: Service,
) -> None:
    """List the target rows whose labels would help most."""
    from kernelshift_server.client import ClientError  # It would slow every command's start.

    if out and out.suffix.lower() != ".csv":
        raise typer.BadParameter("Name a .csv file.", param_hint="--output")
    if out and out.exists():
        raise typer.BadParameter(f"{out} exists, and may hold your labels.", param_hint="--output")
    version = service.client.version(ref)
    rows = service.client.worth_labelling(version.ref)
    if not rows:
        if out:
            raise ClientError(_why_none(version))
        service.show(rows, lambda _: output.say_wrapped(_why_none(version)))
    elif not out:
        service.show(rows, lambda _: _describe(version, rows))
    elif rows[0]["identifiers"]:
        label = _label_column(version, service)
        _write_form(out, rows, label)
        service.show(rows, lambda _: _say_next_steps(version, out, label, len(rows)))
    else:
        raise ClientError(
            "These rows have no identifier to join labels by, or the key lacks the scope `data`. "
            "Without --output, they are listed by their place in the target."
        )


def _why_none(version: "Version") -> str:
    return (
        f"{version.ref} names no rows to label. That takes a version that was trained with a "
        "target, in which some rows have no label."
    )


def _describe(version: "Version", rows: list[dict[str, Any]]) -> None:
    names = list(rows[0]["identifiers"])
    cells = ([row["position"] + 1, *row["identifiers"].values()] for row in rows)
    output.print_table(["row", *names], cells)
    say("Rows of the target count from 1, without the header and blank lines.")
    if names:
        say(f"For a file to fill in: kernelshift models to-label {version.ref} -o labels.csv")
    else:
        say("Label them in the target file, and train again with --use-target-labels.")


def _label_column(version: "Version", service: Service) -> str:
    from kernelshift_server.client import ApiError

    try:
        return service.client.dataset(version.datasets[0].id).label or ANY_LABEL
    except (ApiError, IndexError):  # An uploaded version has no datasets.
        return ANY_LABEL


def _write_form(out: Path, rows: list[dict[str, Any]], label: str) -> None:
    from kernelshift.tables import write_csv  # It keeps a spreadsheet from running a cell.

    columns = {name: [row["identifiers"][name] for row in rows] for name in rows[0]["identifiers"]}
    with output.whole_file(out) as stream:
        stream.write(write_csv(columns | {label: [None] * len(rows)}))


def _say_next_steps(version: "Version", out: Path, label: str, count: int) -> None:
    target = next((use.id for use in version.datasets if use.role == "target"), "TARGET")
    say(f"Wrote {output.counted(count, 'row')} to {out}. Fill in the column {label!r}, and then:")
    say(f"  kernelshift datasets label {shlex.join([target, str(out), '--label', label])}")
