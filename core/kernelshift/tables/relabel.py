"""Give stored rows their labels: from one of their own columns, or from a second table."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kernelshift.errors import InvalidInput
from kernelshift.tables.cells import fold
from kernelshift.tables.columns import Column, listed, require_names
from kernelshift.tables.convert import Cells, distinct, to_strings
from kernelshift.tables.inference import is_named_id
from kernelshift.tables.labels import ClassFinder, align_labels, has_label, merge_classes
from kernelshift.tables.table import Table


def label_by_column(
    blocks: Iterable[Table], label: str, most_classes: int | None = None
) -> Iterator[Table]:
    """The rows with a column of theirs as the label. A former label is dropped."""
    finder = ClassFinder(label, typed=False, most=most_classes)
    for table in blocks:
        cells = finder.add(table.cells(label))
        name = require_names([label], [column.name for column in table.columns], "The data")[label]
        columns = tuple(column for column in table.columns if column.name != name)
        if table.data is None or not columns:
            raise InvalidInput("The data has no column besides its label.")
        yield Table(columns, table.data.drop_columns(name), None, name, cells, *finder.classes())


def join_column(columns: Iterable[Column], on: str | None) -> str:
    """The column that identifies rows: `on`, the only identifier, or the only one called an id."""
    kinds = {column.name: column.kind for column in columns}
    if on is not None:
        return require_names([on], kinds, "The data set")[on]
    identifiers = [name for name, kind in kinds.items() if kind == "id"]
    if len(named := list(filter(is_named_id, identifiers))) == 1:
        return named[0]
    if len(identifiers) != 1:
        raise InvalidInput(
            f"The data set has {len(identifiers)} identifier columns. Name the column to join "
            f"by with `on`: one of {listed(identifiers or kinds)}."
        )
    return identifiers[0]


class LabelJoin:
    """Labels by identifier. A row keeps the label that it has unless `labels` gives one."""

    def __init__(self, labels: Table, on: str) -> None:
        ids = as_identifiers(labels.cells(on))
        usable = ids.is_valid().to_numpy(zero_copy_only=False) & has_label(labels.labels)
        if not usable.any():
            raise InvalidInput(f"No row of the file has both {on!r} and a label.")
        self._on, self._labels, self._ids = on, labels.take(usable), ids.filter(usable)
        self._first = pc.index_in(self._ids, self._ids).to_numpy()
        clashes = self._labels.labels != self._labels.labels[self._first]
        if clashes.any():
            names = pc.unique(self._ids.filter(clashes)).to_pylist()
            raise InvalidInput(f"These values of {on!r} have differing labels: {listed(names)}.")
        self._used = np.zeros(len(self._ids), bool)
        self.matched = 0
        """How many rows got a label."""

    @property
    def unmatched(self) -> int:
        """How many of the labels' identifiers no row had."""
        return len(np.unique(self._first)) - int(self._used.sum())

    def apply(self, blocks: Iterable[Table]) -> Iterator[Table]:
        labels, seen = self._labels, set()
        assert labels.label is not None
        assert labels.label_cells is not None
        for table in blocks:
            positions = pc.index_in(as_identifiers(table.cells(self._on)), self._ids)
            self._used[positions.drop_null().to_numpy()] = True
            self.matched += len(positions) - positions.null_count
            cells = labels.label_cells.take(positions)
            if table.label_cells is not None:
                cells = pc.coalesce(cells, table.label_cells)
            is_numeric = table.is_numeric or labels.is_numeric
            classes = () if is_numeric else merge_classes([table.classes, labels.classes])
            seen |= set(align_labels(distinct(cells)[0], classes) if classes else ())
            yield replace(
                _without_column(table, labels.label),
                label=table.label or labels.label,
                label_cells=cells,
                classes=tuple(label for label in classes if label in seen),
                notes=labels.notes,
                is_numeric=is_numeric,
                decimal=labels.decimal or table.decimal,
            )
        if self.matched == 0:
            raise InvalidInput(
                f"No value of {self._on!r} in the file, such as {self._ids[0].as_py()!r}, "
                "is in the data set."
            )


def as_identifiers(cells: Cells) -> Cells:
    ids = pc.utf8_normalize(to_strings(cells, ()), "NFKC")
    # A tool that read whole numbers as floats writes 17 as 17.0, and `write_csv` writes -x as '-x.
    ids = pc.replace_substring_regex(ids, r"^(\d+)\.0$|^'([=+@-])", r"\1\2")
    return ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids


def _without_column(table: Table, name: str) -> Table:
    """The upload may have had the label's column, still empty."""
    assert table.data is not None
    columns = tuple(column for column in table.columns if fold(column.name) != fold(name))
    return replace(table, columns=columns, data=table.data.select([c.name for c in columns]))
