"""MARK (Bennett et al., 2002): boosting over the columns of all kernels.

Each round adds the column that, centred and of unit variance, correlates most with the residuals,
and refits all chosen columns by ridge regression on labels of +1 and -1. Several classes share
their columns.
"""

from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from kernelshift import progress
from kernelshift.learners.folds import stratified_folds
from kernelshift.methods.mkl.dictionary import Dictionary, class_scores
from kernelshift.methods.mkl.task import Combination, Task
from kernelshift.model.calibration import HeldOut

MAX_CENTRES = 2000
# Rounds without a lower validation loss, after which the search for their number ends.
PATIENCE = 15
# A column with less variance than this, in a kernel of variance 1, is rounding noise.
FLAT = 1e-9


class Round(NamedTuple):
    columns: list[int]
    coef: np.ndarray
    bias: np.ndarray
    outputs: np.ndarray
    objective: float


def mark(task: Task) -> Combination:
    dictionary = Dictionary(task, MAX_CENTRES)
    count = _best_count(dictionary)
    progress.report("boosting", 0.5)
    objectives = []
    for last in _rounds(dictionary, task.cost, count):
        objectives.append(last.objective)
    coef = np.zeros((dictionary.F.shape[1], len(last.bias)))
    coef[last.columns] = last.coef
    held_out = partial(_held_out, task, count)
    return dictionary.combination(
        coef, last.bias, held_out, kernel_columns=len(last.columns), objectives=objectives
    )


def _labels(task: Task) -> np.ndarray:
    """+1 or -1 for each class; of two classes, for the second alone."""
    signs = 2 * np.eye(task.n_classes)[task.y] - 1
    return signs[:, 1:] if task.n_classes == 2 else signs


def _rounds(dictionary: Dictionary, cost: np.ndarray, count: int) -> Iterator[Round]:
    """The model with 0 to `count` columns. Rows of cost 0 take no part, but get outputs."""
    task, F = dictionary.task, dictionary.F
    total, Y = cost.sum(), _labels(task)
    share = (cost / total).astype(F.dtype)
    means = (share @ F).astype(np.float64)
    variances = np.einsum("i,ij,ij->j", share, F, F) - np.square(means)
    units = np.where(variances > FLAT, 1 / np.sqrt(np.maximum(variances, FLAT)), 0)
    # A narrow column centred on an absent row is nearly flat here, and would explode on that row.
    is_open = (units > 0) & np.tile(cost[dictionary.centres] > 0, len(task.bank))
    mean_label = cost @ Y / total

    columns: list[int] = []
    chosen, normal = np.empty((count, len(F))), np.eye(count) / task.params.C
    pull = np.empty((count, Y.shape[1]))
    coef: np.ndarray = pull[:0]
    for size in range(count + 1):
        outputs = chosen[:size].T @ coef + mean_label
        weighted = cost[:, None] * (Y - outputs)
        objective = np.vdot(weighted, Y - outputs) + np.vdot(coef, coef) / task.params.C
        own = units[columns, None] * coef
        yield Round(list(columns), own, mean_label - means[columns] @ own, outputs, objective)
        if size == count or not is_open.any():
            return
        # The weighted residuals sum to 0, so the columns' means drop out.
        gains = np.linalg.norm(weighted.T.astype(F.dtype) @ F, axis=0) * units
        best = int(np.where(is_open, gains, -1).argmax())
        is_open[best] = False
        columns.append(best)
        chosen[size] = (F[:, best] - means[best]) * units[best]
        overlaps = chosen[: size + 1] @ (cost * chosen[size])
        normal[size, : size + 1] += overlaps
        normal[:size, size] += overlaps[:size]
        pull[size] = (cost * chosen[size]) @ (Y - mean_label)
        coef = np.linalg.solve(normal[: size + 1, : size + 1], pull[: size + 1])


def _best_count(dictionary: Dictionary) -> int:
    """The number of columns with the least loss on a fifth of the rows, trained on the rest."""
    task = dictionary.task
    is_out = stratified_folds(task.y, task.data.groups, task.rng()) == 0
    Y, cost, limit = _labels(task)[is_out], task.cost[is_out], task.params.max_columns
    losses: list[float] = []
    for one in _rounds(dictionary, np.where(is_out, 0, task.cost), limit):
        progress.report("boosting", len(losses) / limit / 2)
        losses.append(cost @ np.square(Y - one.outputs[is_out]).sum(axis=1))
        if len(losses) - np.argmin(losses) > PATIENCE:
            break
    return max(1, int(np.argmin(losses)))


def _held_out(task: Task, count: int) -> HeldOut:
    dictionary = Dictionary(task, MAX_CENTRES)

    def score_fold(is_held_out: np.ndarray) -> np.ndarray:
        (last,) = deque(_rounds(dictionary, np.where(is_held_out, 0, task.cost), count), maxlen=1)
        return class_scores(last.outputs[is_held_out])

    return task.cross_validate(score_fold)
