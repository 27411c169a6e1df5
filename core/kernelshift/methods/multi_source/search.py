"""Chooses the costs and the coupling by cross-validation on the labelled target rows."""

from typing import Any

import numpy as np
from scipy.special import expit

from kernelshift import progress
from kernelshift.methods.multi_source.transfer import CoupledSVM, Setting
from kernelshift.model.calibration import HeldOut
from kernelshift.model.head import winners
from kernelshift.params import MultiSourceParams

Step = tuple[int, ...]
"""The powers of ten by which C, C_target and the coupling change."""

LOOSER = (0, 0, -1)
ALL_STEPS = (LOOSER, (0, 0, 1), (1, 1, 0), (-1, -1, 0), (0, 1, 0), (0, -1, 0))
MAX_SETTINGS = 12
MAX_STEPS_FROM_START = 3
MIN_LABELLED_ROWS = 10
# Unasked, only the coupling is chosen, and only where labels are enough and fits are quick.
MIN_LABELLED_ROWS_UNASKED = 40
MAX_ROWS_UNASKED = 12_000
MIN_GAIN = 0.001
# Margins within this share of the usual one count as partly wrong.
SOFTNESS = 0.15


def steps_to_try(
    params: MultiSourceParams, labels: np.ndarray, source_rows: int
) -> tuple[Step, ...]:
    """`labels` are the target's."""
    if params.search:
        return ALL_STEPS
    informative = len(labels) >= MIN_LABELLED_ROWS_UNASKED and np.ptp(labels) > 0
    quick = source_rows + len(labels) <= MAX_ROWS_UNASKED
    return (LOOSER,) if params.coupling is None and informative and quick else ()


def search(start: CoupledSVM, steps: tuple[Step, ...]) -> tuple[CoupledSVM, list[dict[str, Any]]]:
    """Repeat each step for as long as it helps. Returns the best fit, and all that was tried."""
    tried: dict[Step, dict[str, Any]] = {}

    def errors(powers: Step, svm: CoupledSVM) -> np.ndarray:
        held_out = svm.held_out_target()
        accuracy = np.average(winners(held_out.scores) == held_out.y, weights=held_out.weight)
        soft = _soft_errors(held_out, svm.transfer.rows.class_weight)
        scores = {"accuracy": float(accuracy), "soft_error": float(soft.mean())}
        tried[powers] = svm.setting._asdict() | scores
        progress.report("choosing parameters", len(tried) / MAX_SETTINGS)
        return soft

    place: Step = (0, 0, 0)
    best, lowest = start, errors(place, start)
    for step in steps:
        while len(tried) < MAX_SETTINGS:
            powers = tuple(np.add(place, step).tolist())
            if powers in tried or max(map(abs, powers)) > MAX_STEPS_FROM_START:
                break
            values = np.multiply(start.setting, np.power(10.0, powers)).tolist()
            svm = start.transfer.fit(Setting(*values), start=best)
            reached = errors(powers, svm)
            gains = lowest - reached
            # A gain must exceed its standard error, or few rows would lead the search by chance.
            if gains.mean() <= max(MIN_GAIN, gains.std() / np.sqrt(len(gains))):
                break
            best, place, lowest = svm, powers, reached
    return best, list(tried.values())


def _soft_errors(held_out: HeldOut, class_weight: np.ndarray) -> np.ndarray:
    """Each row's weighted error, smoothed so that few rows can tell close settings apart."""
    scores, y, weight, _ = held_out
    margins = scores * (2 * y - 1) if scores.ndim == 1 else scores[np.arange(len(y)), y]
    width = SOFTNESS * np.abs(margins).mean() or 1.0
    cost = weight * class_weight[y]
    return expit(-margins / width) * cost / cost.mean()
