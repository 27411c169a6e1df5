"""Whether outcomes show that a model misses more often than it should, however partial they are.

If only some answers are checked, such as the flagged ones, then their misses should still match
what the model expected of those very answers. If only some outcomes come, such as the positives,
then they should match what it expected of that truth. A fall must be beyond both. Or else there
must be too many misses even if every answer without an outcome was right.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from kernelshift.evaluate.promise import CAUTION, Promise

WINDOWS = 25 * 2 ** np.arange(12)
"""The latest so many outcomes are each judged."""
GROWTH, MARGIN = 1.1, 0.01
"""A fall is real if the share of misses is beyond this factor, plus this much."""
EARLIER_ROWS = 200
"""So many earlier outcomes may show that the model used to do better than it promised."""


class Outcomes(NamedTuple):
    """Answers that have an outcome, in the order in which they were given."""

    missed: np.ndarray
    doubt: np.ndarray
    """The chance of a miss that the model gave each."""
    truth: np.ndarray
    place: np.ndarray
    """How many answers, with an outcome or without, came before each."""


def fall_start(outcomes: Outcomes, promise: Promise, run_length: int) -> int | None:
    """The position from which the model has probably done worse, if it now does.

    Without a fall, at least `run_length` outcomes pass on average until this finds one.
    """
    missed, doubt, truth, place = outcomes
    # The bound overstates a chance about tenfold, which pays for trying a dozen windows.
    needed, count = np.log(run_length), len(missed)
    by_truth, found = promise.given_truth(truth), []
    for start in np.unique(np.maximum(count - WINDOWS, 0)) if count >= WINDOWS[0] else ():
        misses, rows = missed[start:].sum(), count - start
        limits = [_limit(missed, chances, start, promise.slack) for chances in (doubt, by_truth)]
        of_all = min(GROWTH * promise.miss + promise.slack + MARGIN, limits[0])
        evidence = max(
            _evidence(misses, rows, max(limits)),
            _evidence(misses, max(place[-1] - place[start] + 1, rows), of_all),
        )
        if evidence > needed:
            found.append((evidence, int(start), (min(limits) + misses / rows) / 2))
    if not found:
        return None
    # The change came where the misses since are furthest above the level between old and new.
    *_, between = max(found)
    return int(np.argmax(np.cumsum((missed - between)[::-1])[::-1]))


def _limit(missed: np.ndarray, chances: np.ndarray, start: int, slack: float) -> float:
    """The share of misses from `start` on that is not yet a fall."""
    if start >= EARLIER_ROWS:
        excess = missed[:start] - chances[:start]
        slack = min(slack, excess.mean() + CAUTION * (excess.std() + 0.05) / np.sqrt(start))
    return GROWTH * max(chances[start:].mean() + slack, 0) + MARGIN


def _evidence(misses: float, rows: int, limit: float) -> float:
    """Minus the logarithm of Hoeffding's (1963) bound on the chance of so many misses."""
    if (share := misses / rows) <= limit:
        return 0.0
    return float(rows * (rel_entr(share, limit) + rel_entr(1 - share, 1 - limit)))
