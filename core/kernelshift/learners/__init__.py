"""Learners take labelled rows with weights, and give a scorer and held-out scores."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic

import numpy as np
from typing_extensions import TypeVar

from kernelshift.arrays import Matrix
from kernelshift.learners.data import TrainingData
from kernelshift.model.calibration import Calibration, HeldOut
from kernelshift.model.head import ClassHead
from kernelshift.model.scorer import Scorer
from kernelshift.model.values import ValueHead
from kernelshift.report import Report

Head = TypeVar("Head", default=ClassHead)


@dataclass(frozen=True)
class Fit(Generic[Head]):
    """What a learner hands back. The pipeline makes a `Model` of it."""

    scorer: Scorer
    head: Head
    held_out: Callable[[], HeldOut]
    """Computes the held-out scores, when needed. A closure could not be pickled with the fit."""
    report: Report = field(default_factory=Report)
    attributes: dict[str, Any] = field(default_factory=dict)
    """What a scikit-learn estimator shows of it besides, by name, such as `kernel_`."""
    solution: Any = None
    """The solver's variables, from which a similar fit can start."""

    def scores(self: "Fit[Any]", X: Matrix) -> np.ndarray:
        return self.scorer.scores(X, self.head.scores)

    def calibrated(self: "Fit", held_out: HeldOut | None = None) -> "Fit":
        """This fit with its held-out scores at hand, and a calibration unless it has one."""
        held_out = held_out or self.held_out()
        calibration = self.head.calibration or Calibration.fit(held_out, len(self.head.classes))
        head = replace(self.head, calibration=calibration)
        return replace(self, head=head, held_out=partial(HeldOut, *held_out))


ValueFit = Fit[ValueHead]

Learner = Callable[[TrainingData, Any, np.random.Generator], Fit[Any]]
"""A function of the rows, its own `Params` and a random generator. Every method is one."""
