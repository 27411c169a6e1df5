from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kernelshift_server.commands import evaluate, figures, labelling, options, output
from kernelshift_server.commands.options import Ref, Service, option, with_option_groups
from kernelshift_server.commands.output import percent, print_table, say
from kernelshift_server.commands.versions import describe_in_full, describe_version

if TYPE_CHECKING:
    from kernelshift_server.client.replies import AliasMove, Model, ShadowCount, Version

models = typer.Typer()
app = typer.Typer()
app.add_typer(models, name="models")
models.add_typer(evaluate.app)
models.add_typer(labelling.app)

Name = Annotated[str, typer.Argument(help="The model.", metavar="NAME")]
Alias = Annotated[str, option("The alias to move.")]
Force = Annotated[bool, option("Even to a version with other columns or classes.", "--force")]
ForceNew = Annotated[bool, option("Even if it is unreliable, or has other columns.", "--force")]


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
    """Show a version's verdict, its settings, and what was done to each column."""
    service.show(service.client.version(ref), describe_in_full)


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
def unalias(
    name: Name,
    alias: Annotated[str, typer.Argument(help="Such as shadow.", metavar="ALIAS")],
    *,
    service: Service,
) -> None:
    """Remove an alias. Its version stays."""
    service.client.delete_alias(name, alias)
    service.show({"model": name, "alias": alias}, lambda _: say(f"Removed {name}@{alias}."))


@models.command()
@with_option_groups
def history(name: Name, *, limit: options.Limit = 20, service: Service) -> None:
    """List who moved which alias when."""
    service.show_newest(service.client.history(name), limit, _print_moves)


@models.command()
@with_option_groups
def shadow(name: Name, *, service: Service) -> None:
    """Show how often shadow versions disagreed with production, and which was right."""

    def describe(counts: list["ShadowCount"]) -> None:
        if not counts:
            say(f"No shadow of {name} has scored live rows yet.")
            say(f"To make a version the shadow: kernelshift models promote {name}:N --alias shadow")
            return
        _print_shadows(counts)
        _describe_shadow_outcomes(name, service)

    service.show(list(service.client.shadow_counts(name)), describe)


@models.command()
@with_option_groups
def derive(
    ref: Ref,
    *,
    positive: Annotated[
        str | None, option("The class that the threshold is about.", metavar="CLASS")
    ] = None,
    threshold: Annotated[
        float | None, option("Say that class from this probability up.", metavar="X")
    ] = None,
    target_recall: Annotated[
        float | None, option("Or find this share of that class.", metavar="X")
    ] = None,
    shares: Annotated[
        list[str] | None,
        option("A class's share from now on. Repeat it for each.", "--share", metavar="CLASS=X"),
    ] = None,
    promote: options.Promote = False,
    force: ForceNew = False,
    service: Service,
) -> None:
    """Make a version with another threshold or new class shares, without training."""
    if threshold is None and target_recall is None and not shares:
        raise typer.BadParameter("Give --threshold, --target-recall or --share.")
    version = service.client.derive(
        ref,
        positive=positive,
        threshold=threshold,
        target_recall=target_recall,
        target_proportions=dict(map(_share, shares)) if shares else None,
        promote=promote,
        force=force,
    )
    service.show(version, describe_version)


@models.command()
@with_option_groups
def annotate(
    ref: Ref,
    *,
    description: Annotated[str | None, option("What the version is, in your words.")] = None,
    tags: Annotated[
        list[str] | None, option("Set a tag; NAME= removes it.", "--tag", metavar="NAME=VALUE")
    ] = None,
    service: Service,
) -> None:
    """Change a version's description and tags."""
    pairs = (options.pair(entry, "--tag") for entry in tags or ())
    changed = {name: value or None for name, value in pairs}
    version = service.client.annotate(ref, tags=changed, description=description)
    service.show(version, describe_in_full)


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
    promote: options.Promote = False,
    force: ForceNew = False,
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


def _share(entry: str) -> tuple[str, float]:
    label, _, share = entry.rpartition("=")  # A class such as `<=50K` has an equals sign too.
    with suppress(ValueError):
        if label:
            return label, float(share)
    raise typer.BadParameter(f"Write it like yes=0.2, not {entry!r}.", param_hint="--share")


def _print_moves(moves: list["AliasMove"]) -> None:
    def row(move: "AliasMove") -> tuple[object, ...]:
        by = f"{move.by} (rollback)" if move.is_rollback else move.by
        return output.local_time(move.at), move.alias, move.previous, move.version, by

    print_table(["when", "alias", "from", "to", "by"], map(row, moves))


def _print_shadows(counts: list["ShadowCount"]) -> None:
    def row(c: "ShadowCount") -> tuple[object, ...]:
        return c.shadow, c.production, c.compared, percent(c["disagreement"]), c.dropped, c.failed

    header = ["shadow", "production", "compared", "disagreed", "dropped", "failed"]
    print_table(header, map(row, counts))


def _describe_shadow_outcomes(name: str, service: Service) -> None:
    """Disagreement does not say who was right, but the outcomes in the model's monitors do."""
    lines = [
        f"Monitor {monitor.name}: {figures.comparison(each.version, each.comparison)}"
        for monitor in service.client.monitors()
        if monitor.performance and options.model_of(monitor.model or "") == name
        for each in monitor.performance.versions
        if each.comparison
    ]
    advice = (
        "Disagreement does not say which version is right. Send outcomes to a monitor, or use "
        "`kernelshift models evaluate --against`."
    )
    for line in lines or [advice]:
        output.say_wrapped(line)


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
