"""Parquet, Arrow, and columns that are already in memory."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kernelshift.errors import InvalidInput
from kernelshift.tables.convert import equally_long
from kernelshift.tables.files.source import Block, File, Source, column_names, rows_per_block
from kernelshift.tables.options import Limits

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

    def __init__(self, file: File) -> None:
        self._file = file
        with self._opened() as stream:
            self._stored_schema = self._schema(stream)
            stored = [name for name in self._stored_schema.names if _PANDAS_INDEX not in name]
        self.names = column_names(stored, file.limits)
        self._stored: Mapping[str, str] = dict(zip(self.names, stored, strict=True))

    def _schema(self, stream: pa.NativeFile) -> pa.Schema:
        raise NotImplementedError

    def _batches(self, stream: pa.NativeFile, stored: list[str]) -> Iterator[pa.RecordBatch]:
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
        size = 0
        with self._opened() as stream:
            for batch in self._batches(stream, [self._stored[name] for name in names]):
                batch.validate(full=True)
                size += sum(map(_expanded_bytes, batch.columns))
                self._file.limits.check(rows=len(batch), bytes=size)
                if len(batch):
                    yield Block({name: self._cells(batch, self._stored[name]) for name in names})

    def _cells(self, batch: pa.RecordBatch, stored: str) -> pa.Array:
        cells, stored_type = batch[stored], self._stored_schema.field(stored).type
        return cells if cells.type == stored_type else cells.cast(stored_type)


def _expanded_bytes(cells: pa.Array) -> int:
    """A dictionary's values are about to be written out for each row."""
    if pa.types.is_dictionary(cells.type) and not pa.types.is_primitive(cells.type.value_type):
        lengths = pc.binary_length(cells.dictionary.cast(pa.large_binary()))
        return pc.sum(lengths.take(cells.indices)).as_py() or 0
    return max(cells.nbytes, len(cells))


class Parquet(_Columnar):
    format = "Parquet"

    def _schema(self, stream: pa.NativeFile) -> pa.Schema:
        file = pq.ParquetFile(stream)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        self._file.limits.check(
            rows=file.metadata.num_rows, bytes=sum(group.total_byte_size for group in groups)
        )
        return file.schema_arrow

    def _batches(self, stream: pa.NativeFile, stored: list[str]) -> Iterator[pa.RecordBatch]:
        # Repeated strings stay in their dictionary until their full size has been checked.
        metadata = pq.read_metadata(stream)
        columns = enumerate(metadata.schema)
        positions = [i for i, column in columns if column.physical_type == "BYTE_ARRAY"]
        delta_coded = {
            position
            for group in map(metadata.row_group, range(metadata.num_row_groups))
            for position in positions
            if any("DELTA" in encoding for encoding in group.column(position).encodings)
        }
        strings = [i for i in positions if i not in delta_coded]
        file = pq.ParquetFile(stream, read_dictionary=strings, buffer_size=2**16, pre_buffer=False)
        return file.iter_batches(min(rows_per_block(len(stored)), 2**16), columns=stored)


class Arrow(_Columnar):
    format = "Arrow"

    def _schema(self, stream: pa.NativeFile) -> pa.Schema:
        self._file.limits.check(bytes=_declared_bytes(stream))
        return self._reader(stream).schema

    def _batches(self, stream: pa.NativeFile, stored: list[str]) -> Iterator[pa.RecordBatch]:
        return (batch.select(stored) for batch in self._reader(stream))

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
