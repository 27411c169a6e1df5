"""Rows laid out for fast inner products.

Dense rows are all `head`. Of sparse rows, the well-filled columns form a dense head, and the rest
stay sparse in `tail`: in text, a few common words make most of the multiplications, and a dense
product does those hundreds of times faster.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from kernelshift.arrays import Matrix, dense
from kernelshift.kernels.loops import Loops

HEAD_MIN_DENSITY = 0.06


class Rows:
    def __init__(self, head: np.ndarray, tail: sparse.csr_array | None = None) -> None:
        self.head = head
        self.tail = tail

    def __len__(self) -> int:
        return len(self.head)

    def __getitem__(self, index: Any) -> "Rows":
        head = self.head[index] if isinstance(index, slice) else self.head.take(index, axis=0)
        return Rows(head, None if self.tail is None else self.tail[index])

    @cached_property
    def transposed_tail(self) -> sparse.csr_array:
        assert self.tail is not None
        return self.tail.T.tocsr()

    def inner(self, other: "Rows", loops: Loops) -> np.ndarray:
        """All inner products between these rows and the others."""
        out = self.head @ other.head.T
        if self.tail is not None:
            loops.add_product(out, self.tail, other.transposed_tail)
        return out


class Layout:
    """Which columns of Z go to the head, and which to the tail."""

    def __init__(self, Z: Matrix) -> None:
        self.is_sparse = sparse.issparse(Z)
        self.head_width = Z.shape[1]
        if self.is_sparse:
            filled = np.bincount(Z.indices, minlength=Z.shape[1])
            in_head = filled > HEAD_MIN_DENSITY * Z.shape[0]
            used = np.append(np.flatnonzero(in_head), np.flatnonzero((filled > 0) & ~in_head))
            self.head_width = int(np.count_nonzero(in_head))
            # Columns that Z never uses share the last place, where they meet only zeros.
            self.tail_width = len(used) - self.head_width + 1
            self.place = np.full(Z.shape[1], len(used), np.int32)
            self.place[used] = np.arange(len(used))

    def split(self, X: Matrix, dtype: DTypeLike) -> tuple[np.ndarray, sparse.csr_array | None]:
        """X's head, in its own precision, and its tail in `dtype`."""
        if not self.is_sparse:
            return dense(X), None
        X = X if sparse.issparse(X) else sparse.csr_array(X)
        shape = (X.shape[0], self.head_width + self.tail_width)
        moved = sparse.csr_array((X.data, self.place.take(X.indices), X.indptr), shape=shape)
        tail = moved[:, self.head_width :]
        tail.data = tail.data.astype(dtype, copy=False)
        return moved[:, : self.head_width].toarray(), tail


def squared_norms(X: Matrix) -> np.ndarray:
    if not sparse.issparse(X):
        return np.einsum("ij,ij->i", X, X)
    filled, norms = np.diff(X.indptr) > 0, np.zeros(X.shape[0])
    norms[filled] = np.add.reduceat(np.square(X.data, dtype=np.float64), X.indptr[:-1][filled])
    return norms
