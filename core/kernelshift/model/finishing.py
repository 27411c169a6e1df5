"""Turns what a method fitted into a `Model`: calibration, decision rule and reference samples."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python
from scipy import sparse

from kernelshift.arrays import Matrix, sample_indices
from kernelshift.fingerprint import fingerprints
from kernelshift.model.calibration import Calibration, HeldOut
from kernelshift.model.data import UNLABELLED, TrainingData
from kernelshift.model.familiarity import with_familiarity
from kernelshift.model.fitted import Model, Reference
from kernelshift.model.machine import Machine
from kernelshift.model.rule import check_classes, decide
from kernelshift.parallel import single_threaded_blas
from kernelshift.params import Params

REFERENCE_ROWS = 2000
REFERENCE_VALUES = 2**21
MIN_REFERENCE_ROWS = 300


@dataclass(frozen=True)
class Fit:
    """What a method hands back."""

    machine: Machine
    held_out: Callable[[], HeldOut]
    """Called at most once, and only if needed. A closure keeps its estimator from being copied."""
    report: dict[str, Any] = field(default_factory=dict)
    calibration: Calibration | None = None
    """If the method has its own; otherwise one is fitted to the held-out scores."""
    weighted: bool = False
    """Whether the method favours some classes of its own accord, beyond `class_weight`."""
    attributes: dict[str, Any] = field(default_factory=dict)
    """What a scikit-learn estimator shows of it besides, by name, such as `kernel_`."""


FitFunction = Callable[[TrainingData, Any, np.random.Generator], Fit]
"""A method. It gets an instance of its own `Params`."""


@dataclass(frozen=True)
class Finishing:
    """A fit, and the steps that take several times as long. They run when first asked for."""

    fit: Fit
    data: TrainingData
    params: Params
    method: str
    seed: int

    @classmethod
    def of(
        cls, function: FitFunction, data: TrainingData, params: Params, method: str, seed: int
    ) -> "Finishing":
        """Fit now, and finish later."""
        check_classes(params, data.classes.tolist())
        with single_threaded_blas():
            fit = function(data, params, np.random.default_rng(seed))
        if data.inputs.notes:
            fit.report["notes"] = data.inputs.notes
        return cls(fit, data, params, method, seed)

    @cached_property
    @single_threaded_blas()
    def held_out(self) -> HeldOut:
        return self.fit.held_out()

    @cached_property
    @single_threaded_blas()
    def model(self) -> Model:
        data, rng = self.data, np.random.default_rng(self.seed)
        classes = tuple(map(_storable, data.classes.tolist()))
        held_out = self.held_out
        calibration = self.fit.calibration or Calibration.fit(held_out, data.n_classes)
        weighted = self.fit.weighted or bool(np.ptp(data.class_weight) > 0)
        rule, cut = decide(self.params, classes, calibration, held_out, weighted)
        machine = self.fit.machine
        if cut:
            machine, calibration = machine.shifted(-cut), calibration.shifted(-cut)

        domains = [X for X in (data.X, data.X_target) if X is not None]
        machine, familiarity = with_familiarity(machine, domains, data.encoder.indicators, rng)
        trained_on = data.fingerprints
        if (labelled := np.flatnonzero(data.y_target != UNLABELLED)).size:
            assert data.X_target is not None
            trained_on = np.append(trained_on, fingerprints(data.X_target[labelled]))
        return Model(
            encoder=data.encoder,
            classes=classes,
            machine=machine,
            calibration=calibration,
            rule=rule,
            familiarity=familiarity,
            reference=_reference(data, held_out, cut, rng),
            training_fingerprints=np.sort(trained_on),
            method=self.method,
            params=self.params.model_dump(mode="json"),
            seed=self.seed,
            report=plain(self.fit.report),
        )


def plain(value: Any) -> Any:
    """As JSON's own types. What is not finite becomes None."""
    return to_jsonable_python(value, fallback=lambda array: array.tolist(), inf_nan_mode="null")


def _storable(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, bool | int | float | str) else str(label)


def _reference(
    data: TrainingData, held_out: HeldOut, cut: float, rng: np.random.Generator
) -> Reference:
    size = _reference_rows(data.X)
    inputs, by_content = data.inputs, np.argsort(data.inputs.merged_into, kind="stable")
    by_content = by_content[inputs.weight[by_content] > 0]
    given = np.sort(by_content[_draw(inputs.weight[by_content], size, rng)])
    scores = held_out.scores[_draw(held_out.weight, REFERENCE_ROWS, rng)] - cut
    own = np.flatnonzero(data.target_positions < (inputs.own_target_rows or np.inf))
    chosen = own[sample_indices(len(own), size, rng)]
    chosen = chosen[np.argsort(data.target_positions[chosen])]
    # Side by side, the copies of a weighted row would look like a sensor that sticks.
    if len(np.unique(given)) < len(given) * 0.99:
        given = rng.permutation(given)
    rows = inputs.merged_into[given]
    return Reference(
        data.X[rows],
        data.y[rows],
        scores,
        None if data.X_target is None else data.X_target[chosen],
        None if inputs.unread is None else inputs.unread[given],
        None if inputs.target_unread is None else inputs.target_unread[chosen],
    )


def _draw(weight: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Rows count as often as their whole weights say, as if they had been repeated."""
    copies = weight if (weight % 1 == 0).all() and weight.max() < 2**32 else np.ones(len(weight))
    total = int(copies.sum())
    drawn = rng.choice(total, min(size, total), replace=False)
    return np.searchsorted(np.cumsum(copies), drawn, side="right")


def _reference_rows(X: Matrix) -> int:
    per_row = X.nnz / X.shape[0] if sparse.issparse(X) else X.shape[1]
    return int(np.clip(REFERENCE_VALUES / max(per_row, 1), MIN_REFERENCE_ROWS, REFERENCE_ROWS))
