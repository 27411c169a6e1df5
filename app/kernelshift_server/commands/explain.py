"""`explain`: why a version answers as it does."""

from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kernelshift_server.commands import options, output
from kernelshift_server.commands.options import Reading, Ref, Service, option, with_option_groups
from kernelshift_server.commands.output import amount, say

if TYPE_CHECKING:
    from kernelshift_server.client.replies import Explanation

app = typer.Typer()


@app.command()
@with_option_groups
def explain(
    ref: Ref,
    file: options.Table,
    *,
    out: Annotated[
        Path | None, options.output_option("Write every contribution to a .csv or .json file.")
    ] = None,
    top: Annotated[int, option("How many reasons to print for a row.", metavar="N", min=1)] = 3,
    limit: Annotated[int, option("How many rows to print.", metavar="N", min=1)] = 20,
    keep: options.Keep = None,
    reading: Reading,
    service: Service,
) -> None:
    """Give the reasons for each row's answer: what each column adds to its score."""
    import orjson

    is_json, table = options.output_is_json(out, file), service.table(file)
    client, read_options = service.client, reading.options | {"keep": keep or []}
    if out is None:
        found = client.explain(ref, table, **read_options)
        service.show(found, lambda _: _describe(found, _direction(found, service), top, limit))
        return
    with output.whole_file(out) as stream:
        if is_json:
            stream.write(orjson.dumps(client.explain(ref, table, **read_options)) + b"\n")
        else:
            client.explain_csv(ref, table, stream, **read_options)
    service.show({"output": str(out)}, lambda _: say(f"Wrote the contributions to {out}."))


def _direction(found: "Explanation", service: Service) -> str:
    """What a contribution's sign means."""
    from kernelshift_server.client import ApiError  # It would slow every command's start.

    if not found.get("labels"):
        return "A number is what the column adds to the value of an ordinary row."
    try:
        classes = service.client.version(f"{found.model}:{found.version}").classes
    except ApiError as error:
        if error.status != HTTPStatus.FORBIDDEN:  # A key may explain rows, yet not read versions.
            raise
        return "A plus speaks for the second of two classes, or for the answer among more."
    if len(classes) == 2:
        return f"A plus speaks for {classes[1]!r}, and a minus for {classes[0]!r}."
    return "A plus speaks for the row's answer, and a minus against it."


def _describe(found: "Explanation", direction: str, top: int, limit: int) -> None:
    def row(i: int) -> list[object]:
        answer = output.as_text(labels[i]) if labels else amount(found.scores[i])
        pairs = zip(found.columns, found.contributions[i], strict=True)
        largest = sorted(pairs, key=lambda pair: -abs(pair[1]))[:top]
        reasons = ", ".join(f"{name} {'+' * (add > 0)}{amount(add)}" for name, add in largest)
        named = (None if c[i] is None else output.as_text(c[i]) for c in found.identifiers.values())
        return [i + 1, *named, answer, reasons]

    labels, count = found.get("labels"), len(found.scores)
    say(f"The reasons of {found.model}:{found.version}", bold=True)
    say(direction)
    say()
    header = ["row", *found.identifiers, "label" if labels else "value", "largest reasons"]
    output.print_table(header, map(row, range(min(count, limit))))
    if count > limit:
        say(f"These are the first {limit:,} of {count:,} rows. --output writes them all.")
