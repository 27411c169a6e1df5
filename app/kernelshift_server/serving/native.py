"""The service's own protocol: `POST /v1/models/{ref}/predict`."""

import re
from functools import lru_cache, partial
from typing import Any

import numpy as np
from starlette.responses import Response

from kernelshift.errors import InvalidInput
from kernelshift.model import Answers, ValuePrediction
from kernelshift.tables import ReadOptions, write_csv
from kernelshift.tables.cells import as_text
from kernelshift_server.serving.cache import Served
from kernelshift_server.serving.json_arrays import json_reply, read_object
from kernelshift_server.serving.scoring import Rows, identifiers
from kernelshift_server.serving.wire import (
    Call,
    DatasetCall,
    Headers,
    as_rows,
    media_type,
    rows_from_file,
)
from kernelshift_server.settings import Settings

CSV = "text/csv"
FORM = "multipart/form-data"

_INFER_ALL = ReadOptions()
# What `curl -d` and HTTP libraries send, whatever the body is.
_UNSTATED_TYPES = (
    "",
    "application/x-www-form-urlencoded",
    "text/plain",
    "application/octet-stream",
)
# Not any bracket: some programs write a CSV header as [name],[name].
_starts_like_json = re.compile(rb"(\xef\xbb\xbf)?\s{0,100}(\{|\[\s*[\[{])").match


def decode(
    body: bytes,
    headers: Headers,
    served: Served,
    settings: Settings,
    options: ReadOptions = _INFER_ALL,
    name: str | None = None,
    kind: str | None = None,
) -> Call | DatasetCall:
    """JSON or a table file. A form's part has its own `name` and `kind`, a media type."""
    as_csv = prefers_csv(headers.get(b"accept", b""))
    kind = media_type(headers) if kind is None else kind
    if options.format or name or not is_json(body, kind):
        rows = rows_from_file(body, served, settings, options, name=name, content_type=kind)
        return Call(rows, partial(_reply, served, rows, as_csv))

    if options is not _INFER_ALL and options != _INFER_ALL:
        raise InvalidInput(
            "Options such as `missing` and `keep` are for a table file, and would have no effect "
            "on JSON rows or a stored dataset. Remove them, or send the rows as a file."
        )
    document = read_object(body, served, settings)
    if len(document) == 1 and "rows" in document:
        rows = as_rows(document["rows"], "rows")
        return Call(rows, partial(_reply, served, rows, as_csv))
    dataset, watch = document.get("dataset"), document.get("watch", False)
    if document.keys() <= {"dataset", "watch"} and isinstance(dataset, str):
        if not isinstance(watch, bool):
            raise InvalidInput("`watch` must be true or false.")
        return DatasetCall(dataset, as_csv, watch)
    raise InvalidInput(
        'The body must be {"rows": [...]} or {"dataset": "ID"}, '
        f"but has the fields {list(document)[:10]}."
    )


def is_json(start: bytes, content_type: str) -> bool:
    """Whether a body that starts so is JSON, and not a table file."""
    kind = content_type.partition(";")[0].strip().lower()
    return kind == "application/json" or bool(kind in _UNSTATED_TYPES and _starts_like_json(start))


@lru_cache(maxsize=32)
def prefers_csv(accept: bytes) -> bool:
    """Whether the Accept header prefers CSV, by its weights and then by its order."""

    def weight(entry: bytes) -> float:
        found = re.search(rb";\s*q=([01](\.\d*)?)", entry)
        return float(found[1]) if found else 1.0

    entries = [entry.strip() for entry in accept.lower().split(b",")]
    ours = [entry for entry in entries if entry.startswith((b"text/csv", b"application/json"))]
    return max(ours, key=weight, default=b"").startswith(b"text/csv")


def _reply(served: Served, rows: Rows, as_csv: bool, prediction: Answers) -> Response:
    echoed = identifiers(served, rows)
    if as_csv:
        return Response(write_csv(csv_columns(served, prediction, echoed)), media_type=CSV)
    return json_reply(heading(served) | prediction._asdict() | {"identifiers": echoed})


def heading(served: Served) -> dict[str, Any]:
    names = {"model": served.name, "version": served.number}
    return names | {"classes": served.model.classes} if served.model.classes else names


def csv_columns(
    served: Served, prediction: Answers, echoed: dict[str, list[Any]]
) -> dict[str, Any]:
    def by_class(prefix: str, values: np.ndarray) -> dict[str, np.ndarray]:
        if values.ndim == 1:
            return {prefix: values}
        names = (f"{prefix}_{as_text(label)}" for label in served.model.classes)
        return dict(zip(names, values.T, strict=True))

    if isinstance(prediction, ValuePrediction):
        (low, high), unfamiliar = prediction.intervals.T, prediction.unfamiliar
        answer = {"value": prediction.values, "low": low, "high": high, "unfamiliar": unfamiliar}
    else:
        answer = {
            "label": prediction.labels,
            "unfamiliar": prediction.unfamiliar,
            **by_class("probability", prediction.probabilities),
            **by_class("score", prediction.scores),
        }
    return after_echoed(echoed, answer)


def after_echoed(echoed: dict[str, list[Any]], answer: dict[str, Any]) -> dict[str, Any]:
    """The request's columns and then the answer's, which keep their names if two clash."""
    return {f"input_{name}" if name in answer else name: v for name, v in echoed.items()} | answer
