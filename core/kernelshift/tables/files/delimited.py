"""CSV and TSV.

Arrow reads each chunk whose rows are known, from `csv_rows` if need be. Any other chunk goes to
the `csv` module, which is slower but knows its line, so no row is dropped or merged in silence.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.csv

from kernelshift.errors import InvalidInput
from kernelshift.tables.convert import Cells
from kernelshift.tables.files.csv_rows import find_rows
from kernelshift.tables.files.header import HEAD_ROWS, find_header
from kernelshift.tables.files.lines import block_bytes, chunk_sizes, chunks_of, decode
from kernelshift.tables.files.source import Block, File, Source
from kernelshift.tables.options import LONGEST_ROW, row_too_long

_SEPARATORS = "\t;|,"  # On a tie the first wins: commas also stand in numbers and prose.
_NULLS = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "?"]

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))


class Delimited(Source):
    typed = False

    def __init__(self, file: File) -> None:
        self._file = file
        text = decode(next(chunks_of(file, chunk_sizes()), b""), 1)
        lines = list(io.StringIO(text, newline=""))
        if "\0" in "".join(lines[:1]):
            raise InvalidInput("The file is not UTF-8 text. Set `encoding` or `format`.")
        declared = re.match(r'"?sep=(.)"?\s*$', "".join(lines[:1]))
        if declared:
            lines[0] = "\n"
        self._separator = file.options.separator or (declared[1] if declared else _sniff(lines))
        if not re.fullmatch(r"[\t !#-~]", self._separator):
            raise InvalidInput("`separator` must be one ASCII character other than a quote.")
        self.point_may_group = self._separator == ";"

        reader = _reader(lines, self._separator)
        head = [
            (row, reader.line_num) for row in islice(reader, file.options.header_row or HEAD_ROWS)
        ]
        file.limits.check(columns=max((len(row) for row, _ in head), default=0))
        self.names, above = find_header([row for row, _ in head], file)
        self._lines_above = head[above - 1][1] if above else 0

    def blocks(
        self, names: Sequence[str], numbers: Sequence[str] = (), decimal: str = "."
    ) -> Iterator[Block]:
        chunks = _Chunks(chunks_of(self._file, chunk_sizes(len(self.names))))
        chunks.put_back(b"".join(next(chunks).splitlines(keepends=True)[self._lines_above :]))
        parse = partial(self._parse, names=names, numbers=numbers, decimal=decimal)
        line, unfinished, is_plain = self._lines_above + 1, b"", bool(numbers)
        while chunk := unfinished + next(chunks, b""):
            if len(unfinished) > LONGEST_ROW:
                raise _runs_on(line)
            unfinished = b""
            # Without quotes, and with a number in every line, the rows need not be looked for.
            table = parse(chunk) if is_plain and b'"' not in chunk else None
            if is_plain := table is not None and _has_full_number_column(table):
                count = len(table)
                block = Block(_cells(table), range(line, line + count))
            elif (rows := find_rows(chunk, self._separator)) and (
                table := parse(rows.text, multiline=rows.multiline, count=len(rows.lines))
            ):
                count, unfinished = rows.line_count, rows.unfinished
                block = Block(_cells(table), line + rows.lines)
            else:
                # Rows as Python objects take sixty times the memory, so it reads only a part.
                end = chunk.find(b"\n", block_bytes(len(self.names))) + 1 or len(chunk)
                chunks.put_back(chunk[end:])
                block, count = self._read_irregular(chunk[:end], chunks, names, line)
            line += count
            if len(block.cells[names[0]]):
                yield block

    def _parse(
        self,
        text: bytes | pa.Buffer,
        names: Sequence[str],
        numbers: Sequence[str],
        decimal: str,
        multiline: bool = False,
        count: int | None = None,
    ) -> pa.Table | None:
        """The text as a table, or None if Arrow cannot read it or does not find `count` rows."""
        # Arrow can lose a byte of a cell whose line break falls between two of its blocks.
        size = len(text) + 1 if multiline else block_bytes(len(self.names))
        reading = pyarrow.csv.ReadOptions(column_names=self.names, block_size=size)
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self._separator, newlines_in_values=multiline, ignore_empty_lines=False
        )
        as_text = dict.fromkeys(names, pa.string())
        attempts = [as_text | dict.fromkeys(numbers, pa.float64())] if numbers else []
        for types in [*attempts, as_text]:
            converting = pyarrow.csv.ConvertOptions(
                column_types=types, include_columns=names, null_values=_NULLS, decimal_point=decimal
            )
            with suppress(pa.ArrowInvalid):
                table = pyarrow.csv.read_csv(pa.BufferReader(text), reading, parsing, converting)
                return table if count in (None, len(table)) else None
        return None

    def _read_irregular(
        self, chunk: bytes, later: Iterator[bytes], names: Sequence[str], first_line: int
    ) -> tuple[Block, int]:
        """The chunk's rows and its count of lines. A cell that runs on takes the next chunk in."""
        lines: list[str] = []

        def feed() -> Iterator[str]:
            for piece in chain([chunk], later):
                if sum(map(len, lines[done:])) > LONGEST_ROW:
                    raise _runs_on(first_line + done)
                start = len(lines)
                lines.extend(io.StringIO(decode(piece, first_line + start), newline=""))
                yield from lines[start:]

        reader = _reader(feed(), self._separator)
        rows, numbers, done, width = [], [], 0, len(self.names)
        try:
            for row in reader:
                if reader.line_num > done + 1 or lines[done].count('"') % 2:
                    self._check_quotes(lines[done : reader.line_num], row)
                if any(map(str.strip, row)):
                    if len(row) < width or any(map(str.strip, row[width:])):
                        raise InvalidInput(
                            f"Line {first_line + done} has {len(row)} fields, but the header has "
                            f"{width}. Give each row one field for each column, and put quotes "
                            f"around a field that holds {self._separator!r}."
                        )
                    rows.append(row)
                    numbers.append(first_line + done)
                done = reader.line_num
                if done == len(lines):
                    break
        except csv.Error:
            raise InvalidInput(
                f"Line {first_line + done} opens a quote that is not closed at the end of a "
                'field. Inside a quoted field, write a quote as "".'
            ) from None
        position = {name: i for i, name in enumerate(self.names)}
        cells = {
            name: pa.array([row[position[name]] for row in rows], pa.string()) for name in names
        }
        return Block(cells, numbers), done

    def _check_quotes(self, lines: list[str], row: list[str]) -> None:
        """A stray quote would swallow the rows below it."""
        if any("\n" in cell or "\r" in cell for cell in row):
            next(_reader(lines, self._separator, strict=True))


class _Chunks(Iterator[bytes]):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._unread = chunks, b""

    def __next__(self) -> bytes:
        unread, self._unread = self._unread, b""
        return unread or next(self._chunks)

    def put_back(self, text: bytes) -> None:
        self._unread = text + self._unread


def _runs_on(line: int) -> InvalidInput:
    return row_too_long(f"The row from line {line} on, where a quote may not be closed,")


def _has_full_number_column(table: pa.Table) -> bool:
    return any(cells.type == pa.float64() and not cells.null_count for cells in table.columns)


def _cells(table: pa.Table) -> dict[str, Cells]:
    return dict(zip(table.column_names, table.columns, strict=True))


def _reader(lines: Iterable[str], separator: str, *, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _sniff(lines: list[str]) -> str:
    """The separator that cuts most rows into the same number of fields."""

    def regular_rows(separator: str) -> int:
        widths = [len(row) for row in islice(_reader(lines, separator), HEAD_ROWS) if any(row)]
        count = max(Counter(width for width in widths if width > 1).values(), default=0)
        return count if count and (2 * count >= len(widths) or widths[0] > 1) else 0

    counts = {separator: regular_rows(separator) for separator in _SEPARATORS}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else ","
