"""Joins a log's outcomes to its answers. Only answers whose identifier has an outcome are held."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kernelshift_server.monitors.log import SECOND, Log, is_among
from kernelshift_server.monitors.tables import Segment
from kernelshift_server.settings import DAY

EARLY = 7 * DAY * SECOND
"""An outcome without an earlier answer joins the first one that comes within this time."""

_OUTCOME = pa.schema(
    {"key": pa.uint64(), "at": pa.int64(), "label": pa.string(), "value": pa.float64()}
)
_ANSWER = pa.schema(
    [
        *_OUTCOME,
        *((name, pa.float64()) for name in ("expected_loss", "low", "high")),
        ("segment", pa.int32()),
        ("row", pa.int32()),
        ("place", pa.int64()),
    ]
)


class Joined(NamedTuple):
    answers: pa.Table
    """Those with an outcome, oldest first. `segment` and `row` say where each is in the log, and
    `place` how many answers of its kind and version came before."""
    outcomes: pa.Table
    """The outcome of each."""
    waiting: int
    """How many identifiers have an outcome and no answer."""


def join(log: Log, segments: list[Segment]) -> Joined:
    """Each outcome joins its identifier's latest earlier answer. Of several, the last counts."""
    parts = (_read(log, each, _OUTCOME) for each in segments if each.kind == "outcomes")
    outcomes = pa.concat_tables([_OUTCOME.empty_table(), *parts]).sort_by("at")
    wanted, of_outcome = np.unique(outcomes["key"].to_numpy(), return_inverse=True)
    answers = _answers_with(log, segments if len(wanted) else [], wanted)

    # One number orders rows by identifier and then by time. A shadow's row has production's.
    times, told = answers["at"].to_numpy(), outcomes["at"].to_numpy()
    moments, rank = np.unique(np.append(times, told), return_inverse=True)
    identifier = np.append(wanted.searchsorted(answers["key"].to_numpy()), of_outcome)
    step = max(len(moments), 1)
    number = identifier * step + rank
    own, asked = number[: len(times)], number[len(times) :]
    holds_shadows = np.array([each.kind == "shadow" for each in segments], bool)
    is_shadow = holds_shadows[answers["segment"].to_numpy()]

    # An event is an answer that was served. The two ends spare the search any special case.
    events = np.concatenate([[-step - 1], np.unique(own[~is_shadow]), [np.iinfo(np.int64).max]])
    after = events.searchsorted(asked, "right")
    has_earlier = events[after - 1] // step == of_outcome
    has_later = events[after] // step == of_outcome
    is_early = has_later & (moments[events[after] % step] - told <= EARLY)
    is_joined, latest = has_earlier | is_early, np.full(len(events), -1)
    np.maximum.at(latest, (after - has_earlier)[is_joined], np.flatnonzero(is_joined))

    event = events.searchsorted(own)
    outcome = np.where(events[event] == own, latest[event], -1)
    rows = np.flatnonzero(outcome >= 0)
    rows = rows[np.argsort(times[rows], kind="stable")]
    waiting = len(wanted) - np.count_nonzero(np.bincount(of_outcome[is_joined]))
    return Joined(answers.take(rows), outcomes.take(outcome[rows]), int(waiting))


def _answers_with(log: Log, segments: list[Segment], keys: np.ndarray) -> pa.Table:
    firsts, counts = {}, Counter[tuple[str, int | None]]()
    for number, segment in enumerate(segments):
        if segment.kind != "outcomes":
            firsts[number] = counts[segment.kind, segment.version]
            counts[segment.kind, segment.version] += segment.rows
    parts = [_ANSWER.empty_table()]
    for number, first in reversed(firsts.items()):  # The newest files are soonest merged away.
        table = log.read(segments[number], _ANSWER.names.__contains__)
        own = table["key"].to_numpy()
        order = np.argsort(own)  # Sorted keys are found far more quickly.
        rows = np.sort(order[is_among(own[order], keys)])
        where = {"segment": np.full(len(rows), number), "row": rows, "place": first + rows}
        parts.append(_conformed(table.take(rows), _ANSWER, **where))
    return pa.concat_tables(parts)


def _read(log: Log, segment: Segment, schema: pa.Schema) -> pa.Table:
    return _conformed(log.read(segment, schema.names.__contains__), schema)


def _conformed(table: pa.Table, schema: pa.Schema, **more: np.ndarray) -> pa.Table:
    columns = dict(zip(table.column_names, table.columns, strict=True)) | more
    filled = {name: columns.get(name, pa.nulls(len(table))) for name in schema.names}
    return pa.table(filled).cast(schema)
