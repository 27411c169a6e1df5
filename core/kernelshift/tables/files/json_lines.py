"""JSON Lines: one object for each row.

Arrow reads each chunk whose keys and types are known. Any other chunk is read line by line, which
is slower but takes mixed types and knows the line of a fault.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from types import NoneType
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from kernelshift.errors import InvalidInput
from kernelshift.tables.cells import BadCell, fold
from kernelshift.tables.convert import as_cells
from kernelshift.tables.files.lines import (
    block_bytes,
    chunk_sizes,
    chunks_of,
    decode,
    line_bounds,
    positions_of,
)
from kernelshift.tables.files.source import Block, File, Source, column_names, rows_per_block

_FIRST_BYTES = 2**14  # Read line by line, to learn the keys and types.
_ARROW_TYPES = {
    frozenset([]): pa.null(),
    frozenset([bool]): pa.bool_(),
    frozenset([int]): pa.int64(),
    frozenset([float]): pa.float64(),
    frozenset([int, float]): pa.float64(),
    frozenset([str]): pa.string(),
}


class JsonLines(Source):
    def __init__(self, file: File) -> None:
        self._file = file
        self._schema: pa.Schema | None = None
        seen: dict[tuple[str, type], None] = {}
        # Any line may bring a new key.
        for chunk, line, table in self._chunks(chunk_sizes(first=_FIRST_BYTES)):
            if table is None:
                for _, record in _records(chunk, line):
                    seen |= dict.fromkeys(zip(record, map(type, record.values()), strict=True))
                types: dict[str, set[type]] = {}
                for key, kind in seen:
                    types.setdefault(key, set()).add(kind)
                file.limits.check(columns=len(types))
                self._schema = _arrow_schema(types)
        if not seen:
            raise InvalidInput("The file is empty.")
        spellings: dict[str, list[str]] = {}
        for key in types:
            spellings.setdefault(fold(key), []).append(key)
        self.names = column_names([found[0] for found in spellings.values()], file.limits)
        self._keys = dict(zip(self.names, spellings.values(), strict=True))

    def blocks(
        self, names: Sequence[str], numbers: Sequence[str] = (), decimal: str = "."
    ) -> Iterator[Block]:
        for chunk, line, table in self._chunks(chunk_sizes(len(self.names))):
            if table is not None:
                cells = {name: table[self._keys[name][0]] for name in names}
                yield Block(cells, range(line, line + len(table)))
                continue
            numbered = _records(chunk, line)
            while some := list(islice(numbered, rows_per_block(len(names)))):
                lines, records = zip(*some, strict=True)
                try:
                    cells = {name: as_cells(name, self._values(name, records)) for name in names}
                except BadCell as error:
                    raise InvalidInput(f"Line {lines[error.row]}, {error.fault}") from None
                yield Block(cells, lines)

    def _chunks(self, sizes: Iterator[int]) -> Iterator[tuple[bytes, int, pa.Table | None]]:
        """Each chunk, its first line's number, and its table if Arrow can read it."""
        line = 1
        for chunk in chunks_of(self._file, sizes):
            table = _read_regular(chunk, self._schema) if self._schema else None
            yield chunk, line, table
            line += len(chunk.splitlines() if table is None else table)

    def _values(self, name: str, records: Sequence[dict[str, Any]]) -> list[Any]:
        first, *others = self._keys[name]
        values = [record.get(first) for record in records]
        for key in others:
            for row, record in enumerate(records):
                if key in record and values[row] is not None:
                    raise BadCell(row, name, key, "repeats that name in another case.")
                values[row] = record.get(key, values[row])
        return values


def _arrow_schema(types: dict[str, set[type]]) -> pa.Schema | None:
    """The schema, or None if a key has mixed or nested values, or several spellings."""
    fields = {key: _ARROW_TYPES.get(frozenset(kinds - {NoneType})) for key, kinds in types.items()}
    regular = None not in fields.values() and len(set(map(fold, fields))) == len(fields)
    return pa.schema(fields) if regular else None


def _read_regular(chunk: bytes, schema: pa.Schema) -> pa.Table | None:
    data, bounds = np.frombuffer(chunk, np.uint8), line_bounds(chunk)
    last = bounds[1:] - 1
    for ending in b"\n\r":
        last -= data[last] == ending
    # Arrow crashes on a null outside an object, so each line must be exactly one.
    if (data[bounds[:-1]] != ord("{")).any() or not np.array_equal(positions_of("}", chunk), last):
        return None
    if len(last) * len(schema) > len(chunk):  # Mostly absent keys, for which Arrow would make room.
        return None
    reading = pyarrow.json.ReadOptions(block_size=block_bytes(len(schema)))
    parsing = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error")
    try:
        table = pyarrow.json.read_json(pa.BufferReader(chunk), reading, parsing)
        table.validate(full=True)  # The reader does not check that text is UTF-8.
    except pa.ArrowException:
        return None
    # Arrow takes NaN, which is not JSON, and would round a long integer among floats.
    floats = [
        part for cells in table.columns if cells.type == pa.float64() for part in cells.chunks
    ]
    exact = pc.less(pc.abs(pa.chunked_array(floats, pa.float64())), 2.0**53)
    return table if len(table) == len(last) and pc.all(exact, min_count=0).as_py() else None


def _records(chunk: bytes, first_line: int) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(chunk.splitlines(), first_line):
        if line.strip():
            yield number, _parse(line, number)


def _parse(line: bytes, number: int) -> dict[str, Any]:
    try:
        record = orjson.loads(line)
    except orjson.JSONDecodeError as error:
        text = decode(line, number)
        raise InvalidInput(
            f"Line {number} is not valid JSON: {error.msg}, at {text[error.pos :][:30]!r}. "
            "JSON Lines has one object on each line, with null for a missing value."
        ) from None
    if not isinstance(record, dict):
        raise InvalidInput(f"Line {number} is not a JSON object; write one object on each line.")
    return record
