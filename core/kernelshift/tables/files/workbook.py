"""Excel workbooks."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime
from string import ascii_uppercase, digits
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from kernelshift.errors import InvalidInput
from kernelshift.tables.cells import as_text, fold
from kernelshift.tables.columns import listed, match_names
from kernelshift.tables.convert import Cells, as_cells
from kernelshift.tables.files.header import HEAD_ROWS, find_header
from kernelshift.tables.files.source import Block, File, Source
from kernelshift.tables.options import LimitExceeded

MOST_CELLS = 30_000_000
MOST_BYTES = 2**30  # Decompressed. A workbook cannot be read in blocks.
# The `r` attribute of a row or cell. Calamine skips an element that is empty but for its format,
# and a row whose cells give their own places says nothing more.
_PLACE = re.compile(rb"""r=(?<=\sr=)["']([A-Z]{0,7}\d{1,10})["'](?![^>]{0,200}(?:/>|></|><c r=))""")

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
        self._lines = [i + 1 for i in range(above, len(grid)) if any(map(_is_filled, grid[i]))]
        columns = zip(*(grid[line - 1] for line in self._lines), strict=True)
        self._cells = dict(zip(self.names, map(_column, self.names, columns), strict=False))

    def blocks(
        self, names: Sequence[str], numbers: Sequence[str] = (), decimal: str = "."
    ) -> Iterator[Block]:
        if self._lines:
            yield Block({name: self._cells[name] for name in names}, self._lines)


def _is_filled(cell: Any) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def _column(name: str, cells: Sequence[Any]) -> Cells:
    # Midnight comes as a date; among those, Arrow would drop the other cells' time of day.
    if not {date, datetime}.isdisjoint(map(type, cells)):
        cells = [str(cell) if isinstance(cell, date) else cell for cell in cells]
    if "" in cells:
        cells = [None if cell == "" else cell for cell in cells]
    return as_cells(name, cells)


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
                    places, tail = b" ".join(_PLACE.findall(tail + piece)), piece[-32:]
                    numbers = set(places.translate(None, ascii_uppercase.encode()).split())
                    letters = set(places.translate(None, digits.encode()).split())
                    rows = max([rows, *map(int, numbers)])
                    columns = max([columns, *map(_column_number, letters)])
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
            skip_empty_area=False, empty_as_none=True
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
