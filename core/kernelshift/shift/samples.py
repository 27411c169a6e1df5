"""Samples as users give them, turned into matrices with the same outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from kernelshift.arrays import Matrix
from kernelshift.errors import InvalidInput
from kernelshift.shift.columns import Columns
from kernelshift.tables import Column, Encoded, Encoder, Table, as_table, feature_columns, is_frame
from kernelshift.tables.cells import LARGEST_NUMBER
from kernelshift.tables.codings import LeftOut
from kernelshift.tables.codings.number import Number
from kernelshift.tables.frames import checked_sparse, plain_matrix


@dataclass(frozen=True)
class Samples:
    """Two samples that `encoder` has transformed."""

    X: Matrix
    Y: Matrix
    encoder: Encoder

    def __post_init__(self) -> None:
        require_rows([self.X, self.Y])

    @classmethod
    def of(cls, X: Any, Y: Any, ignore: Sequence[str] = ()) -> Self:
        encoder, (first, second) = encode_together([X, Y], ignore, once=True)
        return cls(first.X, second.X, encoder)

    @cached_property
    def columns(self) -> Columns:
        return Columns.of(self.encoder)


def require_rows(samples: Sequence[Matrix]) -> None:
    sizes = [sample.shape[0] for sample in samples]
    if min(sizes) < 2:
        raise InvalidInput(f"Each sample needs at least 2 rows, but their sizes are {sizes}.")


def encode_together(
    samples: Sequence[Any], ignore: Sequence[str] = (), *, once: bool = False
) -> tuple[Encoder, list[Encoded]]:
    """Encode arrays, frames or tables alike, treating no sample differently from another.

    `once` says that the encoder will see no other rows, so it need not be ready for their gaps.
    """
    matrices = [_complete_numbers(sample) for sample in samples]
    if not ignore and all(matrix is not None for matrix in matrices):
        widths = [matrix.shape[1] for matrix in matrices]
        if len(set(widths)) > 1:
            raise InvalidInput(f"The samples must have the same columns, but they have {widths}.")
        return Encoder.numeric(widths[0]), list(map(Encoded, matrices))

    tables = _as_tables([s if m is None else m for s, m in zip(samples, matrices, strict=True)])
    sources, target = (tables[:-1], tables[-1]) if len(tables) > 1 else (tables, None)
    columns = feature_columns(
        [table.columns for table in sources],
        None if target is None else target.columns,
        [table.label for table in tables],
        ignore,
    )
    used = tuple(column for column in columns if column.kind != "id")
    if once and (matrices := _complete_columns(tables, used)):
        return Encoder(used, (Number(),) * len(used)), list(map(Encoded, matrices))
    encoder = Encoder.fit(sources, target, columns=columns, for_model=False)
    return encoder, [encoder.encode(table) for table in tables]


def without_columns(
    encoder: Encoder, samples: list[Matrix], ignore: Sequence[str]
) -> tuple[Encoder, list[Matrix]]:
    """Leave columns out of samples that are already encoded."""
    if not ignore:
        return encoder, samples
    kept = {column.name for column in feature_columns([encoder.columns], None, ignore=ignore)}
    spans = [span for name, span in encoder.spans.items() if name in kept]
    if not spans:
        raise InvalidInput("`ignore` leaves none of the columns that the model uses.")
    codings = tuple(
        coding if column.name in kept else LeftOut("it is ignored")
        for column, coding in zip(encoder.columns, encoder.codings, strict=True)
    )
    outputs = np.r_[tuple(spans)]
    return replace(encoder, codings=codings), [X[:, outputs] for X in samples]


def _complete_numbers(sample: Any) -> Matrix:
    """The sample as a matrix, without a copy if it is one; None if it needs an encoder."""
    if sparse.issparse(sample):
        matrix = checked_sparse(sample).copy()
        matrix.sum_duplicates()
        return matrix
    if is_frame(sample):
        return None
    try:
        values = np.asarray(sample)
    except ValueError:  # Ragged rows, which the table reader describes.
        return None
    if values.ndim not in (1, 2) or not values.size:
        raise InvalidInput(f"A sample must be a matrix with rows, not of shape {values.shape}.")
    if values.dtype.kind not in "biuf" or not (
        -LARGEST_NUMBER <= float(values.min()) <= float(values.max()) <= LARGEST_NUMBER
    ):
        return None
    values = values.reshape(len(values), -1)
    return values if values.dtype == np.float32 else values.astype(np.float64, copy=False)


def _complete_columns(tables: Sequence[Table], columns: Sequence[Column]) -> list[np.ndarray]:
    """Each table's columns as a matrix, if all are numbers without gaps; otherwise nothing."""
    if any(column.kind != "number" or column.missing for column in columns):
        return []
    names, matrices = [column.name for column in columns], []
    for table in tables:
        if (X := plain_matrix(table.data, names)) is None or np.isnan(X.min()):
            return []
        matrices.append(X)
    return matrices


def _as_tables(samples: Sequence[Any]) -> list[Table]:
    """Rows without names are read by the columns of a sample that has them, if there is one."""
    tables = {
        index: as_table(sample) for index, sample in enumerate(samples) if is_frame(sample)
    } or {0: as_table(samples[0])}
    columns = next(iter(tables.values())).columns
    return [
        tables[index] if index in tables else as_table(sample, columns=columns)
        for index, sample in enumerate(samples)
    ]
