import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kernelshift_server.commands import options, output
from kernelshift_server.commands.jobs import describe_job, finish
from kernelshift_server.commands.options import Reading, Service, option, with_option_groups

if TYPE_CHECKING:
    from kernelshift_server.client.replies import Job

app = typer.Typer()


@app.command()
@with_option_groups
def train(
    files: Annotated[
        list[Path],
        options.file_argument(
            "Labelled files, then the one from where the model will work. A single file is a "
            "source, and gives a model of it alone. dataset:ID names a stored one.",
            "SOURCE... TARGET",
        ),
    ],
    *,
    model: Annotated[str, option("The model that gets the new version.", metavar="NAME")],
    label: Annotated[
        str | None, option("The column to predict. svmlight files need none.", metavar="COLUMN")
    ] = None,
    use_target_labels: Annotated[
        bool, option("Also learn from the labels that the target has.", "--use-target-labels")
    ] = False,
    task: Annotated[
        str | None, option("classification or regression. [default: inferred]", metavar="TASK")
    ] = None,
    method: Annotated[
        str | None, option("`kernelshift methods` lists them. [default: auto]")
    ] = None,
    params: Annotated[
        list[str] | None,
        option("One of the method's parameters, such as C=10.", "--param", metavar="NAME=VALUE"),
    ] = None,
    ignore: options.Ignore = None,
    weight: Annotated[str | None, option("A column of row weights.", metavar="COLUMN")] = None,
    group: Annotated[
        str | None, option("Its rows stay together in validation.", metavar="COLUMN")
    ] = None,
    seed: options.Seed = 0,
    promote: options.Promote = False,
    force: Annotated[bool, option("Promote it even if it is `unreliable`.", "--force")] = False,
    wait: Annotated[bool, option("Wait for the verdict, or only queue the job.")] = True,
    reading: Reading,
    service: Service,
) -> None:
    """Train a model that is adapted to a target file, and print the verdict."""
    tables = list(map(service.table, files))
    sources, target = (tables[:-1], tables[-1]) if len(tables) > 1 else (tables, None)
    if use_target_labels and target and not isinstance(target, Path) and not target.label:
        raise typer.BadParameter(
            f"{files[-1]} has no labels. `kernelshift datasets label` gives it some.",
            param_hint="--use-target-labels",
        )
    job = service.client.submit(
        model,
        sources,
        target,
        label=label,
        use_target_labels=use_target_labels,
        task=task,
        method=method,
        params=dict(map(_parameter, params or ())),
        ignore=ignore or (),
        weight=weight,
        group=group,
        seed=seed,
        promote=promote,
        force=force,
        **reading.options,
    )
    is_file = isinstance(target, Path)
    if is_file and label and not use_target_labels and _target_has(label, job, service):
        output.note(
            f"The labels in {files[-1].name} are not used. --use-target-labels would use them."
        )
    if wait:
        finish(job.id, service)
    else:  # Otherwise the version's report has these notes.
        for dataset in map(service.client.dataset, job.datasets):
            for note in dataset.notes:
                output.note(f"{dataset.name}: {note}")
        service.show(job, describe_job)


@app.command()
@with_option_groups
def methods(
    name: Annotated[str | None, typer.Argument(help="Show this method's parameters.")] = None,
    *,
    service: Service,
) -> None:
    """List the training methods, or one method's parameters."""
    known = {method.name: method for method in service.client.methods()}
    if name is None:
        rows = [(method.name, method.description) for method in known.values()]
        service.show(list(known.values()), lambda _: output.print_table(["method", "trains"], rows))
    elif name in known:
        service.show(known[name], _describe_parameters)
    else:
        raise typer.BadParameter(f"The methods are {', '.join(known)}.")


def _describe_parameters(method: dict[str, Any]) -> None:
    output.say_wrapped(method["description"])
    for name, schema in method["params"]["properties"].items():
        output.say()
        output.say(f"{name}={json.dumps(schema.get('default'))}", bold=True)
        choices = [c for form in schema.get("anyOf", [schema]) for c in form.get("enum", ())]
        one_of = f" One of: {', '.join(map(str, choices))}." if choices else ""
        output.say_wrapped(f"{schema.get('description', '')}{one_of}".strip())


def _parameter(entry: str) -> tuple[str, Any]:
    """The value is JSON, or else a word."""
    name, value = options.pair(entry, "--param")
    try:
        return name, json.loads(value, parse_constant=str)
    except ValueError:
        return name, value


def _target_has(label: str, job: "Job", service: Service) -> bool:
    columns = service.client.dataset(job.datasets[-1]).columns
    return any(column["name"].casefold() == label.strip().casefold() for column in columns)
