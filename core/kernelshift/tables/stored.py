"""The stored form of a table: a Parquet file that any tool can open.

The footer's `kernelshift` entry holds the format number, columns, label, classes and notes as JSON.
Numbers are float64, dates timestamps, and all else, the label too, strings. A sparse table has
the list columns `indices` and `values`. In format 2, which only wide tables have, the number
columns are one list column behind the others: Parquet takes long over each column, however short.
"""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import TypeAdapter
from pydantic.dataclasses import dataclass
from scipy import sparse

from kernelshift.errors import InvalidInput
from kernelshift.parallel import read_ahead
from kernelshift.tables.columns import Column
from kernelshift.tables.convert import Cells
from kernelshift.tables.labels import Label
from kernelshift.tables.table import Table, concat
from kernelshift.tables.wide import WIDE, arrow_columns, by_row

PLAIN_FORMAT, PACKED_FORMAT = 1, 2
SAMPLE_TEXT_BYTES = 64 * 2**20
_FOOTER_KEY = b"kernelshift"


@dataclass(frozen=True)
class Summary:
    format: int
    rows: int
    columns: tuple[Column, ...]
    label: str | None
    classes: tuple[Label, ...]
    notes: tuple[str, ...] = ()
    is_numeric: bool = False
    decimal: str | None = None


_SUMMARY = TypeAdapter(Summary)


def write_stored(path: Path | BinaryIO, blocks: Iterable[Table]) -> Summary:
    """Write tables of the same columns, one at a time. The last one's classes stand for all."""
    writer, rows, width = None, 0, 0
    with ExitStack() as stack:
        for table in stack.enter_context(closing(read_ahead(blocks))):
            data = _to_arrow(table)
            writer = writer or stack.enter_context(_writer(path, data.schema))
            writer.write_table(data)
            rows, width = rows + len(table), max(width, table.columns[0].width or 0)
        if writer is None or rows == 0:
            raise InvalidInput("The data has no rows.")
        columns = (replace(table.columns[0], width=width),) if width else table.columns
        labels = table.label, table.classes, table.notes, table.is_numeric, table.decimal
        file_format = PACKED_FORMAT if _is_wide(columns) else PLAIN_FORMAT
        summary = Summary(file_format, rows, columns, *labels)
        writer.add_key_value_metadata({_FOOTER_KEY: _SUMMARY.dump_json(summary)})
    return summary


def _writer(path: Path | BinaryIO, schema: pa.Schema) -> pq.ParquetWriter:
    # Measurements hardly compress, and trying costs more than reading the upload.
    strings = [field.name for field in schema if field.type == pa.string()]
    return pq.ParquetWriter(
        path, schema, compression="none", use_dictionary=strings, write_statistics=False
    )


def _to_arrow(table: Table) -> pa.Table:
    data = table.data
    if data is None:
        offsets = table.block.indptr.astype(np.int64)
        indices = pa.LargeListArray.from_arrays(offsets, table.block.indices.astype(np.int32))
        values = pa.LargeListArray.from_arrays(offsets, table.block.data)
        data = pa.table({"indices": indices, "values": values})
    elif _is_wide(table.columns):
        numbers = [i for i, column in enumerate(table.columns) if column.kind == "number"]
        others = [i for i, column in enumerate(table.columns) if column.kind != "number"]
        rows = pa.FixedSizeListArray.from_arrays(by_row(data.select(numbers)).ravel(), len(numbers))
        data = _appended(data.select(others), "numbers", rows)
    return data if table.label is None else _appended(data, table.label, table.label_cells)


def _is_wide(columns: Sequence[Column]) -> bool:
    return sum(column.kind == "number" for column in columns) >= WIDE


def _appended(data: pa.Table, name: str, cells: Cells) -> pa.Table:
    """Such a column is found by position, so its name need only not clash."""
    while name in data.column_names:
        name += "_"
    return data.append_column(name, cells)


def stored_blocks(path: Path | BinaryIO) -> Iterator[Table]:
    with closing(_row_groups(path)) as groups:
        yield from starmap(_from_arrow, groups)


def _row_groups(path: Path | BinaryIO) -> Generator[tuple[pa.Table, Summary], None, None]:
    with pq.ParquetFile(path, pre_buffer=False) as file:
        summary = _SUMMARY.validate_json(file.metadata.metadata[_FOOTER_KEY])
        if summary.format > PACKED_FORMAT:
            raise InvalidInput("The data set was stored by a later release; upgrade to read it.")
        for group in range(file.num_row_groups):
            yield file.read_row_group(group), summary


def read_stored(path: Path | BinaryIO) -> Table:
    return concat(list(stored_blocks(path)))


def sample_stored(path: Path | BinaryIO, rows: np.ndarray) -> tuple[Table, np.ndarray]:
    """The rows at these sorted positions, and the positions. Of too much text, a random part."""
    lots, share = np.random.default_rng(0).random(len(rows)), 1.0
    parts: list[tuple[Table, np.ndarray]] = []
    start = text = 0
    for block, summary in _row_groups(path):
        within = np.arange(*np.searchsorted(rows, [start, start + len(block)]))
        within = within[lots[within] < share]
        taken = block if len(within) == len(block) else block.take(rows[within] - start)
        part = _from_arrow(taken, summary)
        parts.append((part, lots[within]))
        start, text = start + len(block), text + text_bytes(part)
        while text > SAMPLE_TEXT_BYTES:
            share *= 0.8
            for i, (part, own) in enumerate(parts):
                parts[i] = part.take(np.flatnonzero(own < share)), own[own < share]
            text = sum(text_bytes(part) for part, _ in parts)
    return concat([part for part, _ in parts]), rows[lots < share]


def text_bytes(table: Table) -> int:
    if table.data is None:
        return 0
    kinds = enumerate(column.kind for column in table.columns)
    texts = [table.data.column(i) for i, kind in kinds if kind not in ("number", "date")]
    return sum(cells.nbytes - 4 * len(cells) for cells in texts)  # Without their offsets.


def _from_arrow(data: pa.Table, summary: Summary) -> Table:
    label_cells, matrix = None, None
    if summary.label is not None:
        label_cells, data = data.columns[-1], data.remove_column(data.num_columns - 1)
    if width := summary.columns[0].width:
        indices, values = (cells.combine_chunks() for cells in data.columns)
        # Copies, as scipy sorts and scales in place and Arrow's memory is read-only.
        parts = (values.values, indices.values, indices.offsets.cast(pa.int32()))
        matrix = sparse.csr_array(tuple(map(np.array, parts)), shape=(len(data), width))
        data = None
    elif summary.format == PACKED_FORMAT:
        *others, packed = data.columns
        numbers, rest = iter(arrow_columns(_unpacked(packed))), iter(others)
        cells = [next(numbers if column.kind == "number" else rest) for column in summary.columns]
        data = pa.table(cells, [column.name for column in summary.columns])
    labels = (summary.label, label_cells, summary.classes, summary.notes, summary.is_numeric)
    return Table(summary.columns, data, matrix, *labels, summary.decimal)


def _unpacked(rows: Cells) -> np.ndarray:
    return pc.list_flatten(rows).to_numpy().reshape(-1, rows.type.list_size)
