"""Typed rows, with their labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from kernelshift.arrays import Matrix
from kernelshift.fingerprint import fingerprints
from kernelshift.tables.cells import BadCell, as_text, number_readings
from kernelshift.tables.columns import Column, match_names, require_names
from kernelshift.tables.convert import Cells, convert, distinct, to_numbers, to_strings
from kernelshift.tables.inference import decimal_mark
from kernelshift.tables.labels import Label, align_labels, merge_classes, new_classes

BLOCK_NAME = "features"
IMPLIED_LABEL = "(first field)"
"""An svmlight line must start with a label, even where the user has none or means to hide it."""
_NONZEROS_SHOWN = 50


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns in `data`, or one block of numbers in `matrix`. The label is in neither."""

    columns: tuple[Column, ...]
    data: pa.Table | None = None
    matrix: Matrix | None = None
    label: str | None = None
    label_cells: Cells | None = None
    """The labels as they were written. A row has none if its cell is null or names no class."""
    classes: tuple[Label, ...] = ()
    notes: tuple[str, ...] = ()
    """What reading did to the labels, in sentences."""
    is_numeric: bool = False
    """Whether the labels are too many numbers to be classes. Fewer numbers may be either."""
    decimal: str | None = None
    """The labels' decimal mark, if the file shows it."""

    @classmethod
    def of_matrix(cls, matrix: Matrix, **labels: Any) -> "Table":
        column = Column(BLOCK_NAME, "number", width=max(matrix.shape[1], 1))
        return cls((column,), matrix=with_width(matrix, column.width or 1), **labels)

    def __len__(self) -> int:
        return len(self.data) if self.data is not None else self.block.shape[0]

    @property
    def block(self) -> Matrix:
        assert self.matrix is not None
        return self.matrix

    @cached_property
    def labels(self) -> np.ndarray:
        """Each row's class or value, or None, as an array of objects."""
        return self.labels_like(())

    def labels_like(self, classes: Sequence[Any]) -> np.ndarray:
        """The labels, spelled as in `classes` if they are among those.

        A few rows alone may not show that NA is a class, or that Aa is not AA. Other classes do.
        """
        if self.label_cells is None:
            return np.full(len(self), None)
        if self.is_numeric:
            values = self.label_values()
            labels = np.where(np.isnan(values), None, values)  # type: ignore[call-overload]
            return align_labels(labels, classes) if classes else labels
        spellings, positions = distinct(self.label_cells)
        labels = np.full(len(spellings), None)
        for known in (self.classes, [*classes, *new_classes(self.classes, classes)]):
            members = set(known)
            aligned = align_labels(spellings, known)
            is_member = [label in members for label in aligned]
            labels[is_member] = aligned[is_member]
        return labels[positions]

    def label_values(self) -> np.ndarray:
        """The labels as numbers, with NaN where a row has none."""
        if self.label is None or self.label_cells is None:
            return np.full(len(self), np.nan)
        decimal = self.decimal or decimal_mark(self.label_cells.drop_null()[:1000].to_pylist())
        try:
            return to_numbers(self.label_cells, Column(self.label, "number"), decimal)
        except BadCell as error:
            if number_readings(text := as_text(error.args[2])) or text == "inf":
                raise
            problem = (
                "is not a number, as the labels of a regression must be. Correct it, or name it in "
                "the file's `missing`. If the labels are classes, set `task` to classification."
            )
            raise BadCell(error.row, self.label, text, problem) from None

    def take(self, rows: Any) -> "Table":
        """The rows that positions, a mask or a slice select. `classes` stays whole."""
        if not isinstance(rows, slice):
            rows = np.arange(len(self))[rows]

        def taken(cells: Any) -> Any:
            if cells is None:
                return None
            return cells[rows] if isinstance(rows, slice) else cells.take(rows)

        matrix = None if self.matrix is None else self.matrix[rows]
        return replace(
            self, data=taken(self.data), matrix=matrix, label_cells=taken(self.label_cells)
        )

    def content_order(self) -> np.ndarray:
        """The rows' positions in an order that follows from their values, identifiers aside."""
        if self.data is None:
            return np.argsort(fingerprints(self.block))
        keys = [self.data[column.name] for column in self.columns if column.kind != "id"]
        keys += [] if self.label_cells is None else [self.label_cells]
        table = pa.table(keys, list(map(str, range(len(keys)))))
        order = pc.sort_indices(table, [(name, "ascending") for name in table.column_names])
        return order.to_numpy()

    def with_cells(self, column: Column, cells: Cells) -> "Table":
        """This table with the column of that name replaced."""
        assert self.data is not None
        columns = tuple(column if own.name == column.name else own for own in self.columns)
        data = self.data.set_column(columns.index(column), column.name, cells)
        return replace(self, columns=columns, data=data)

    def without_labels(self) -> "Table":
        return replace(self, label=None, label_cells=None, classes=(), notes=(), is_numeric=False)

    def as_target(self) -> "Table":
        """Training may use a target's labels only if the user named them."""
        return self.without_labels() if self.label == IMPLIED_LABEL else self

    def cells(self, name: str) -> Cells:
        names = [] if self.data is None else self.data.column_names
        found = require_names([name], names, "The data")
        assert self.data is not None
        return self.data[found[name]]

    def values(self, name: str) -> np.ndarray:
        """One column: floats with NaN for missing, times, or strings with None."""
        return self.cells(name).to_numpy(zero_copy_only=False)

    def identifiers(self) -> dict[str, list[str | None]]:
        names = [column.name for column in self.columns if column.kind == "id"]
        return {name: self.cells(name).to_pylist() for name in names}

    def records(self, limit: int) -> list[dict[str, Any]]:
        """The first rows as JSON values, with their labels."""
        head = self.take(slice(limit))
        shown: dict[str, list[Any]] = {}
        if head.data is None:
            shown[BLOCK_NAME] = [_nonzeros(head.block[[row]]) for row in range(len(head))]
        else:
            for column, cells in zip(head.columns, head.data.columns, strict=True):
                values = (to_strings(cells, ()) if column.kind == "date" else cells).to_pylist()
                shown[column.name] = [value if value == value else None for value in values]
        if head.label is not None:
            shown[head.label] = head.labels.tolist()
        return [dict(zip(shown, row, strict=True)) for row in zip(*shown.values(), strict=True)]


def _nonzeros(row: Matrix) -> dict[str, float]:
    positions, values = row.indices[:_NONZEROS_SHOWN], row.data[:_NONZEROS_SHOWN]
    return dict(zip(map(str, positions), values.tolist(), strict=True))


def with_width(matrix: Matrix, width: int) -> Matrix:
    """A sparse file is as wide as its last index: pad it, or drop columns never trained on."""
    if matrix.shape[1] >= width:
        return matrix if matrix.shape[1] == width else matrix[:, :width]
    parts = (matrix.data, matrix.indices, matrix.indptr)
    return sparse.csr_array(parts, shape=(matrix.shape[0], width))


def concat(tables: Sequence[Table], columns: Sequence[Column] | None = None) -> Table:
    """All rows, with `columns` (the first table's by default) matched by name."""
    if len(tables) == 1 and (columns is None or tuple(columns) == tables[0].columns):
        return tables[0]
    labels: dict[str, Any] = {}
    if labelled := [table for table in tables if table.label is not None]:
        parts = [
            pa.nulls(len(table), pa.string()) if table.label is None else table.label_cells
            for table in tables
        ]
        labels = {
            "label": labelled[0].label,
            "label_cells": _chained(parts),
            "classes": merge_classes(table.classes for table in labelled),
            "notes": tuple(dict.fromkeys(note for table in labelled for note in table.notes)),
            "is_numeric": any(table.is_numeric for table in labelled),
            "decimal": labelled[0].decimal,
        }
    columns = tuple(columns or tables[0].columns)
    if tables[0].data is None:
        width = max(columns[0].width or 1, *(table.block.shape[1] for table in tables))
        blocks = [with_width(table.block, width) for table in tables]
        return Table.of_matrix(sparse.vstack(blocks, format="csr"), **labels)
    data = pa.concat_tables(_conformed(table, columns) for table in tables)
    return Table(columns, data, **labels)


def _conformed(table: Table, columns: tuple[Column, ...]) -> pa.Table:
    if table.columns == columns:
        return table.data
    assert table.data is not None
    own = {column.name: column for column in table.columns}
    found = match_names([column.name for column in columns], own)
    data = {}
    for column in columns:
        name = found.get(column.name)
        cells = pa.nulls(len(table)) if name is None or own[name].empty else table.data[name]
        is_ready = name and own[name] == column and not column.empty
        data[column.name] = cells if is_ready else convert(cells, column)
    return pa.table(data)


def _chained(parts: Sequence[Cells]) -> Cells:
    chunks = [chunk for part in parts for chunk in getattr(part, "chunks", [part])]
    return pa.chunked_array(chunks, pa.string())
