"""The report of a training: its keys, and what it says of the columns."""

from collections import defaultdict
from typing import Any, Literal, TypedDict

import numpy as np
from pydantic_core import to_jsonable_python

from kernelshift.tables import Encoded, Encoder
from kernelshift.tables.columns import listed
from kernelshift.tables.encoded import GAP, UNSEEN
from kernelshift.tables.inference import is_named_id

NOTABLE_RISE = 0.1
MOST_NAMED = 5
_STATES = {"missing": GAP, "unseen": UNSEEN}
_WORDS = {"missing": "have no value", "unseen": "hold a value that the model does not know"}


Verdict = Literal["adapted", "source_only", "unreliable"]
Figures = dict[str, Any]


class Report(TypedDict, total=False):
    """What a training says of itself. Users get it as a dict of JSON's types."""

    # The pipeline writes these.
    rows: dict[str, int]
    columns: list[Figures]
    notes: list[str]
    text: Figures
    importance: list[Figures]

    # `derive` writes this.
    derived: Figures

    # `auto` writes these, for itself or for a method that it checks. See docs/reference/report.md.
    verdict: Verdict
    finding: str
    summary: str
    changed: float
    shift: Figures | None
    class_proportions: list[Figures]
    candidates: list[Figures]
    worth_labelling: list[int]
    worth_labelling_identifiers: dict[str, list[Any]]
    expected: Figures
    correction: Figures
    scores: Figures
    sample: dict[str, int]
    labelled_target_accuracy: float
    labelled_target_mae: float
    link: str
    source_only: Figures
    metric: str
    strayed_columns: list[str]
    members: dict[str, float]
    view: str
    C: float
    target_rows: int
    source_weight: float

    # The SVM methods write these. See docs/methods/svm.md and multi-source.md.
    kernel: Figures
    solver: str
    landmarks: int
    constraint: Figures
    target_proportions: dict[Any, float]
    kmm: Figures
    setting: dict[str, float]
    search: list[Figures]
    sources: list[Figures]
    rows_kept: int
    effective_rows: float
    compressed: bool

    # Multiple kernel learning writes these. See docs/methods/mkl.md.
    algorithm: str
    kernel_weights: dict[str, float]
    kernels: list[Figures]
    svm_objective: float
    converged: bool
    objectives: list[float]
    alignment: float
    acceptance: float
    kernel_columns: int
    penalty: float
    consensus: float
    theta: float
    form: str


def as_json(value: Any) -> Any:
    """The value in JSON's own types. What is not finite becomes None."""
    return to_jsonable_python(value, fallback=lambda array: array.tolist(), inf_nan_mode="null")


def describe_columns(
    encoder: Encoder, source: Encoded, target: Encoded | None
) -> list[dict[str, Any]]:
    """`encoder.describe`, with each domain's shares of `missing` and `unseen` cells."""
    described = encoder.describe()
    used = [column for column in described if column["used"]]
    domains = {"source": source} | ({} if target is None else {"target": target})
    for key, state in _STATES.items():
        shares = {
            name: np.zeros(len(used)) if rows.unread is None else np.mean(rows.unread == state, 0)
            for name, rows in domains.items()
        }
        for i in np.flatnonzero(sum(shares.values())):
            used[i][key] = {name: float(values[i]) for name, values in shares.items()}
    return described


def column_notes(described: list[dict[str, Any]]) -> list[str]:
    """Sentences on the columns that were left out, and on those that the target lacks values in."""
    left_out = defaultdict(list)
    for column in described:
        if not column["used"] and not (column["kind"] == "id" and is_named_id(column["name"])):
            left_out[column["treatment"]].append(column["name"])
    notes = [
        f"Column {listed(names, MOST_NAMED)} is {why}."
        if len(names) == 1
        else f"Each of the columns {listed(names, MOST_NAMED)} is {why}."
        for why, names in left_out.items()
    ]
    for key, words in _WORDS.items():
        risen = [
            f"In column {column['name']!r}, {shares['target']:.0%} of the target's rows {words}, "
            f"against {shares['source']:.0%} of the source's."
            for column in described
            if (shares := column.get(key))
            and shares.get("target", 0) > shares["source"] + NOTABLE_RISE
        ]
        notes += risen[:MOST_NAMED]
    return notes
