"""Rows as features, the cells that those do not stand for, and the parts that columns add."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from kernelshift.arrays import Array, stack_rows


@dataclass(slots=True)
class Encoded:
    """A gap looks like the median in `X`, and an unseen level like zeros. `unread` tells."""

    X: Array
    unread: Array | None = None
    """0, GAP or UNSEEN for each row and each column in use; None if every cell was read."""

    def __len__(self) -> int:
        return self.X.shape[0]

    def __getitem__(self, rows: Any) -> "Encoded":
        return Encoded(self.X[rows], None if self.unread is None else self.unread[rows])

    @classmethod
    def stacked(cls, parts: Sequence["Encoded"]) -> "Encoded":
        if len(parts) == 1:
            return parts[0]
        X = stack_rows([part.X for part in parts])
        some = next((part.unread for part in parts if part.unread is not None), None)
        if some is None:
            return cls(X)
        return cls(X, np.concatenate([part.cells(some.shape[1]) for part in parts]))

    def cells(self, columns: int) -> np.ndarray:
        """`unread`, also where it is all zeros."""
        return np.zeros((len(self), columns), np.uint8) if self.unread is None else self.unread


class Entries(NamedTuple):
    """Nonzero values, in order of row. A scipy matrix costs more to make than a row to encode."""

    rows: np.ndarray
    features: np.ndarray
    values: np.ndarray

    def take(self, rows: np.ndarray) -> "Entries":
        shape = (rows.max(initial=0) + 1, self.features.max(initial=0) + 1)
        taken = sparse.csr_array((self.values, (self.rows, self.features)), shape)[rows].tocoo()
        return Entries(taken.row.astype(np.int64), taken.col, taken.data)


Part: TypeAlias = np.ndarray | Entries
"""An array has the shape (n_features, n_rows)."""

GAP, UNSEEN = 1, 2
"""Why a cell was not read: it has no value, or is a level or a text that training never had."""

Coded: TypeAlias = tuple[Part, np.ndarray | None]
"""A column's features and, unless every cell was read, 0, GAP or UNSEEN for each row."""


def dense_matrix(parts: Sequence[Part], spans: Sequence[slice], n_rows: int) -> np.ndarray:
    transposed = np.zeros((spans[-1].stop, n_rows))
    for part, span in zip(parts, spans, strict=True):
        if isinstance(part, Entries):
            transposed[span][part.features, part.rows] = part.values
        else:
            transposed[span] = part
    return np.ascontiguousarray(transposed.T)


def sparse_matrix(parts: Sequence[Part], spans: Sequence[slice], n_rows: int) -> sparse.csr_array:
    entries, arrays = [], []
    features_of_arrays: list[int] = []
    for part, span in zip(parts, spans, strict=True):
        if isinstance(part, Entries):
            entries.append((part.rows, part.features + span.start, part.values))
        else:
            arrays.append(part)
            features_of_arrays += range(span.start, span.stop)
    if arrays:
        block = np.concatenate(arrays).T
        rows, columns = block.nonzero()
        entries.append((rows, np.array(features_of_arrays)[columns], block[rows, columns]))

    rows, features, values = map(np.concatenate, zip(*entries, strict=True))
    width = spans[-1].stop
    order = (rows * width + features).argsort(kind="stable")  # Merges the sorted runs.
    starts = rows[order].searchsorted(np.arange(n_rows + 1))
    index = np.int32 if len(order) < 2**31 else np.int64
    compressed = (values[order], features[order].astype(index), starts.astype(index))
    return sparse.csr_array(compressed, shape=(n_rows, width))
