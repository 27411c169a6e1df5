"""Tables from what a Python program holds: data frames, records and matrices."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from kernelshift.errors import BadRow, InvalidInput
from kernelshift.tables.cells import LARGEST_NUMBER, fold
from kernelshift.tables.columns import Column
from kernelshift.tables.convert import as_cells, convert
from kernelshift.tables.files.columnar import InMemory
from kernelshift.tables.labels import ClassFinder
from kernelshift.tables.options import ReadOptions
from kernelshift.tables.reading import typed_tables
from kernelshift.tables.table import Table
from kernelshift.tables.wide import WIDE, arrow_columns, by_row, in_range

_COPIED_ROWS = 5000  # A longer column takes more time to copy than pandas takes to hand it out.


def is_frame(data: Any) -> bool:
    """Whether the data names its columns."""
    if isinstance(data, list):
        return bool(data) and isinstance(data[0], Mapping)
    return isinstance(data, Mapping) or hasattr(data, "columns")


@lru_cache(maxsize=8)
def numbered_columns(count: int) -> tuple[Column, ...]:
    return tuple(Column(f"x{i}", "number") for i in range(count))


def as_table(
    data: Any,
    label: str | None = None,
    *,
    labels: Any = None,
    columns: Sequence[Column] | None = None,
    options: ReadOptions | None = None,
) -> Table:
    """A table of a data frame, a dict of columns, a list of rows, or a dense or sparse matrix.

    `label` names the label column; `labels` gives the labels separately. With `columns`, values
    are read by that schema, and rows without names follow its order.
    """
    if isinstance(data, Table):
        table = data
    elif sparse.issparse(data) or (columns and columns[0].width and not is_frame(data)):
        table = Table.of_matrix(checked_sparse(data))
    elif columns is None and isinstance(data, np.ndarray) and data.dtype.kind in "biuf":
        table = _numeric_table(data)
    else:
        options = replace(options or ReadOptions(), label=label)
        table = next(typed_tables(InMemory(named_columns(data, columns)), options, columns))
    return table if labels is None else with_labels(table, table.label or label or "label", labels)


def with_labels(table: Table, name: str, labels: Any, *, typed: bool = True) -> Table:
    if len(labels) != len(table):
        raise InvalidInput(f"There are {len(labels)} labels for {len(table)} rows.")
    finder = ClassFinder(name, typed=typed)
    cells = finder.add(as_cells(name, labels))
    return Table(table.columns, table.data, table.matrix, name, cells, *finder.classes())


def checked_sparse(data: Any) -> sparse.csr_array:
    try:
        matrix = sparse.csr_array(data if sparse.issparse(data) else np.array(data, np.float64))
    except (TypeError, ValueError):
        raise InvalidInput("Each row must be a list of numbers of the same length.") from None
    if matrix.ndim != 2 or not (np.abs(matrix.data, dtype=np.float64) <= LARGEST_NUMBER).all():
        raise InvalidInput("The data must be a 2-D matrix without NaN or infinity.")
    return matrix.astype(np.float64, copy=False)


def named_columns(data: Any, columns: Sequence[Column] | None = None) -> list[tuple[Any, Any]]:
    """Each column's name and values."""
    if hasattr(data, "iloc") and len(data.columns) >= WIDE and len(data) <= _COPIED_ROWS:
        return _wide_frame_columns(data)
    # pandas' own export to Arrow would refuse columns of mixed types.
    if isinstance(data, Mapping) or hasattr(data, "iloc"):
        return list(data.items())
    if hasattr(data, "__arrow_c_stream__"):
        data = pa.table(data)
        return list(zip(data.column_names, data.columns, strict=True))
    if len(data) == 0:
        raise InvalidInput("The data has no rows.")
    if is_frame(data):
        return _record_columns(data)

    names = [column.name for column in columns] if columns else None
    for position, row in enumerate(data):
        if not isinstance(row, list | tuple | np.ndarray):
            raise BadRow(position, "is not a list of values, as each row must be.")
        if names is None:
            names = [column.name for column in numbered_columns(len(row))]
        if len(row) != len(names):
            raise BadRow(position, f"has {len(row)} values, not {len(names)}.")
    by_column = data.T if isinstance(data, np.ndarray) else zip(*data, strict=True)
    return list(zip(names or (), by_column, strict=True))


def plain_matrix(data: Any, names: list[str]) -> np.ndarray | None:
    """These columns as float64 in one step, if the frame has them by these names as numbers."""
    if isinstance(data, pa.Table):
        with suppress(KeyError):
            data = data.select(names)
            if len(data) and all(map(pa.float64().equals, data.schema.types)):
                return by_row(data)
    elif hasattr(data, "iloc") and data.columns.is_unique:
        with suppress(KeyError):
            data = data[names]
            if all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in set(data.dtypes)):
                return np.array(data, np.float64, order="C")
    return None


def _wide_frame_columns(frame: Any) -> list[tuple[Any, Any]]:
    """pandas is slow to hand out a column, so those of floats are taken at once."""
    is_float = [isinstance(kind, np.dtype) and kind == np.float64 for kind in frame.dtypes]
    floats = iter(np.ascontiguousarray(frame.loc[:, is_float].to_numpy().T))
    others = (values for _, values in frame.loc[:, np.logical_not(is_float)].items())
    values = [next(floats if flag else others) for flag in is_float]
    return list(zip(frame.columns, values, strict=True))


def _record_columns(records: Sequence[Any]) -> list[tuple[Any, Any]]:
    columns: dict[Any, tuple[Any, list[Any]]] = {}
    folded: dict[Any, str] = {}
    for position, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise BadRow(position, "is not an object, as the first row is.")
        for name, value in record.items():
            if name not in folded:
                folded[name] = fold(str(name))
                columns.setdefault(folded[name], (name, [None] * len(records)))
            columns[folded[name]][1][position] = value
    return list(columns.values())


def _numeric_table(matrix: np.ndarray) -> Table:
    if matrix.ndim != 2 or matrix.size == 0:
        raise InvalidInput(f"The data must be a 2-D matrix with rows, not of shape {matrix.shape}.")
    columns = numbered_columns(matrix.shape[1])
    cells = arrow_columns(matrix)
    if not in_range(matrix):
        cells = list(map(convert, cells, columns))  # This names the cell.
    return Table(columns, pa.table(cells, [column.name for column in columns]))
