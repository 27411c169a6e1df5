"""`models evaluate` and `models evaluations`."""

from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kernelshift_server.commands import figures, options, output
from kernelshift_server.commands.options import Reading, Ref, Service, option, with_option_groups
from kernelshift_server.commands.output import amount, percent, print_table, say

if TYPE_CHECKING:
    from kernelshift_server.client.replies import KeptEvaluation

app = typer.Typer()


@app.command()
@with_option_groups
def evaluate(
    ref: Ref,
    file: options.Table,
    *,
    label: Annotated[str | None, option("The column of true labels.", metavar="COLUMN")] = None,
    against: Annotated[
        str | None, option("Score this version on the same rows.", metavar="REF")
    ] = None,
    against_column: Annotated[
        str | None, option("Or score your own model's answers in this column.", metavar="COLUMN")
    ] = None,
    by: Annotated[
        str | None, option("Break the figures down by this column.", metavar="COLUMN")
    ] = None,
    positive: Annotated[
        str | None, option("Of two classes, the one that thresholds are about.", metavar="CLASS")
    ] = None,
    reading: Reading,
    service: Service,
) -> None:
    """Measure a version's accuracy or error on a labelled file."""
    if against and against_column:
        raise typer.BadParameter("Give --against or --against-column, not both.")
    result = service.client.evaluate(
        ref,
        service.table(file),
        label=label,
        positive=positive,
        against={"column": against_column} if against_column else against,
        by=by,
        **reading.options,
    )
    service.show(result, lambda _: _describe(result, by))


@app.command()
@with_option_groups
def evaluations(
    ref: Ref,
    id: Annotated[str | None, typer.Argument(help="Show this one in full.", metavar="[ID]")] = None,
    *,
    service: Service,
) -> None:
    """List the evaluations that are kept with a version, or show one."""
    kept = {each.id: each for each in service.client.evaluations(ref)}
    if id is None:
        service.show(list(kept.values()), _print_kept)
    elif id in kept:
        service.show(kept[id], lambda found: _describe(found.result, found.by))
    else:
        raise typer.BadParameter(f"{ref} has no evaluation {id!r}.")


def _print_kept(kept: list["KeptEvaluation"]) -> None:
    def row(each: "KeptEvaluation") -> tuple[object, ...]:
        result, created = each.result, output.local_time(each.created_at)
        metric = "mae" if hasattr(result, "mae") else "accuracy"
        found = f"{figures.NAMES[metric]} {_with_range(result, metric)}"
        against = result.against and _name(result.against)
        return each.id, created, each.dataset_name, result.rows, found, against, each.by

    print_table(["evaluation", "created", "on", "rows", "result", "against", "by"], map(row, kept))


def _describe(result: Any, by: str | None) -> None:
    say(f"{_name(result)} on {result.rows:,} rows: {_headline(result)}", bold=True)
    if other := result.against:
        say(f"{_name(other)} on the same rows: {_headline(other)}")
        say(figures.judgement(result.difference, _name(result), _name(other)))
    _describe_rows(result)
    _print_figures([result, other] if other else [result])
    if result.groups:
        _print_groups(result, by or "")
    elif by:
        say(f"The figures by {by!r} need a key with the scope `data`.")
    if "by_class" in result:
        _print_classes(result)
    if result.get("thresholds"):
        _print_thresholds(result)


def _name(result: Any) -> str:
    return f"column {result.column!r}" if result.column else f"{result.model}:{result.version}"


def _headline(result: Any) -> str:
    if "mae" in result:
        explained = "" if result.r2 is None else f", R^2 {result.r2:.3f}"
        return f"MAE {amount(result.mae)}, RMSE {amount(result.rmse)}{explained}"
    return f"accuracy {result.accuracy:.1%}, balanced accuracy {result.balanced_accuracy:.1%}"


def _with_range(result: Any, metric: str) -> str | None:
    if result.get(metric) is None:
        return None
    return figures.with_range(metric, result[metric], *result.ranges.get(metric, ()))


def _describe_rows(result: Any) -> None:
    """Which rows the figures leave out, and which make them hard to read."""
    which = "a" if result.against and not result.against.column else "the"
    remarks = {
        "trained_on": f"were left out, as {which} version was trained on them",
        "unlabelled": "were left out, as they have no label",
        "unanswered": "were left out, as your column has no answer for them",
        "unknown_labels": "count as errors, as the model lacks their class; no recall shows them",
        "look_alikes": "equal a training row, which may flatter the figures",
        "unfamiliar": "are unlike the training rows",
    }
    for field, remark in remarks.items():
        if count := result.get(field):
            say(f"{count:,} rows {remark}.")


def _print_figures(results: list[Any]) -> None:
    rows = [
        (name, *(_with_range(result, metric) for result in results))
        for metric, name in figures.NAMES.items()
        if any(result.get(metric) is not None for result in results)
    ]
    say()
    print_table(["figure", *map(_name, results)], rows)
    say(figures.ABOUT_RANGES)
    if (coverage := results[0].get("coverage")) is not None:
        say(f"The intervals hold {percent(coverage)} of the true values, for 90% intended.")


def _print_groups(result: Any, by: str) -> None:
    def row(group: Any) -> list[object]:
        level = "(no value)" if group.level is None else group.level
        own = [level, group.rows, figures.estimate(group)]
        if not group.against:
            return own
        return [*own, figures.estimate(group.against), figures.difference(group.difference)]

    header = [by, "rows", f"{figures.NAMES[result.groups[0].metric]} of {_name(result)}"]
    if result.against:
        header += [f"of {_name(result.against)}", "difference"]
    say()
    print_table(header, map(row, result.groups))


def _print_classes(result: Any) -> None:
    rows = [
        (output.as_text(c.label), c.support, percent(c.precision), percent(c.recall))
        for c in result.by_class
    ]
    say()
    print_table(["class", "rows", "precision", "recall"], rows)


def _print_thresholds(result: Any) -> None:
    """A threshold that flags the same rows as the one before it says nothing new."""
    distinct = (next(same) for _, same in groupby(result.thresholds, lambda each: each.flagged))
    rows = [(t.threshold, t.flagged, percent(t.precision), percent(t.recall)) for t in distinct]
    say()
    say(f"If {_name(result)} said {result.positive!r} from another probability up:")
    print_table(["threshold", "flagged", "precision", "recall"], rows)
    say("`kernelshift models derive` makes such a version, without training.")
