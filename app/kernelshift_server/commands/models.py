from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kernelshift_server.commands import options, output
from kernelshift_server.commands.options import Reading, Ref, Service, option, with_option_groups
from kernelshift_server.commands.output import amount, percent, print_table, say

if TYPE_CHECKING:
    from kernelshift_server.client.replies import Evaluation, Model, Version

models = typer.Typer()
app = typer.Typer()
app.add_typer(models, name="models")

VERDICT_COLOURS = {"adapted": "green", "unreliable": "yellow"}

Name = Annotated[str, typer.Argument(help="The model.", metavar="NAME")]
Alias = Annotated[str, option("The alias to move.")]
Force = Annotated[bool, option("Even to a version with other columns or classes.", "--force")]


@models.callback(invoke_without_command=True)
@with_option_groups
def list_by_default(context: typer.Context, *, service: Service) -> None:
    """List, evaluate, promote and roll back models."""
    if not service.hand_on(context):
        service.show(list(service.client.models()), _print_models)


@models.command("list")
@with_option_groups
def list_(*, service: Service) -> None:
    """List the models. This is the default."""
    service.show(list(service.client.models()), _print_models)


@models.command()
@with_option_groups
def versions(name: Name, *, service: Service) -> None:
    """List a model's versions."""
    service.show(list(service.client.versions(name)), _print_versions)


@models.command()
@with_option_groups
def show(ref: Ref, *, service: Service) -> None:
    """Show a version's verdict, and what was done to each column."""

    def describe(version: "Version") -> None:
        describe_version(version)
        if columns := version.report.get("columns"):
            say()
            rows = [(c["name"], c["kind"], c["treatment"]) for c in columns]
            print_table(["column", "kind", "treatment"], rows)

    service.show(service.client.version(ref), describe)


@models.command()
@with_option_groups
def evaluate(
    ref: Ref,
    file: options.Table,
    *,
    label: Annotated[str | None, option("The column of true labels.", metavar="COLUMN")] = None,
    against: Annotated[
        str | None, option("Score this version on the same rows.", metavar="REF")
    ] = None,
    reading: Reading,
    service: Service,
) -> None:
    """Measure a version's accuracy or error on a labelled file."""
    evaluation = service.client.evaluate(ref, file, label=label, against=against, **reading.options)
    service.show(evaluation, _describe_evaluation)


@models.command()
@with_option_groups
def promote(
    ref: Ref, *, alias: Alias = "production", force: Force = False, service: Service
) -> None:
    """Serve this version under the model's name, or under another alias."""
    version = service.client.promote(ref, alias=alias, force=force)
    _show_alias(version, alias, service)
    if version.report.get("verdict") == "unreliable":
        output.note(f"Its verdict is unreliable. `kernelshift models show {version.ref}` says why.")


@models.command()
@with_option_groups
def rollback(
    name: Name, *, alias: Alias = "production", force: Force = False, service: Service
) -> None:
    """Go back to the version that was served before."""
    _show_alias(service.client.roll_back(name, alias=alias, force=force), alias, service)


@models.command()
@with_option_groups
def download(
    ref: Ref,
    file: Annotated[Path, options.file_argument("Where to write it.", "FILE")],
    *,
    service: Service,
) -> None:
    """Save a version's model file, for `kernelshift.load`. It holds training rows."""
    version = service.client.version(ref)
    with output.whole_file(file) as stream:
        service.client.download(version.ref, stream)
    service.show(version, lambda _: say(f"Wrote {version.ref} to {file}."))


@models.command()
@with_option_groups
def upload(
    name: Name,
    file: Annotated[Path, options.file_argument("As `kernelshift.save` writes it.", "FILE")],
    *,
    promote: Annotated[bool, option("Serve it at once.", "--promote")] = False,
    force: Annotated[
        bool, option("Even if it is unreliable, or has other columns.", "--force")
    ] = False,
    service: Service,
) -> None:
    """Add a model file as a new version."""
    service.show(
        service.client.register(name, file, promote=promote, force=force), describe_version
    )


@models.command()
@with_option_groups
def delete(ref: Ref, *, service: Service) -> None:
    """Delete a version that no alias points at."""
    version = service.client.version(ref)
    service.client.delete_version(version.ref)
    service.show(version, lambda _: say(f"Deleted {version.ref}."))


def describe_version(version: "Version") -> None:
    report = version.report
    task = ", regression" if version.task == "regression" else ""
    heading = f"{version.ref} ({version.method}{task})"
    if verdict := report.get("verdict"):
        say(f"{heading}, verdict: {verdict}", bold=True, colour=VERDICT_COLOURS.get(verdict))
    else:
        say(heading, bold=True)
    output.say_wrapped(report.get("summary", ""))
    for note in report.get("notes", ()):
        output.say_wrapped(f"Note: {note}")
    if "production" in version.aliases:
        say(f"It is in production: kernelshift predict {version.model} FILE")
    else:
        say(f"It is not in production. To serve it: kernelshift models promote {version.ref}")


def _show_alias(version: "Version", alias: str, service: Service) -> None:
    service.show(version, lambda _: say(f"{version.model}@{alias} is now {version.ref}."))


def _print_models(models: list["Model"]) -> None:
    def row(model: "Model") -> tuple[object, ...]:
        aliases = ", ".join(f"{alias}={number}" for alias, number in model.aliases.items())
        return model.name, model.latest_version, aliases or None

    print_table(["model", "latest", "aliases"], map(row, models))


def _print_versions(versions: list["Version"]) -> None:
    def row(v: "Version") -> tuple[object, ...]:
        created = output.local_time(v.created_at)
        return v.ref, created, v.method, v.report.get("verdict"), ", ".join(v.aliases) or None

    print_table(["version", "created", "method", "verdict", "aliases"], map(row, versions))


def _headline(result: Any) -> str:
    if "mae" in result:
        explained = "" if result.r2 is None else f", R^2 {result.r2:.3f}"
        return f"MAE {amount(result.mae)}, RMSE {amount(result.rmse)}{explained}"
    return f"accuracy {result.accuracy:.1%}, balanced accuracy {result.balanced_accuracy:.1%}"


def _describe_evaluation(result: "Evaluation") -> None:
    say(f"{result.model}:{result.version} on {result.rows:,} rows: {_headline(result)}", bold=True)
    if (other := result.against) and (gain := result.difference):
        say(f"{other.model}:{other.version} on the same rows: {_headline(other)}")
        ends = gain.estimate, gain.low, gain.high
        if gain.metric == "mae":
            say("The difference in MAE is {} ({} to {}).".format(*map(amount, ends)))
        else:
            say(
                "The difference is {:+.1f} points ({:+.1f} to {:+.1f}).".format(
                    *(100 * end for end in ends)
                )
            )
    for count, what in (
        (
            result.trained_on,
            f"were left out, as {'a' if other else 'the'} version was trained on them",
        ),
        (result.unlabelled, "were left out, as they have no label"),
        (result.get("unknown_labels"), "count as errors, as the model lacks their class"),
    ):
        if count:
            say(f"{count:,} rows {what}.")
    if "mae" in result:
        say(f"The intervals hold {percent(result.coverage)} of the true values, for 90% intended.")
        return
    say()
    rows = [
        (str(c.label), c.support, percent(c.precision), percent(c.recall)) for c in result.by_class
    ]
    print_table(["class", "rows", "precision", "recall"], rows)
