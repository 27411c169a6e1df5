"""The MMD between every two of several samples, to choose sources by."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelshift import progress
from kernelshift.arrays import Matrix, sample_rows, stack_rows
from kernelshift.errors import InvalidInput
from kernelshift.kernels import RBF, median_distance
from kernelshift.shift.columns import Columns, equally_weighted, ranked
from kernelshift.shift.samples import encode_together, require_rows
from kernelshift.tables import Encoder

MAX_ROWS = 2000
"""Each sample is cut to this many rows."""


def mmd_matrix(
    samples: Sequence[Any],
    *,
    ignore: Sequence[str] = (),
    random_state: int | np.random.Generator | None = 0,
) -> np.ndarray:
    """The unbiased MMD^2 between every two samples, with zeros on the diagonal.

    All pairs share one unit-free RBF kernel, so the entries can be compared with each other.
    """
    if len(samples) < 2:
        raise InvalidInput(f"A comparison needs at least 2 samples, not {len(samples)}.")
    encoder, encoded = encode_together(samples, ignore, once=True)
    return encoded_mmd_matrix(encoder, [rows.X for rows in encoded], random_state)


def encoded_mmd_matrix(encoder: Encoder, samples: list[Matrix], random_state: Any) -> np.ndarray:
    require_rows(samples)
    rng = np.random.default_rng(random_state)
    samples = [sample_rows(sample, MAX_ROWS, rng) for sample in samples]
    sizes = np.array([sample.shape[0] for sample in samples])
    rows = equally_weighted(*ranked(stack_rows(samples), Columns.of(encoder)))
    progress.report("comparing rows", 0.2)

    basis = RBF(0.5 / median_distance(rows, rng) ** 2).basis(rows, np.float32)
    membership = np.repeat(np.eye(len(sizes)), sizes, axis=0)
    sums = membership.T @ basis.square_product(basis.rows, membership)
    means = ((sums + sums.T) / 2 - np.diag(sizes)) / (np.outer(sizes, sizes) - np.diag(sizes))
    return means.diagonal()[:, None] + means.diagonal() - 2 * means
