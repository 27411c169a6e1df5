"""Many columns of numbers as one array, since a step for each would cost more than its values."""

import numpy as np
import pyarrow as pa

from kernelshift.tables.cells import LARGEST_NUMBER

WIDE = 256
"""From so many number columns on, a table's are moved together."""


def by_row(numbers: pa.Table) -> np.ndarray:
    """Columns of float64 as an array of shape (rows, columns), with NaN for null."""
    X, start = np.empty(numbers.shape), 0
    for batch in filter(len, numbers.to_batches(max_chunksize=2000)):
        X[start : start + len(batch)] = batch.to_tensor(null_to_nan=True).to_numpy()
        start += len(batch)
    return X


def by_column(numbers: pa.Table) -> np.ndarray:
    """Like `by_row`, but of shape (columns, rows)."""
    tensors = [
        batch.to_tensor(null_to_nan=True, row_major=False).to_numpy().T
        for batch in filter(len, numbers.to_batches())
    ]
    return np.concatenate([np.empty((numbers.num_columns, 0)), *tensors], axis=1)


def arrow_columns(X: np.ndarray) -> list[pa.Array]:
    """The columns of a matrix as float64. They share one buffer."""
    values, rows = pa.array(np.asarray(X.T, np.float64, order="C").ravel()), len(X)
    return [values.slice(column * rows, rows) for column in range(X.shape[1])]


def in_range(X: np.ndarray) -> bool:
    """Whether no value is infinite or too large. NaN may be among them."""
    low, high = np.fmin.reduce(X, None, initial=0), np.fmax.reduce(X, None, initial=0)
    return -LARGEST_NUMBER <= float(low) <= float(high) <= LARGEST_NUMBER
