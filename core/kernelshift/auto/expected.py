"""The accuracy to expect on the target, with a range that should hold it nine times in ten.

Under shift no one set of probabilities can be trusted. Each plausible reading of the target gives
the model's labels another chance of being right, and the estimate is the mean of those chances.
"""

from typing import NamedTuple

import numpy as np

from kernelshift.auto import policy
from kernelshift.auto.assessment import Assessment
from kernelshift.report import Figures
from kernelshift.shift.proportions import towards

NINE_IN_TEN = 1.645
"""The range reaches so many standard deviations to either side."""
UNSEEN_DRIFT, ANY_SHIFT, PER_LOSS, PER_DISTANCE = 0.015, 0.05, 0.3, 0.1
"""The standard deviation has these parts: for labels that change their meaning unseen, for any shift
that is seen, for each point that the estimate is below the source, and for a far target."""


class Checked(NamedTuple):
    """Labelled target rows, for which the model answered without having seen their labels."""

    is_right: np.ndarray
    chance: np.ndarray
    """The probability that it gave its answer."""


def expected(
    found: Assessment, own: np.ndarray, chosen: np.ndarray, checked: Checked | None
) -> Figures:
    """`own` has the model's probabilities for the sample's target rows, and `chosen` its labels."""
    diagnosis, rows = found.diagnosis, np.arange(len(chosen))
    has_moved = policy.has_moved(diagnosis) or diagnosis.target_rows < policy.MIN_TARGET_ROWS
    chances = [each[rows, chosen].mean() for each in _readings(found, own)]
    estimate = float(np.mean(chances))
    counted = min(len(chosen), len(found.source_only.held_out().y))
    variance = (2 * estimate * (1 - estimate) + 1 / counted) / counted + UNSEEN_DRIFT**2
    if has_moved:
        loss = max(diagnosis.confidence - min(chances), 0)
        far = min(diagnosis.distance, 1)
        variance += (ANY_SHIFT + PER_LOSS * loss + PER_DISTANCE * far) ** 2
    DEBUG.update(
        chances=chances,
        conf=own.max(axis=1).mean(),
        moved=has_moved,
        counted=counted,
        d=diagnosis.distance,
        sconf=diagnosis.confidence,
        z=diagnosis.z,
    )
    if checked:
        # The labels measure how far the probabilities are off, also if hard rows were picked.
        count, misses = len(checked.chance), checked.is_right - checked.chance
        right = (checked.is_right.sum() + 1) / (count + 2)
        noise = (right * (1 - right) + np.mean(checked.chance * (1 - checked.chance))) / 2 / count
        variance = max(variance, misses.mean() ** 2 - noise)
        trust = variance / (variance + noise)
        estimate = float(own[rows, chosen].mean() + trust * misses.mean())
        variance = trust * noise + right * (1 - right) / len(chosen)
    reach = NINE_IN_TEN * np.sqrt(variance)
    low, estimate, high = np.clip([estimate - reach, estimate, estimate + reach], 0, 1)
    return {
        "metric": "accuracy",
        "estimate": estimate,
        "low": low,
        "high": high,
        "labels_used": len(checked.chance) if checked else 0,
    }


DEBUG = {}


def _readings(found: Assessment, own: np.ndarray) -> list[np.ndarray]:
    """The model is right; or the class shares are the source's; or the columns' units changed."""
    if found.decision.changes_model:
        return [own, found.decision.probabilities]
    if not policy.has_moved(found.diagnosis):
        return [own]
    others = [found.rescaled.probabilities] if found.rescaled else []
    return [own, towards(own, found.sample.data.class_shares), *others]
