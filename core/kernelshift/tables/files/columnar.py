"""Parquet, Arrow, and columns that are already in memory."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from kernelshift.errors import InvalidInput
from kernelshift.tables.convert import as_cells
from kernelshift.tables.files.source import Block, File, Source, column_names, rows_per_block
from kernelshift.tables.options import Limits

_PANDAS_INDEX = "__index_level_"


class InMemory(Source):
    def __init__(self, columns: Sequence[tuple[Any, Any]]) -> None:
        self.names = column_names([name for name, _ in columns], Limits())
        self._values = {name: values for name, (_, values) in zip(self.names, columns, strict=True)}

    def blocks(
        self, names: Sequence[str], numbers: Sequence[str] = (), decimal: str = "."
    ) -> Iterator[Block]:
        for name in names:
            self._values[name] = as_cells(name, self._values[name])
        lengths = {len(self._values[name]) for name in names}
        if len(lengths) > 1:
            raise InvalidInput(f"The columns differ in length: {sorted(lengths)}.")
        if any(lengths):
            yield Block({name: self._values[name] for name in names})


class _Columnar(Source):
    format: str

    def __init__(self, file: File) -> None:
        self._file = file
        with self._opened() as stream:
            stored = [name for name in self._schema(stream).names if _PANDAS_INDEX not in name]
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
                    yield Block({name: batch[self._stored[name]] for name in names})


def _expanded_bytes(cells: pa.Array) -> int:
    """A dictionary's values are about to be written out for each row."""
    if pa.types.is_dictionary(cells.type) and len(cells.dictionary):
        return len(cells) * cells.dictionary.nbytes // len(cells.dictionary)
    return cells.nbytes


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
        file = pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False)
        return file.iter_batches(min(rows_per_block(len(stored)), 2**16), columns=stored)


class Arrow(_Columnar):
    format = "Arrow"

    def _schema(self, stream: pa.NativeFile) -> pa.Schema:
        return self._reader(stream).schema

    def _batches(self, stream: pa.NativeFile, stored: list[str]) -> Iterator[pa.RecordBatch]:
        return (batch.select(stored) for batch in self._reader(stream))

    def _reader(self, stream: pa.NativeFile) -> pa.RecordBatchReader:
        # Arrow's file format is its stream format between a signature and a footer.
        stream.seek(8 if stream.read(6) == b"ARROW1" else 0)
        return pa.ipc.open_stream(stream)
