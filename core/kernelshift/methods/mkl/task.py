"""What every algorithm is given, and what it hands back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from kernelshift.learners.data import TrainingData
from kernelshift.learners.folds import FoldScorer, cross_validate, stratified_sample
from kernelshift.learners.svm.projection import RESOLVED
from kernelshift.methods.mkl.bank import Bank
from kernelshift.methods.mkl.params import MKLParams
from kernelshift.model.calibration import HeldOut
from kernelshift.report import Report


@dataclass(eq=False)
class Task:
    """The bank's rows are the source's, then any labelled target rows, then unlabelled ones."""

    bank: Bank
    data: TrainingData
    params: MKLParams
    y: np.ndarray
    """The classes of the labelled rows."""
    cost: np.ndarray
    """What an error on each labelled row costs, before C."""
    contrast: np.ndarray | None
    """The vector e, for which e'Ke is the squared MMD. None without target rows."""
    seed: int
    kernels: dict[str, Any]
    """All that were asked for, by name. None for a matrix, or for a kernel without features."""
    in_bank: np.ndarray
    """The places of the bank's kernels among those. The others are constant."""
    pair: tuple[np.ndarray, np.ndarray] | None = None
    """The features of each member, where rows are pairs."""

    @property
    def n_classes(self) -> int:
        return self.data.n_classes

    @property
    def labelled(self) -> np.ndarray:
        return np.arange(len(self.y))

    @property
    def is_constrained(self) -> bool:
        return self.params.adapt and self.params.strength > 0 and self.contrast is not None

    def for_all_kernels(self, values: np.ndarray) -> np.ndarray:
        """A value for each of `kernels`, from one for each of the bank's. The others get 0."""
        spread = np.zeros(len(self.kernels))
        spread[self.in_bank] = values
        return spread

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def sample(self, at_most: int) -> tuple[np.ndarray, np.ndarray]:
        """Some labelled rows of every class, and costs with which they stand for all."""
        rows, stands_for = stratified_sample(self.y, at_most, self.rng())
        return rows, self.cost[rows] * stands_for

    def cross_validate(self, score_fold: FoldScorer) -> HeldOut:
        """`score_fold` gets a mask of the labelled rows. Only source rows are ever held out."""
        never = np.zeros(len(self.y) - len(self.data.y), bool)
        return cross_validate(self.data, lambda out: score_fold(np.append(out, never)), self.rng())

    @cached_property
    def shifts(self) -> np.ndarray:
        """K_m e for every m: each row's inner product with the difference of the domains' means."""
        assert self.contrast is not None
        bank, rows = self.bank, np.arange(self.bank.n_rows)
        shifts = bank.products(rows, self.contrast)
        rounding = len(bank) * bank.rounding.mean()
        if rounding and not (shifts @ self.contrast).min() > RESOLVED * rounding:
            shifts = bank.products(rows, self.contrast, precise=True)
        return shifts

    @property
    def mmd2(self) -> np.ndarray:
        """The squared MMD between the domains in each kernel."""
        if self.contrast is None:
            return np.zeros(len(self.bank))
        return np.maximum(self.shifts @ self.contrast, 0)


@dataclass(frozen=True)
class Combination:
    """The kernel weights that an algorithm found, and the classifier on those kernels."""

    weights: np.ndarray
    """One for each kernel of the task's bank."""
    terms: list[Any]
    bias: np.ndarray
    held_out: Callable[[], HeldOut]
    """Computes the held-out scores, as in `Fit`."""
    report: Report = field(default_factory=Report)
    one_vs_one: bool = True
    """Whether there is an output for each pair of classes, or one for each class."""
    by_kernel: dict[str, np.ndarray] = field(default_factory=dict)
    """Further figures for the report, each with a value for each kernel."""


def shares(values: np.ndarray) -> np.ndarray:
    """The positive parts of `values`, scaled to sum to 1; equal shares if none is positive."""
    positive = np.maximum(values, 0)
    return positive / positive.sum() if positive.any() else np.full(len(values), 1 / len(values))
