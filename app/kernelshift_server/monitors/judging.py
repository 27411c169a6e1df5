"""What a log's outcomes say of each version, and whether the watched one has fallen."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kernelshift.evaluate.fall import WINDOWS, Outcomes, fall_start
from kernelshift.evaluate.promise import OUTSIDE, Promise
from kernelshift.evaluate.ranges import difference, measured
from kernelshift_server.monitors.joining import EARLY, Joined
from kernelshift_server.monitors.log import SECOND
from kernelshift_server.monitors.schemas import Comparison, Fall, Measured
from kernelshift_server.monitors.tables import Monitor, Segment

MOST_POINTS, POINT_ROWS = 60, 50
"""A version's history has at most so many points, of at least so many outcomes each."""


class Scored(NamedTuple):
    """The answers that have an outcome, oldest first. The user's own model is version 0."""

    version: np.ndarray
    is_shadow: np.ndarray
    is_numeric: np.ndarray
    at: np.ndarray
    loss: np.ndarray
    joined: Joined

    @classmethod
    def of(cls, joined: Joined, segments: list[Segment]) -> "Scored":
        answers, outcomes, _ = joined
        is_numeric = _numbers(answers["value"].is_valid())
        is_wrong = pc.not_equal(answers["label"], outcomes["label"]).cast(pa.float64())
        loss = _numbers(
            pc.coalesce(is_wrong, pc.abs(pc.subtract(answers["value"], outcomes["value"])))
        )
        # An outcome for a model of the other task says nothing.
        if not (rows := ~np.isnan(loss)).all():
            return cls.of(
                Joined(answers.filter(rows), outcomes.filter(rows), joined.waiting), segments
            )
        numbers = _numbers(answers["segment"])
        version = np.array([each.version or 0 for each in segments], int)[numbers]
        is_shadow = np.array([each.kind == "shadow" for each in segments], bool)[numbers]
        return cls(version, is_shadow, is_numeric, _numbers(answers["at"]), loss, joined)

    def measured(self, rows: np.ndarray) -> Measured:
        figure = measured(self.loss[rows], bool(self.is_numeric[rows[0]]))
        at = datetime.fromtimestamp(self.at[rows[-1]] / SECOND, UTC)
        return Measured(
            **dict(figure), version=int(self.version[rows[0]]) or None, rows=len(rows), at=at
        )


def summary(scored: Scored, segments: list[Segment]) -> dict[str, Any]:
    """What a monitor stores of its outcomes. `reading.performance` adds the answers without one."""
    versions, history = [], list[Measured]()
    expected = _numbers(scored.joined.answers["expected_loss"])
    for number in np.unique(scored.version):
        rows = np.flatnonzero(scored.version == number)
        comparison = _as_shadow(scored, rows[scored.is_shadow[rows]])
        versions.append(
            scored.measured(rows).model_dump(mode="json")
            | {
                "expected_loss": float(expected[rows].sum()),
                "comparison": comparison and comparison.model_dump(),
            }
        )
        history += map(
            scored.measured, np.array_split(rows, np.clip(len(rows) // POINT_ROWS, 1, MOST_POINTS))
        )
    told = max((each.last_at for each in segments if each.kind == "outcomes"), default=0)
    return {
        "versions": versions,
        "history": [
            point.model_dump(mode="json") for point in sorted(history, key=lambda point: point.at)
        ],
        "waiting": scored.joined.waiting,
        # An answer from before this time could still be the one that an outcome is about.
        "awaits_until": told + EARLY * bool(scored.joined.waiting),
    }


def _as_shadow(scored: Scored, rows: np.ndarray) -> Comparison | None:
    """A shadow against the version that last answered the same rows."""
    if not len(rows):
        return None
    served = np.flatnonzero(~scored.is_shadow)
    theirs = served[scored.at[served].searchsorted(scored.at[rows]).clip(max=len(served) - 1)]
    against, is_numeric = scored.version[theirs[-1]], bool(scored.is_numeric[rows[0]])
    ours, theirs = (each[scored.version[theirs] == against] for each in (rows, theirs))
    gain = difference(scored.loss[ours], scored.loss[theirs], is_numeric)
    figures = {"ours": scored.measured(ours).estimate, "theirs": scored.measured(theirs).estimate}
    return Comparison(
        against=against, rows=len(ours), metric=gain.metric, difference=gain, **figures
    )


def find_fall(scored: Scored, monitor: Monitor, promise: Promise) -> tuple[Fall, int] | None:
    """The watched model's figure since it fell, and when that was, if it has."""
    answers, outcomes, _ = scored.joined
    is_own = (scored.version == (monitor.version or 0)) & ~scored.is_shadow
    is_judged = is_own & (_numbers(outcomes["at"]) >= monitor.judged_from)
    rows = np.flatnonzero(is_judged)[-2 * WINDOWS[-1] :]
    if not len(rows):
        return None
    answers, outcomes = answers.take(rows), outcomes.take(rows)
    is_numeric = scored.is_numeric[rows[0]]
    expected = _numbers(answers["expected_loss"])
    if is_numeric:
        truth, doubt = _numbers(outcomes["value"]), np.full(len(rows), OUTSIDE)
        missed = (truth < _numbers(answers["low"])) | (truth > _numbers(answers["high"]))
    else:
        truth, doubt = _numbers(outcomes["label"]).astype(str), expected
        missed = scored.loss[rows] > 0
    # Files that several processes wrote at once overlap in time.
    place = np.sort(_numbers(answers["place"]))
    start = fall_start(Outcomes(missed, doubt, truth, place), promise, monitor.expected_run_length)
    if start is None:
        return None
    loss = float(expected[start:].mean())
    fall = Fall(**dict(scored.measured(rows[start:])), expected=loss if is_numeric else 1 - loss)
    return fall, int(scored.at[rows[start]])


def _numbers(cells: pa.ChunkedArray) -> np.ndarray:
    return cells.to_numpy()
