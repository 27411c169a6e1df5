"""The accuracy to expect on the target, with a range that should hold it nine times in ten.

Without shift it is the model's mean confidence, which under shift is too high. For a model that
had no target labels, it is then lowered by half of what it has already lost against the
source, and by half of what it would lose under the least favourable reading of the target. Labelled
rows measure how far that is still off.
"""

from typing import NamedTuple

import numpy as np

from kernelshift.auto import policy
from kernelshift.auto.assessment import Assessment
from kernelshift.evaluate.ranges import NINE_IN_TEN
from kernelshift.report import Figures
from kernelshift.shift.proportions import towards

UNSEEN_DRIFT = 0.015
"""The standard deviation for what no test of the inputs shows."""
SELF_CONFIRMING = 0.05
"""A model that learned from its own guesses can be this much further off."""
BELOW, ABOVE = (0.16, 0.5), (0.07, 1.5)
"""Under shift the range reaches this far, and further for each point that the estimate fell."""


class Checked(NamedTuple):
    """Labelled target rows, for which the model answered without having seen their labels."""

    is_right: np.ndarray
    chance: np.ndarray
    """The probability that it gave its answer."""
    has_taught: bool = False
    """Whether the final model has learned from them."""


def expected(
    found: Assessment, own: np.ndarray, chosen: np.ndarray, checked: Checked | None
) -> Figures:
    """`own` has the model's probabilities for the sample's target rows, and `chosen` its labels."""
    diagnosis, rows = found.diagnosis, np.arange(len(chosen))
    estimate = confidence = float(own[rows, chosen].mean())
    count = min(len(chosen), len(found.source_only.held_out().y))
    noise = (2 * confidence * (1 - confidence) + 1 / count) / count
    below = above = NINE_IN_TEN * np.sqrt(noise + UNSEEN_DRIFT**2)
    is_unseen = diagnosis.target_rows < policy.MIN_TARGET_ROWS
    if found.shift != "none" or policy.has_moved(diagnosis) or is_unseen:
        fall = _fall(found, own, chosen)
        estimate = max(confidence - fall, min(confidence, 1 / own.shape[1]))
        fall = max(fall, diagnosis.lost_confidence / 2)
        below, above = (np.hypot(below, base + rate * fall) for base, rate in (BELOW, ABOVE))
        below += SELF_CONFIRMING * (found.decision.finding == "moved")
    if checked:
        estimate, deviation = _with_labels(estimate, (below + above) / 2, confidence, checked)
        below = above = NINE_IN_TEN * np.sqrt(deviation**2 + noise)
    low, estimate, high = np.clip([estimate - below, estimate, estimate + above], 0, 1)
    used = len(checked.chance) if checked else 0
    return {
        "metric": "accuracy",
        "estimate": estimate,
        "low": low,
        "high": high,
        "labels_used": used,
    }


def _fall(found: Assessment, own: np.ndarray, chosen: np.ndarray) -> float:
    """How far below the model's mean confidence its accuracy probably is."""

    def overstated(reading: np.ndarray) -> float:
        return max(float(np.mean((own - reading)[np.arange(len(own)), chosen])), 0)

    decision = found.decision
    if decision.changes_model and len(found.sample.labelled):
        return overstated(decision.probabilities) / 2
    if decision.changes_model and "without_strayed" not in decision.weights:
        readings = [decision.probabilities]
    else:  # The class shares may still be the source's, or the columns' units may have changed.
        readings = [towards(own, found.sample.data.class_shares)]
        readings += [found.rescaled.probabilities] if found.rescaled else []
    lost = max(found.diagnosis.confidence - own.max(axis=1).mean(), 0)
    return (max(map(overstated, readings)) + lost) / 2


def _with_labels(
    estimate: float, reach: float, confidence: float, checked: Checked
) -> tuple[float, float]:
    """The estimate once the labels are weighed in, and its standard deviation."""
    # Labels are set against the model's own confidence in them, so hard rows may have been picked.
    count = len(checked.chance)
    measured = confidence + float(np.mean(checked.is_right - checked.chance))
    right = (checked.is_right.sum() + 1) / (count + 2)
    noise = max(right * (1 - right), np.mean(checked.chance * (1 - checked.chance))) / count
    # A measurement that the range did not allow for shows that the range was too narrow.
    variance = max((reach / NINE_IN_TEN) ** 2, (measured - estimate) ** 2)
    trust = variance / (variance + noise)
    # A model that learned from these labels has counted them once already, in its confidence.
    step = trust**2 if checked.has_taught else trust
    return estimate + step * (measured - estimate), float(np.sqrt(trust * noise))
