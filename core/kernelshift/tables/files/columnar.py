"""Parquet, Arrow, and columns that are already in memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kernelshift.errors import InvalidInput
from kernelshift.tables.convert import Cells, equally_long
from kernelshift.tables.files.source import Block, File, Source, column_names, rows_per_block
from kernelshift.tables.options import Limits

_GATHERED_BYTES, _GATHERED_BATCHES = 2**20, 1000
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
        stored, size = [self._stored[name] for name in names], 0
        with self._opened() as stream:
            for gathered in _gathered(self._batches(stream, stored, rows), rows):
                table = gathered.select(stored)
                table.validate(full=True)
                columns = table.columns
                size += sum(map(_expanded_bytes, columns))
                self._file.limits.check(rows=len(table), bytes=size)
                yield Block(dict(zip(names, map(self._as_stored, stored, columns), strict=True)))

    def _as_stored(self, stored: str, cells: Cells) -> Cells:
        return cells if cells.type == self._types[stored] else cells.cast(self._types[stored])


def _gathered(batches: Iterator[pa.RecordBatch], rows: int) -> Iterator[pa.Table]:
    """A writer that streams may make a batch of each row, and blocks cost time for each column."""
    some, count, size = [], 0, 0
    for batch in filter(len, batches):
        some.append(batch)
        count, size = count + len(batch), size + batch.get_total_buffer_size()
        if 2 * count >= rows or size >= _GATHERED_BYTES or len(some) == _GATHERED_BATCHES:
            yield pa.Table.from_batches(some)
            some, count, size = [], 0, 0
    if some:
        yield pa.Table.from_batches(some)


def _expanded_bytes(cells: Cells) -> int:
    """A dictionary's values are about to be written out for each row."""
    if pa.types.is_dictionary(cells.type) and not pa.types.is_primitive(cells.type.value_type):
        lengths = (
            pc.binary_length(part.dictionary.cast(pa.large_binary())).take(part.indices)
            for part in cells.chunks
        )
        return sum(pc.sum(each).as_py() or 0 for each in lengths)
    return max(cells.nbytes, len(cells))


class Parquet(_Columnar):
    format = "Parquet"

    def _read_schema(self, stream: pa.NativeFile) -> pa.Schema:
        file = pq.ParquetFile(stream)
        self._metadata = metadata = file.metadata
        self._row_count = metadata.num_rows
        groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
        size = sum(group.total_byte_size for group in groups)
        self._file.limits.check(rows=metadata.num_rows, bytes=size)
        # Repeated strings stay in their dictionary until their full size has been checked. Arrow
        # cannot read delta-coded ones that way, and each may be as long as its column's chunk.
        self._as_dictionaries, longest_row = [], 0
        for position, column in enumerate(metadata.schema):
            if column.physical_type == "BYTE_ARRAY":
                chunks = [group.column(position) for group in groups]
                if any("DELTA" in encoding for chunk in chunks for encoding in chunk.encodings):
                    longest_row += max(chunk.total_uncompressed_size for chunk in chunks)
                else:
                    self._as_dictionaries.append(position)
        self._most_rows = min(2**16, self._file.limits.bytes // max(longest_row, 1) + 1)
        return file.schema_arrow

    def _batches(
        self, stream: pa.NativeFile, stored: list[str], rows: int
    ) -> Iterator[pa.RecordBatch]:
        file = pq.ParquetFile(
            stream,
            metadata=self._metadata,
            read_dictionary=self._as_dictionaries,
            buffer_size=2**16,
            pre_buffer=False,
        )
        return file.iter_batches(min(rows, self._most_rows), columns=stored)


class Arrow(_Columnar):
    format = "Arrow"

    def _read_schema(self, stream: pa.NativeFile) -> pa.Schema:
        self._file.limits.check(bytes=_declared_bytes(stream))
        return self._reader(stream).schema

    def _batches(
        self, stream: pa.NativeFile, stored: list[str], rows: int
    ) -> Iterator[pa.RecordBatch]:
        return iter(self._reader(stream))

    def _reader(self, stream: pa.NativeFile) -> pa.RecordBatchReader:
        # Arrow's file format is its stream format between a signature and a footer.
        stream.seek(8 if stream.read(6) == b"ARROW1" else 0)
        return pa.ipc.open_stream(stream)


def _declared_bytes(stream: pa.NativeFile) -> int:
    """What an Arrow file's compressed buffers unpack to. Each is its size, then a frame."""
    total, previous = 0, b""
    while piece := stream.read(2**22):
        words = np.frombuffer(previous + piece, "<u8", (len(previous) + len(piece)) // 8)
        sizes = words[:-1][np.isin(words[1:] & 0xFFFFFFFF, _FRAME_SIGNATURES)]
        total += int(sizes[sizes < 2**44].sum())  # Anything larger is data, or fails at once.
        previous = piece[-8:]
    stream.seek(0)
    return total
