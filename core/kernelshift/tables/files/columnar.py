"""Parquet, Arrow, and columns that are already in memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kernelshift.errors import InvalidInput
from kernelshift.parallel import slices
from kernelshift.tables.convert import Cells, equally_long, not_single_values
from kernelshift.tables.files.parquet_pages import Page, pages_by_group
from kernelshift.tables.files.source import (
    BLOCK_BYTES,
    Block,
    File,
    Source,
    column_names,
    rows_per_block,
)
from kernelshift.tables.options import LONGEST_ROW, Limits, row_too_long

_GATHERED_BYTES, _GATHERED_BATCHES = 2**20, 1000
_MOST_ROWS = 2**16
_PANDAS_INDEX = "__index_level_"
_FRAME_SIGNATURES = (0xFD2FB528, 0x184D2204)  # Zstandard and LZ4.


class InMemory(Source):
    def __init__(self, columns: Sequence[tuple[Any, Any]]) -> None:
        self.names = column_names([name for name, _ in columns], Limits())
        self._values = {name: values for name, (_, values) in zip(self.names, columns, strict=True)}

    def blocks(
        self, names: Sequence[str], numbers: Sequence[str] = (), decimal: str = "."
    ) -> Iterator[Block]:
        columns = equally_long((name, self._values[name]) for name in names)
        cells = dict(zip(names, columns, strict=True))
        self._values |= cells
        if any(map(len, columns)):
            yield Block(cells)


class _Columnar(Source):
    format: str
    _row_count: int | None = None

    def __init__(self, file: File) -> None:
        self._file = file
        self._whole: dict[str, Cells] = {}  # A sample of all rows, which need not be read again.
        with self._opened() as stream:
            schema = self._read_schema(stream)
            self._types = dict(zip(schema.names, schema.types, strict=True))
            stored = [name for name in schema.names if _PANDAS_INDEX not in name]
        self.names = column_names(stored, file.limits)
        self._stored = dict(zip(self.names, stored, strict=True))

    def _read_schema(self, stream: pa.NativeFile) -> pa.Schema:
        """The file's schema. A file that declares more than the limits allow is refused."""
        raise NotImplementedError

    def _batches(
        self, stream: pa.NativeFile, stored: list[str], rows: int
    ) -> Iterator[pa.RecordBatch]:
        raise NotImplementedError

    @contextmanager
    def _opened(self) -> Iterator[pa.NativeFile]:
        content = self._file.content
        stream = pa.BufferReader(content) if isinstance(content, bytes) else pa.OSFile(str(content))
        try:
            with stream:
                yield stream
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InvalidInput(f"The file cannot be read as {self.format}: {error}") from None

    def blocks(
        self, names: Sequence[str], numbers: Sequence[str] = (), decimal: str = "."
    ) -> Iterator[Block]:
        if self._whole.keys() >= set(names):
            return iter([Block({name: self._whole[name] for name in names})])
        return self._blocks(names, rows_per_block(len(names)))

    def first_block(self, names: Sequence[str], rows: int) -> Block | None:
        first = next(self._blocks(names, min(rows, rows_per_block(len(names)))), None)
        if first and len(first.cells[names[0]]) == self._row_count:
            self._whole = first.cells
        return first

    def _blocks(self, names: Sequence[str], rows: int) -> Iterator[Block]:
        stored, size, start = [self._stored[name] for name in names], 0, 0
        for name in names:
            # Such a cell can unpack to any size, so this does not wait for the conversion.
            if _is_nested(kind := self._types[self._stored[name]]):
                raise not_single_values(name, kind)
        with self._opened() as stream:
            for gathered in _gathered(self._batches(stream, stored, rows), rows):
                table = gathered.select(stored)
                table.validate(full=True)
                self._file.limits.check(rows=len(table))
                for span in slices(len(table), _MOST_ROWS):
                    part = table[span]
                    text, fixed = _decoded_bytes(part)
                    size += int(text.sum()) + fixed
                    self._file.limits.check(bytes=size)
                    if text.max() > LONGEST_ROW:
                        raise row_too_long(f"Row {start + text.argmax() + 1}")
                    start += len(part)
                    ends = np.flatnonzero(np.diff(text.cumsum() // BLOCK_BYTES)) + 1
                    for first, end in pairwise([0, *ends, len(part)]):
                        cells = map(self._as_stored, stored, part[first:end].columns)
                        yield Block(dict(zip(names, cells, strict=True)))

    def _as_stored(self, stored: str, cells: Cells) -> Cells:
        return cells if cells.type == self._types[stored] else cells.cast(self._types[stored])


def _gathered(batches: Iterator[pa.RecordBatch], rows: int) -> Iterator[pa.Table]:
    """A writer that streams may make a batch of each row, and blocks cost time for each column."""
    some: list[pa.RecordBatch] = []
    count = size = 0
    for batch in filter(len, batches):
        if some and batch.schema != some[0].schema:  # Parquet's row groups can differ in coding.
            yield pa.Table.from_batches(some)
            some, count, size = [], 0, 0
        some.append(batch)
        count, size = count + len(batch), size + batch.get_total_buffer_size()
        if 2 * count >= rows or size >= _GATHERED_BYTES or len(some) == _GATHERED_BATCHES:
            yield pa.Table.from_batches(some)
            some, count, size = [], 0, 0
    if some:
        yield pa.Table.from_batches(some)


def _is_nested(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return _is_nested(kind.value_type)
    return _is_nested(kind.storage_type) if hasattr(kind, "storage_type") else kind.num_fields > 0


def _decoded_bytes(table: pa.Table) -> tuple[np.ndarray, int]:
    """The text in each row, once written out in full, and the size of all other cells."""
    text, fixed = np.zeros(len(table), np.int64), 0
    for cells in table.columns:
        if pa.types.is_primitive(cells.type) or pa.types.is_null(cells.type):
            fixed += max(cells.nbytes, len(cells))
        else:
            text += np.concatenate([_lengths(part) for part in cells.chunks])
    return text, fixed


def _lengths(cells: pa.Array) -> np.ndarray:
    """Dictionaries and views let any number of cells share one value."""
    kind = cells.type
    if isinstance(cells, pa.ExtensionArray):
        return _lengths(cells.storage)
    if pa.types.is_dictionary(kind):
        lengths = pa.array(_lengths(cells.dictionary)).take(cells.indices)
    elif pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        views = np.frombuffer(cells.buffers()[1], np.int32, 4 * (cells.offset + len(cells)))
        return views[4 * cells.offset :: 4] * cells.is_valid().to_numpy(zero_copy_only=False)
    elif kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        lengths = pc.binary_length(cells)
    else:
        return np.full(len(cells), 1 if pa.types.is_null(kind) else kind.bit_width // 8)
    return lengths.fill_null(0).to_numpy()


class Parquet(_Columnar):
    format = "Parquet"

    def _read_schema(self, stream: pa.NativeFile) -> pa.Schema:
        file = pq.ParquetFile(stream)
        self._metadata = metadata = file.metadata
        self._row_count = metadata.num_rows
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        size = sum(group.total_byte_size for group in groups)
        self._file.limits.check(rows=metadata.num_rows, bytes=size)
        self._file.limits.check(columns=metadata.num_columns - 1)  # One may be a saved index.
        self._plans = [self._plan(stream, *group) for group in enumerate(pages_by_group(stream))]
        return file.schema_arrow

    def _plan(
        self, stream: pa.NativeFile, group: int, pages: list[list[Page]]
    ) -> tuple[list[int], int]:
        """Which columns of a row group stay dictionaries, and how many rows fit into a block."""
        dictionaries = []
        at_once = row_bytes = 0
        for position, (column, found) in enumerate(zip(self._metadata.schema, pages, strict=False)):
            data = [page for page in found if page.values]
            at_once += sum(page.size for page in found if page.is_dictionary)
            at_once += max((page.size for page in found if not page.is_dictionary), default=0)
            self._file.limits.check_at_once(
                at_once,
                stream.size(),
                "A page of each column",
                "Write smaller pages or row groups.",
            )
            if column.physical_type == "FIXED_LEN_BYTE_ARRAY":
                row_bytes += column.length
            elif column.physical_type != "BYTE_ARRAY" or column.max_repetition_level:
                continue
            elif all(page.holds_indices for page in data):
                dictionaries.append(position)  # Until their full size has been checked.
            else:
                row_bytes += max(self._value_bytes(stream, group, position, data))
        room = min(BLOCK_BYTES, self._file.limits.bytes)
        return dictionaries, min(_MOST_ROWS, room // max(row_bytes, 1) + 1)

    def _value_bytes(
        self, stream: pa.NativeFile, group: int, position: int, data: list[Page]
    ) -> Iterator[int]:
        """What a value may take on each page. A writer gives up a dictionary that grows large."""
        for page in data:
            yield page.size if page.shares_prefixes else page.size // page.values
        if any(page.holds_indices for page in data):
            reader = self._reader(stream, [position]).reader
            first = next(reader.iter_batches(1, [group], [position])).column(0)
            if isinstance(first, pa.DictionaryArray):
                yield int(_lengths(first.dictionary).max(initial=0))

    def _reader(self, stream: pa.NativeFile, dictionaries: list[int]) -> pq.ParquetFile:
        return pq.ParquetFile(
            stream,
            metadata=self._metadata,
            read_dictionary=dictionaries,
            buffer_size=2**16,
            pre_buffer=False,
        )

    def _batches(
        self, stream: pa.NativeFile, stored: list[str], rows: int
    ) -> Iterator[pa.RecordBatch]:
        for dictionaries, run in groupby(enumerate(self._plans), key=lambda item: item[1][0]):
            most_rows = {group: most for group, (_, most) in run}
            size, groups = min(rows, *most_rows.values()), list(most_rows)
            yield from self._reader(stream, dictionaries).iter_batches(size, groups, stored)


class Arrow(_Columnar):
    format = "Arrow"

    def _read_schema(self, stream: pa.NativeFile) -> pa.Schema:
        _skip_signature(stream)
        total = dictionaries = 0
        for message in pa.ipc.MessageReader.open_stream(stream):
            size = _declared_bytes(message.body)
            total += size
            self._file.limits.check(bytes=total)
            self._file.limits.check_at_once(
                dictionaries + size, stream.size(), "A record batch", "Write smaller batches."
            )
            dictionaries += size * (message.type == "dictionary")
        return self._reader(stream).schema

    def _batches(
        self, stream: pa.NativeFile, stored: list[str], rows: int
    ) -> Iterator[pa.RecordBatch]:
        return iter(self._reader(stream))

    def _reader(self, stream: pa.NativeFile) -> pa.RecordBatchReader:
        _skip_signature(stream)
        return pa.ipc.open_stream(stream)


def _skip_signature(stream: pa.NativeFile) -> None:
    """Arrow's file format is its stream format between a signature and a footer."""
    stream.seek(0)
    stream.seek(8 if stream.read(6) == b"ARROW1" else 0)


def _declared_bytes(body: pa.Buffer | None) -> int:
    """What a message's compressed buffers unpack to. Each is its size, then a frame."""
    words = np.frombuffer(body or b"", "<u8", len(body or b"") // 8)
    sizes = words[:-1][np.isin(words.view("<u4")[2::2], _FRAME_SIGNATURES)]
    return int(sizes[sizes < 2**44].sum())  # Anything larger is data, or fails at once.
