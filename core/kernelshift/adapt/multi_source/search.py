"""Chooses the costs and the coupling by cross-validation on the labelled target rows."""

from typing import Any

import numpy as np
from scipy.special import expit

from kernelshift import progress
from kernelshift.adapt.multi_source.transfer import CoupledSVM, Setting
from kernelshift.model.calibration import HeldOut
from kernelshift.model.machine import winners

MIN_LABELLED_ROWS = 10
MAX_SETTINGS = 12
# The powers of ten by which one step changes C, C_target and coupling.
DIRECTIONS = ((1, 1, 0), (0, 1, 0), (0, 0, 1))
MAX_STEPS_FROM_START = 3
# A step must lower the soft error by this much, or few rows would lead the search by chance.
MIN_GAIN = 0.001
# Margins within this share of the usual one count as partly wrong.
SOFTNESS = 0.15


def search(start: CoupledSVM) -> tuple[CoupledSVM, list[dict[str, Any]]]:
    """Step along each direction while that helps. Returns the best fit, and all that was tried."""
    tried: dict[tuple[int, ...], dict[str, Any]] = {}

    def error(powers: tuple[int, ...], svm: CoupledSVM) -> float:
        held_out = svm.held_out_target()
        accuracy = np.average(winners(held_out.scores) == held_out.y, weights=held_out.weight)
        soft = soft_error(held_out, svm.transfer.rows.class_weight)
        tried[powers] = svm.setting._asdict() | {"accuracy": float(accuracy), "soft_error": soft}
        progress.report("choosing parameters", len(tried) / MAX_SETTINGS)
        return soft

    place: tuple[int, ...] = (0, 0, 0)
    best = start
    lowest = error(place, best)
    for direction in DIRECTIONS:
        origin = place
        for sign in (1, -1):
            while len(tried) < MAX_SETTINGS:
                powers = tuple(int(p) for p in np.add(place, np.multiply(sign, direction)))
                if powers in tried or max(map(abs, powers)) > MAX_STEPS_FROM_START:
                    break
                values = np.multiply(start.setting, np.power(10.0, powers)).tolist()
                svm = start.transfer.fit(Setting(*values), start=best)
                if (reached := error(powers, svm)) > lowest - MIN_GAIN:
                    break
                best, place, lowest = svm, powers, reached
            if place != origin:
                break
    return best, list(tried.values())


def soft_error(held_out: HeldOut, class_weight: np.ndarray) -> float:
    """The error rate with its step smoothed, so that few rows can tell close settings apart."""
    scores, y, weight = held_out
    margins = scores * (2 * y - 1) if scores.ndim == 1 else scores[np.arange(len(y)), y]
    width = SOFTNESS * np.abs(margins).mean() or 1.0
    return float(np.average(expit(-margins / width), weights=weight * class_weight[y]))
