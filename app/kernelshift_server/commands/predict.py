import csv
import io
import json
from collections import Counter
from itertools import repeat
from pathlib import Path
from typing import IO, Annotated, Any

import typer

from kernelshift_server.commands import options, output
from kernelshift_server.commands.options import Reading, Ref, Service, option, with_option_groups

app = typer.Typer()

NOT_CSV = (".xlsx", ".xls", ".parquet", ".arrow", ".jsonl", ".tsv", ".gz", ".zip")
MAX_CLASSES_SHOWN = 20


@app.command()
@with_option_groups
def predict(
    ref: Ref,
    file: options.Table,
    *,
    out: Annotated[
        Path | None,
        option(
            "Write a .csv or .json file. [default: stdout]",
            "--output",
            "-o",
            metavar="FILE",
            dir_okay=False,
        ),
    ] = None,
    keep: Annotated[
        list[str] | None, option("Copy this column to the result too.", metavar="COLUMN")
    ] = None,
    reading: Reading,
    service: Service,
) -> None:
    """Answer for the rows of a file. The result keeps their order and identifier columns."""
    suffix = out.suffix.lower() if out else None
    if suffix in NOT_CSV:
        raise typer.BadParameter("Name a .csv or .json file.", param_hint="--output")
    if out and out.exists() and out.samefile(file):
        raise typer.BadParameter("That would overwrite the input.", param_hint="--output")

    tally: Counter[tuple[Any, bool]]
    read_options = reading.options | {"keep": keep or []}
    with output.whole_file(out) as stream:
        if suffix == ".json" or (service.as_json and not out):
            import orjson

            answer = service.client.predict(ref, file, **read_options)
            stream.write(orjson.dumps(answer, option=orjson.OPT_APPEND_NEWLINE))
            version = answer.version
            tally = Counter(
                zip(answer.get("labels") or repeat(None), answer.unfamiliar, strict=False)
            )
        else:
            version = service.client.predict_csv(ref, file, stream, **read_options)
            tally = _tally_of_csv(stream) if out else Counter()
    if out:
        labels: Counter[str] = Counter()
        for (label, _), count in tally.items():
            if label is not None:
                labels[label if isinstance(label, str) else json.dumps(label)] += count
        summary = {
            "model": ref.partition(":")[0].partition("@")[0],
            "version": version,
            "output": str(out),
            "rows": tally.total(),
            "unfamiliar": sum(count for (_, unfamiliar), count in tally.items() if unfamiliar),
            "counts": dict(labels.most_common()),
        }
        service.show(summary, _describe)


def _tally_of_csv(stream: IO[bytes]) -> Counter[tuple[Any, bool]]:
    """Rows by their label, which is None for a regression, and by whether they are unfamiliar."""
    stream.seek(0)
    csv.field_size_limit(2**31 - 1)
    text = io.TextIOWrapper(stream, "utf-8", newline="")
    rows = csv.reader(text)
    header = next(rows)
    mark = header.index("unfamiliar")
    has_labels = header[mark - 1] == "label"
    tally = Counter((row[mark - 1] if has_labels else None, row[mark] == "true") for row in rows)
    text.detach()  # Or it would close the stream.
    return tally


def _describe(summary: dict[str, Any]) -> None:
    output.say("Wrote {rows:,} predictions of {model}:{version} to {output}.".format_map(summary))
    if summary["counts"]:
        output.print_table(["label", "rows"], list(summary["counts"].items())[:MAX_CLASSES_SHOWN])
    if summary["unfamiliar"]:
        output.say(
            f"{summary['unfamiliar']:,} rows are marked `unfamiliar`: they are unlike the "
            "training rows, or lack values that those had, so do not trust their answers.",
            colour="yellow",
        )
