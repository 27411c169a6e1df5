"""`monitors`: watching a model, telling it what became of its answers, and retraining it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kernelshift_server.commands import options, output
from kernelshift_server.commands.monitor_report import (
    describe_monitor,
    describe_state,
    print_monitors,
)
from kernelshift_server.commands.options import Reading, Service, option, with_option_groups
from kernelshift_server.commands.output import counted, say

if TYPE_CHECKING:
    from kernelshift_server.client.replies import Monitor, Outcomes

monitors = typer.Typer()
app = typer.Typer()
app.add_typer(monitors, name="monitors")

Name = Annotated[str, typer.Argument(help="The monitor.", metavar="NAME")]
Retrain = Annotated[
    bool | None, option("After an alarm, train a candidate version.", "--retrain/--no-retrain")
]
RetrainRows = Annotated[int | None, option("Rows to collect before retraining.", metavar="N")]
Identifier = Annotated[
    str | None, option("The column that joins an answer to its outcome.", metavar="COLUMN")
]


@monitors.callback(invoke_without_command=True)
@with_option_groups
def list_by_default(context: typer.Context, *, service: Service) -> None:
    """Watch models for shifts, send outcomes and retrain."""
    if not service.hand_on(context):
        service.show(list(service.client.monitors()), print_monitors)


@monitors.command("list")
@with_option_groups
def list_(*, service: Service) -> None:
    """List the monitors. This is the default."""
    service.show(list(service.client.monitors()), print_monitors)


@monitors.command()
@with_option_groups
def create(
    name: Name,
    *,
    model: Annotated[str | None, option("Watch its live predictions.", metavar="REF")] = None,
    dataset: Annotated[
        str | None, option("Or watch observed rows against this dataset.", metavar="ID")
    ] = None,
    answer: Annotated[
        str | None, option("The dataset's column of your own model's answers.", metavar="COLUMN")
    ] = None,
    probability: Annotated[
        str | None, option("The column of that model's probabilities.", metavar="COLUMN")
    ] = None,
    identifier: Identifier = None,
    log: Annotated[bool, option("Log the answers, if the rows have an identifier.")] = True,
    window: Annotated[int | None, option("Rows compared at a time.", metavar="N")] = None,
    expected_run_length: Annotated[
        int | None, option("Rows until a false alarm, on average.", metavar="N")
    ] = None,
    ignore: options.Ignore = None,
    retrain: Retrain = None,
    retrain_rows: RetrainRows = None,
    service: Service,
) -> None:
    """Start watching a model, or rows that you send."""
    if (model is None) == (dataset is None):
        raise typer.BadParameter("Give either --model or --dataset.")
    if identifier and not log:
        raise typer.BadParameter("--identifier starts a log, so it does not go with --no-log.")
    settings: dict[str, Any] = {
        "answer": answer,
        "probability": probability,
        "identifier": identifier,
        "window": window,
        "expected_run_length": expected_run_length,
        "ignore": ignore,
        "retrain": retrain,
        "retrain_rows": retrain_rows,
    }
    given = {key: value for key, value in settings.items() if value is not None}
    if not log:
        given["identifier"] = None
    reference = None if dataset is None else service.dataset(dataset)
    monitor = service.client.create_monitor(name, model=model, dataset=reference, **given)
    service.show(monitor, describe_monitor)


@monitors.command()
@with_option_groups
def show(name: Name, *, service: Service) -> None:
    """Show a monitor's alarms, measured performance and retrainings."""
    service.show(service.client.monitor(name), describe_monitor)


@monitors.command()
@with_option_groups
def update(
    name: Name,
    *,
    retrain: Retrain = None,
    retrain_rows: RetrainRows = None,
    identifier: Identifier = None,
    service: Service,
) -> None:
    """Switch retraining on or off, or start a log of answers."""
    if (retrain, retrain_rows, identifier) == (None, None, None):
        raise typer.BadParameter("Give --retrain, --no-retrain, --retrain-rows or --identifier.")
    monitor = service.client.update_monitor(
        name, retrain=retrain, retrain_rows=retrain_rows, identifier=identifier
    )
    service.show(monitor, describe_monitor)


@monitors.command()
@with_option_groups
def observe(name: Name, file: options.File, *, reading: Reading, service: Service) -> None:
    """Give a monitor the stream's next rows, in the order in which they occurred."""
    service.show(service.client.observe(name, file, **reading.options), describe_state)


@monitors.command()
@with_option_groups
def outcomes(
    name: Name,
    file: Annotated[Path, options.file_argument("Identifiers and true labels.", "FILE")],
    *,
    label: Annotated[
        str | None, option("The column of outcomes. [default: inferred]", metavar="COLUMN")
    ] = None,
    reading: Reading,
    service: Service,
) -> None:
    """Say what became of answered rows. A later outcome corrects an earlier one."""
    added = service.client.add_outcomes(name, file, label=label, **reading.options)
    service.show(added, lambda _: _describe_outcomes(added, name))


@monitors.command("retrain")
@with_option_groups
def retrain_now(name: Name, *, service: Service) -> None:
    """Train a candidate version without waiting for an alarm."""
    service.show(service.client.retrain(name), _describe_start)


@monitors.command("log")
@with_option_groups
def download_log(
    name: Name,
    file: Annotated[Path, options.file_argument("The .parquet file to write.", "FILE")],
    *,
    service: Service,
) -> None:
    """Save the logged answers and outcomes."""
    if file.suffix.lower() not in (".parquet", ".pq", ""):
        raise typer.BadParameter("The log is Parquet. Name a .parquet file.", param_hint="FILE")
    with output.whole_file(file) as stream:
        service.client.download_log(name, stream)
    summary = {"monitor": name, "output": str(file)}
    service.show(summary, lambda _: say(f"Wrote the log of {name} to {file}."))


@monitors.command()
@with_option_groups
def reset(name: Name, *, service: Service) -> None:
    """Clear the alarm and the window. The history and the log stay."""
    service.show(service.client.reset_monitor(name), describe_monitor)


@monitors.command()
@with_option_groups
def delete(name: Name, *, service: Service) -> None:
    """Delete a monitor, with its log of answers and outcomes."""
    service.client.delete_monitor(name)
    service.show({"name": name}, lambda _: say(f"Deleted {name}."))


def _describe_outcomes(added: "Outcomes", name: str) -> None:
    say(f"{counted(added.matched, 'outcome')} matched a logged answer.")
    if added.unmatched:
        say(f"{added.unmatched:,} did not, and will wait for one.", colour="yellow")
    if added.incomplete:
        rows = counted(added.incomplete, "row")
        say(f"Left out: {rows} without an identifier or a label.", colour="yellow")
    say(f"For the measured performance: kernelshift monitors show {name}")


def _describe_start(monitor: "Monitor") -> None:
    latest = monitor.retrainings[-1] if monitor.retrainings else None
    if latest and latest.state in ("queued", "running"):
        say(f"Retraining has started. To follow it: kernelshift jobs wait {latest.job}")
        say(f"To see how the candidate compares: kernelshift monitors show {monitor.name}")
    else:
        output.say_wrapped(
            "Too few rows are logged to retrain now. It starts once "
            f"{monitor.retrain_rows:,} are collected; there are {monitor.collected or 0:,}."
        )
