"""Draws the samples that a model keeps."""

import numpy as np
from scipy import sparse

from kernelshift.arrays import Matrix, sample_indices
from kernelshift.learners.data import TrainingData
from kernelshift.model.calibration import HeldOut
from kernelshift.model.reference import Reference
from kernelshift.tables import Encoded

REFERENCE_ROWS = 2000
REFERENCE_VALUES = 2**21
MIN_REFERENCE_ROWS = 300


def draw_reference(data: TrainingData, held_out: HeldOut, rng: np.random.Generator) -> Reference:
    size = _reference_rows(data.X)
    inputs, by_content = data.inputs, np.argsort(data.inputs.merged_into, kind="stable")
    by_content = by_content[inputs.weight[by_content] > 0]
    given = np.sort(by_content[_draw(inputs.weight[by_content], size, rng)])
    drawn = _draw(held_out.weight, REFERENCE_ROWS, rng)
    own = np.flatnonzero(data.target_positions < inputs.own_target_rows)
    chosen = own[sample_indices(len(own), size, rng)]
    chosen = chosen[np.argsort(data.target_positions[chosen])]
    # Side by side, the copies of a weighted row would look like a sensor that sticks.
    if len(np.unique(given)) < len(given) * 0.99:
        given = rng.permutation(given)
    rows, target = inputs.merged_into[given], None
    source = Encoded(data.X[rows], None if inputs.unread is None else inputs.unread[given])
    if data.X_target is not None:
        target = Encoded(data.X_target, inputs.target_unread)[chosen]
    classes = None if data.is_numeric else held_out.y[drawn]
    return Reference(source, data.y[rows], held_out.scores[drawn], target, classes)


def _draw(weight: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Rows count as often as their whole weights say, as if they had been repeated."""
    copies = weight if (weight % 1 == 0).all() and weight.max() < 2**32 else np.ones(len(weight))
    total = int(copies.sum())
    drawn = rng.choice(total, min(size, total), replace=False)
    return np.searchsorted(np.cumsum(copies), drawn, side="right")


def _reference_rows(X: Matrix) -> int:
    per_row = X.nnz / X.shape[0] if sparse.issparse(X) else X.shape[1]
    return int(np.clip(REFERENCE_VALUES / max(per_row, 1), MIN_REFERENCE_ROWS, REFERENCE_ROWS))
