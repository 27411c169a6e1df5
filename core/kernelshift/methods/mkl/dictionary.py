"""Kernel columns k_m(., x_i) as features, for the algorithms that give each its own coefficient."""

from collections.abc import Callable
from typing import Unpack

import numpy as np

from kernelshift.methods.mkl.task import Combination, Task, shares
from kernelshift.model.calibration import HeldOut
from kernelshift.report import Report

# Centres are sampled so that the features hold about this many values, which keeps cost linear.
MAX_VALUES = 2**23
MIN_COLUMNS = 600


class Dictionary:
    """`F` has the labelled rows' features, kernel by kernel, centred."""

    def __init__(self, task: Task, most_centres: int) -> None:
        self.task = task
        columns = max(MIN_COLUMNS, MAX_VALUES // len(task.y))
        self.centres, _ = task.sample(min(most_centres, columns // len(task.bank)))
        self.share = task.cost / task.cost.sum()
        self.F = self._values(task.labelled)
        self.means = self.share.astype(self.F.dtype) @ self.F
        self.F -= self.means

    def _values(self, rows: np.ndarray) -> np.ndarray:
        bank = self.task.bank
        return bank.values(rows, self.centres, bank.dtype).reshape(len(rows), -1)

    def features(self, rows: np.ndarray) -> np.ndarray:
        """The features of other rows of the bank."""
        return self._values(rows) - self.means

    def by_kernel(self, F: np.ndarray) -> np.ndarray:
        """A view of shape (kernels, rows, centres)."""
        return F.reshape(len(F), len(self.task.bank), -1).swapaxes(0, 1)

    def combination(
        self,
        coef: np.ndarray,
        bias: np.ndarray,
        held_out: Callable[[], HeldOut],
        **report: Unpack[Report],
    ) -> Combination:
        """The model F @ coef + bias. A kernel's weight is its share of the scores' spread."""
        bank = self.task.bank
        own = coef.reshape(len(bank), len(self.centres), -1)
        parts = self.by_kernel(self.F) @ own.astype(self.F.dtype)
        weights = shares(np.sqrt(np.square(parts).sum(axis=2) @ self.share))
        terms = bank.separate_terms(self.centres, own)
        one_vs_one = self.task.n_classes == 2
        return Combination(weights, terms, bias - self.means @ coef, held_out, report, one_vs_one)


def class_scores(outputs: np.ndarray) -> np.ndarray:
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs
