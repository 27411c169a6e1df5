"""Array types, and how the parts of a model that hold them are written and read.

A part is a frozen pydantic dataclass. When dumped with a dict as pydantic's context, its arrays
go into that dict and leave their keys in the JSON; validation with the same dict reverses this.
"""

from typing import Annotated, Any, TypeAlias, TypeVar

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo
from scipy import sparse

Matrix: TypeAlias = Any
"""Rows of features: a 2-D `numpy.ndarray` or a `scipy.sparse.csr_array`."""

_CSR_PARTS = ("data", "indices", "indptr")


def _stash(value: Matrix, info: SerializationInfo) -> str | dict[str, Any]:
    if sparse.issparse(value):
        parts = {name: _stash(getattr(value, name), info) for name in _CSR_PARTS}
        return parts | {"shape": [int(size) for size in value.shape]}
    arrays: Any = info.context
    key = str(len(arrays))
    arrays[key] = value
    return key


def _fetch(value: Any, info: ValidationInfo) -> Matrix:
    if isinstance(value, np.ndarray) or sparse.issparse(value):
        return value
    if isinstance(value, dict) and value.keys() == {*_CSR_PARTS, "shape"}:
        parts = tuple(_fetch(value[name], info) for name in _CSR_PARTS)
        matrix = sparse.csr_array(parts, shape=tuple(value["shape"]))
        # Compiled code trusts these indices.
        matrix.check_format(full_check=True)
        return matrix
    arrays = info.context or {}
    if not isinstance(value, str) or value not in arrays:
        raise ValueError("expected an array")
    return arrays[value]


Array = Annotated[Matrix, PlainValidator(_fetch), PlainSerializer(_stash)]
"""A field that holds a numeric array, dense or CSR."""

Entry = TypeVar("Entry")
Many = Annotated[tuple[Entry, ...], Field(fail_fast=True)]
"""A field of any number of values. Reading a file stops at the first that is wrong."""


def dense(X: Matrix) -> np.ndarray:
    return X if isinstance(X, np.ndarray) else X.toarray()


def length(rows: Any) -> int:
    """The number of rows in a matrix, table, frame or list. A sparse matrix has no `len`."""
    return rows.shape[0] if hasattr(rows, "shape") else len(rows)


def is_empty(X: Matrix) -> np.ndarray:
    """Which rows are all zeros."""
    return np.logical_not(X.any(axis=1) if isinstance(X, np.ndarray) else X.count_nonzero(axis=1))


def stack_rows(parts: list[Matrix]) -> Matrix:
    """One matrix of all rows; sparse if any part is."""
    if any(sparse.issparse(part) for part in parts):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.concatenate(parts)


def sample_indices(count: int, at_most: int, rng: np.random.Generator) -> np.ndarray:
    """Sorted positions of a random sample without replacement; all, if there are few enough."""
    if count <= at_most:
        return np.arange(count)
    return np.sort(rng.choice(count, at_most, replace=False))


def sample_rows(X: Matrix, at_most: int, rng: np.random.Generator) -> Matrix:
    return X if X.shape[0] <= at_most else X[sample_indices(X.shape[0], at_most, rng)]


def mean_squared_distance(X: Matrix) -> float:
    """The mean over all pairs of rows."""
    if isinstance(X, np.ndarray):
        return float(2 * X.var(axis=0).sum())
    return float(2 * max((X * X).sum() / X.shape[0] - np.square(X.mean(axis=0)).sum(), 0))


def count_distinct(values: np.ndarray) -> int:
    """On many different integers, sorting takes a fraction of the time of `np.unique`'s hashing."""
    return int(np.count_nonzero(np.diff(np.sort(values)))) + bool(len(values))
