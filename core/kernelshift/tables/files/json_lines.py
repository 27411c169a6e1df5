"""JSON Lines: one object for each row."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

import orjson

from kernelshift.errors import InvalidInput
from kernelshift.tables.cells import BadCell, fold
from kernelshift.tables.convert import as_cells
from kernelshift.tables.files.source import (
    Block,
    File,
    Source,
    column_names,
    decode,
    rows_per_block,
)

_CHUNK_BYTES = 2**22


class JsonLines(Source):
    def __init__(self, file: File) -> None:
        self._file = file
        keys: dict[str, Any] = {}
        for records, _ in self._records(1000):  # Any line may bring a new key.
            for record in records:
                keys.update(record)
            file.limits.check(columns=len(keys))
        if not keys:
            raise InvalidInput("The file is empty.")
        spellings: dict[str, list[str]] = {}
        for key in keys:
            spellings.setdefault(fold(key), []).append(key)
        self.names = column_names([found[0] for found in spellings.values()], file.limits)
        self._keys = dict(zip(self.names, spellings.values(), strict=True))

    def blocks(
        self, names: Sequence[str], numbers: Sequence[str] = (), decimal: str = "."
    ) -> Iterator[Block]:
        for records, lines in self._records(rows_per_block(len(names))):
            try:
                cells = {name: as_cells(name, self._values(name, records)) for name in names}
            except BadCell as error:
                raise InvalidInput(f"Line {lines[error.row]}, {error.fault}") from None
            yield Block(cells, lines)

    def _values(self, name: str, records: list[dict[str, Any]]) -> list[Any]:
        first, *others = self._keys[name]
        values = [record.get(first) for record in records]
        for key in others:
            for row, record in enumerate(records):
                if key in record and values[row] is not None:
                    raise BadCell(row, name, key, "repeats that name in another case.")
                values[row] = record.get(key, values[row])
        return values

    def _records(self, at_most: int) -> Iterator[tuple[list[dict[str, Any]], list[int]]]:
        number = 0
        for chunk in self._file.chunks(repeat(_CHUNK_BYTES)):
            records, lines = [], []
            for line in chunk.splitlines():
                number += 1
                if line.strip():
                    records.append(_parse(line, number))
                    lines.append(number)
                if len(records) == at_most:
                    yield records, lines
                    records, lines = [], []
            if records:
                yield records, lines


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
