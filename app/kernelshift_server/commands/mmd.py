from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kernelshift_server.commands import options, output
from kernelshift_server.commands.options import Reading, Service, option, with_option_groups

if TYPE_CHECKING:
    from kernelshift_server.client.replies import Distances, Shift

app = typer.Typer()

SHIFT_FOUND = 3
"""The exit status. 1 is an error and 2 a wrong command line, so a pipeline can tell them apart."""
MOST_HISTOGRAMS = 100


@app.command()
@with_option_groups
def mmd(
    files: Annotated[
        list[Path], options.file_argument("Two table files, or one with --model.", "A B")
    ],
    *,
    model: Annotated[
        str | None, option("Compare with the rows that this version is meant for.", metavar="REF")
    ] = None,
    label: Annotated[
        str | None, option("A label column to leave out, in either file.", metavar="COLUMN")
    ] = None,
    ignore: options.Ignore = None,
    fail_on_shift: Annotated[
        bool, option(f"Exit with status {SHIFT_FOUND} on a shift.", "--fail-on-shift")
    ] = False,
    min_separability: Annotated[
        float,
        option("Fail only from this size of shift on, from 0.5 to 1.", metavar="X", min=0, max=1),
    ] = 0,
    alpha: Annotated[float, option("The false-alarm rate.", metavar="X")] = 0.05,
    permutations: Annotated[int, option("More allow a smaller p-value.", metavar="N")] = 999,
    top: Annotated[int, option("How many columns to print.", metavar="N", min=0)] = 15,
    seed: options.Seed = 0,
    reading: Reading,
    service: Service,
) -> None:
    """Test whether two files differ, by how much, and in which columns."""
    from kernelshift_server.client import ApiError  # It would slow every command's start.

    if len(files) + (model is not None) != 2:
        raise typer.BadParameter("Give two files, or one file and --model.")
    client = service.client
    with output.progress_if_queued() as on_progress:
        test = partial(
            client.mmd,
            client.version(model) if model else service.table(files[0]),
            service.table(files[-1]),
            alpha=alpha,
            permutations=permutations,
            ignore=[*(ignore or ()), *([label] if label else ())],
            seed=seed,
            on_progress=on_progress,
            **reading.options,
        )
        try:
            shift = test(histograms=min(top, MOST_HISTOGRAMS))
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            shift = test()  # Words are data, which not every key may see.
    service.show(shift, partial(_describe, top=top))
    is_large = shift.separability >= min_separability
    if (fail_on_shift or min_separability) and shift.shifted and is_large:
        raise typer.Exit(SHIFT_FOUND)


@app.command()
@with_option_groups
def distances(
    files: Annotated[list[Path], options.file_argument("Two or more tables.", "FILE...")],
    *,
    ignore: options.Ignore = None,
    seed: options.Seed = 0,
    reading: Reading,
    service: Service,
) -> None:
    """Measure how far apart every two files are, to find the sources nearest to a target."""
    if len(files) < 2:
        raise typer.BadParameter("Give two or more files.")
    tables = list(map(service.table, files))
    with output.progress_if_queued() as on_progress:
        found = service.client.distances(
            tables, ignore=ignore or (), seed=seed, on_progress=on_progress, **reading.options
        )
    service.show(found, partial(_describe_distances, names=list(map(str, files))))


def _describe_distances(found: "Distances", names: list[str]) -> None:
    rows = ([name, *values] for name, values in zip(names, found.mmd2, strict=True))
    output.print_table(["MMD^2", *names], rows)
    output.say("Files that are alike are near 0. `kernelshift mmd A B` tests a pair.")


def _describe(shift: "Shift", top: int) -> None:
    finding = "The data has shifted" if shift.shifted else "No shift was found"
    output.say(
        f"{finding} (p = {shift.p_value:.3g}, MMD^2 = {shift.mmd2:.3g}, {shift.rows_used:,} rows).",
        bold=True,
        colour="yellow" if shift.shifted else "green",
    )
    output.say(f"Separability is {shift.separability:.2f}: 0.5 is no difference, 1 no overlap.")
    if shift.block_rows > 1:
        output.say(
            f"Neighbouring rows are alike, so they were compared in blocks of {shift.block_rows:,}."
        )
    if shift.impact:
        output.say_wrapped(shift.impact.summary)
    if shown := shift.features[:top]:
        output.say()
        rows = [(c.name, c.mmd2, c.p_value, "yes" if c.shifted else "no") for c in shown]
        output.print_table(["column", "MMD^2", "p", "shifted"], rows)
        shifted = sum(column.shifted for column in shift.features)
        output.say(f"{shifted:,} of {len(shift.features):,} columns shifted.")
    moved = {column.name for column in shown if column.shifted}
    for each in shift.histograms or ():
        if each.kind == "text" and each.name in moved:
            output.say()
            output.say(f"The words that moved most in {each.name!r}, as shares of the rows:")
            shares = (map(output.percent, side) for side in (each.a, each.b))
            output.print_table(["word", "before", "after"], zip(each.labels, *shares, strict=True))
