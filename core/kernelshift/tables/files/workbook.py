"""Excel workbooks."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from kernelshift.errors import InvalidInput
from kernelshift.tables.cells import as_text, fold
from kernelshift.tables.columns import listed, match_names
from kernelshift.tables.convert import as_cells
from kernelshift.tables.files.header import HEAD_ROWS, find_header
from kernelshift.tables.files.source import Block, File, Source
from kernelshift.tables.options import LimitExceeded

MOST_CELLS = 30_000_000
MOST_BYTES = 2**30  # Decompressed. A workbook cannot be read in blocks.
_ROW = re.compile(rb"""\sr=["'][A-Z]*([0-9]{1,10})["']""")
_COLUMN = re.compile(rb"""\sr=["']([A-Z]{1,7})[0-9]""")

Grid = list[list[Any]]


class Workbook(Source):
    typed = False
    line_word = "sheet row"

    def __init__(self, file: File) -> None:
        try:
            with file.open() as stream:
                _check_size(stream, file)
                stream.seek(0)
                grid = _choose_sheet(CalamineWorkbook.from_filelike(stream), file)
        except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise InvalidInput(f"The file cannot be read as an xlsx workbook: {error}") from None
        head = grid[: file.options.header_row or HEAD_ROWS]
        self.names, above = find_header([list(map(as_text, row)) for row in head], file)
        self._lines = [
            position + 1
            for position in range(above, len(grid))
            if any(as_text(cell).strip() for cell in grid[position])
        ]
        rows = [grid[line - 1] for line in self._lines]
        self._cells = {
            name: as_cells(name, [_value(row[i]) for row in rows])
            for i, name in enumerate(self.names)
        }

    def blocks(
        self, names: Sequence[str], numbers: Sequence[str] = (), decimal: str = "."
    ) -> Iterator[Block]:
        if self._lines:
            yield Block({name: self._cells[name] for name in names}, self._lines)


def _value(cell: Any) -> Any:
    # Midnight comes as a date; among those, Arrow would drop the other cells' time of day.
    return str(cell) if isinstance(cell, date) else None if cell == "" else cell


def _check_size(stream: IO[bytes], file: File) -> None:
    """A sheet is loaded as a full rectangle, so one far-off cell could take all memory."""
    cells = 0
    with zipfile.ZipFile(stream) as archive:
        limits = replace(file.limits, bytes=min(file.limits.bytes, MOST_BYTES))
        limits.check(bytes=sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            rows, columns, tail = 0, 0, b""
            with archive.open(member) as part:
                while piece := part.read(2**22):
                    text, tail = tail + piece, piece[-32:]
                    rows = max([rows, *map(int, set(_ROW.findall(text)))])
                    columns = max([columns, *map(_column_number, set(_COLUMN.findall(text)))])
            cells += rows * columns
    if cells > MOST_CELLS:
        raise LimitExceeded(
            f"The workbook's sheets span more than the limit of {MOST_CELLS:,} cells. "
            "Save the table as CSV or Parquet."
        )


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _choose_sheet(book: CalamineWorkbook, file: File) -> Grid:
    def read(name: str) -> Grid:
        return book.get_sheet_by_name(name, load_merged_cells=False).to_python(
            skip_empty_area=False
        )

    if wanted := file.options.sheet:
        if not (found := match_names([wanted], book.sheet_names)):
            raise InvalidInput(f"No sheet is named {wanted!r}: {listed(book.sheet_names)}.")
        return read(found[wanted])

    visible = [sheet for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    grids = {sheet.name: read(sheet.name) for sheet in visible}
    expected = set(map(fold, file.expected))

    def likeness(grid: Grid) -> tuple[int, int]:
        """How many expected names one row holds, and whether there is more than notes."""
        head = [{fold(as_text(cell)) for cell in row} - {""} for row in grid[:HEAD_ROWS]]
        wide_rows = sum(len(row) > 1 for row in head)
        return max((len(expected & row) for row in head), default=0), min(wide_rows, 2) + any(head)

    scores = {name: likeness(grid) for name, grid in grids.items()}
    best = [name for name, score in scores.items() if score == max(scores.values()) > (0, 0)]
    if len(best) > 1:
        raise InvalidInput(f"Several sheets hold a table: {listed(best)}. Name one with `sheet`.")
    return grids[best[0]] if best else []
