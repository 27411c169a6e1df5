"""Model files of earlier formats, brought to today's as they are read."""

from typing import Any

import numpy as np
from pydantic import TypeAdapter

from kernelshift.arrays import is_empty
from kernelshift.tables import Encoded, Encoder
from kernelshift.tables.codings.category import Category
from kernelshift.tables.codings.number import Number
from kernelshift.tables.codings.text import Text
from kernelshift.tables.encoded import GAP, UNSEEN


def from_format_1(fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """Format 1 has no head. Its offsets and threshold are in the bias, where they can stay."""
    machine, reference = fields.pop("machine"), fields["reference"]
    head = {name: fields.pop(name) for name in ("classes", "calibration", "rule")}
    encoder = TypeAdapter(Encoder).validate_python(fields["encoder"], context=arrays)
    for domain in ("source", "target"):
        if reference[domain] is not None:
            rows = TypeAdapter(Encoded).validate_python({"X": reference[domain]}, context=arrays)
            reference[domain] = _with_unread_cells(rows, encoder)
    return fields | {
        "encoder": encoder,
        "scorer": {"terms": machine["terms"], "bias": machine["bias"]},
        "head": head | {"one_vs_one": machine["duels"], "type": "classes"},
    }


def _with_unread_cells(rows: Encoded, encoder: Encoder) -> Encoded:
    """Format 1 did not record them, but the features show all except unflagged gaps."""
    X, unread = rows.X, rows.cells(len(encoder.spans))
    codings = dict(zip((column.name for column in encoder.columns), encoder.codings, strict=True))
    for i, (name, span) in enumerate(encoder.spans.items()):
        coding = getattr(codings[name], "trend", codings[name])
        if isinstance(coding, Category | Text):
            unread[is_empty(X[:, span]), i] = UNSEEN
        if isinstance(coding, Category) and "" in coding.levels:
            unread[~is_empty(X[:, [span.start + coding.levels.index("")]]), i] = GAP
        if isinstance(coding, Number) and coding.flag:
            unread[~is_empty(X[:, [span.start + 1]]), i] = GAP
    return Encoded(X, unread if unread.any() else None)
