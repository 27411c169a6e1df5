import csv
import io
from collections import Counter
from itertools import repeat
from pathlib import Path
from typing import IO, Annotated, Any

import typer

from kernelshift_server.commands import options, output
from kernelshift_server.commands.options import Reading, Ref, Service, with_option_groups

app = typer.Typer()

MAX_CLASSES_SHOWN = 20


@app.command()
@with_option_groups
def predict(
    ref: Ref,
    file: options.Table,
    *,
    out: Annotated[
        Path | None, options.output_option("Write a .csv or .json file. [default: stdout]")
    ] = None,
    keep: options.Keep = None,
    reading: Reading,
    service: Service,
) -> None:
    """Answer for the rows of a file. The result keeps their order and identifier columns."""
    is_json, table = options.output_is_json(out, file), service.table(file)
    tally: Counter[tuple[Any, bool]]
    read_options = reading.options | {"keep": keep or []}
    with output.whole_file(out) as stream:
        if is_json or (service.as_json and not out):
            import orjson

            answer = service.client.predict(ref, table, **read_options)
            stream.write(orjson.dumps(answer, option=orjson.OPT_APPEND_NEWLINE))
            version = answer.version
            tally = Counter(
                zip(answer.get("labels") or repeat(None), answer.unfamiliar, strict=False)
            )
        else:
            version = service.client.predict_csv(ref, table, stream, **read_options)
            tally = _tally_of_csv(stream) if out else Counter()
    if out:
        labels: Counter[str] = Counter()
        for (label, _), count in tally.items():
            if label is not None:
                labels[output.as_text(label)] += count
        summary = {
            "model": options.model_of(ref),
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
