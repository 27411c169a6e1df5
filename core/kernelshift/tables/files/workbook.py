"""Excel workbooks."""

import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime
from itertools import pairwise
from string import ascii_uppercase, digits
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED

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
_STRING = re.compile(rb"<(?:\w+:)?si[\s/>]")
# A cell of a shared string, and that string's number if it is written plainly.
_SHARED = re.compile(rb"""t\s*=\s*["']s["'](?:[^>]{0,200}>\s*<(?:\w+:)?v>(\d{1,10})<)?""")
_CELL_BYTES = 48  # Of an empty one, in Calamine and in Python.
_SHORT_STRING_BYTES = 200  # If none is longer, their copies cost little beside their cells.
_REMEDY = "Remove far-off cells, or save the table as CSV or Parquet."
_DAMAGE = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
)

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
        except InvalidInput:
            raise
        except _DAMAGE as error:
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
    """A sheet is loaded as a full rectangle, with a copy of a shared string for each of its uses.

    So one far-off cell, or one long string, could take all memory.
    """
    cells, lengths, uses = 0, [0], Counter[bytes]()
    file_size = stream.seek(0, io.SEEK_END)
    with zipfile.ZipFile(stream) as archive:
        # As in Excel. zipfile unpacks the others without a bound on memory.
        if any(m.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for m in archive.infolist()):
            raise zipfile.BadZipFile("it uses a compression other than deflate")
        unpacked = sum(member.file_size for member in archive.infolist())
        replace(file.limits, bytes=min(file.limits.bytes, MOST_BYTES)).check(bytes=unpacked)
        file.limits.check_at_once(unpacked, file_size, "The workbook", _REMEDY)
        for member in archive.infolist():
            if member.filename.lower().endswith("sharedstrings.xml"):
                lengths = _string_lengths(archive, member) or lengths
        has_long_strings = max(lengths) > _SHORT_STRING_BYTES
        for member in archive.infolist():
            rows = columns = 0
            for piece in _pieces(archive, member):
                places = b" ".join(_PLACE.findall(piece))
                numbers = set(places.translate(None, ascii_uppercase.encode()).split())
                letters = set(places.translate(None, digits.encode()).split())
                rows = max([rows, *map(int, numbers)])
                columns = max([columns, *map(_column_number, letters)])
                if has_long_strings:
                    uses.update(_SHARED.findall(piece))
            cells += rows * columns
    if cells > MOST_CELLS:
        raise LimitExceeded(
            f"The workbook's sheets span more than the limit of {MOST_CELLS:,} cells. {_REMEDY}"
        )
    longest = max(lengths)
    text = sum(
        count * (lengths[int(index)] if index and int(index) < len(lengths) else longest)
        for index, count in uses.items()
    )
    file.limits.check(bytes=text)
    part = f"The workbook, whose sheets span {cells:,} cells,"
    file.limits.check_at_once(_CELL_BYTES * cells + text, file_size, part, _REMEDY)


def _pieces(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """A part's content, cut before a cell or a string where one is near."""
    rest = b""
    with archive.open(member) as part:
        while more := part.read(2**22):
            piece = rest + more
            cut = max(piece.rfind(tag, -(2**12)) for tag in (b"<c ", b":c ", b"<si>", b":si>"))
            piece, rest = (piece[:cut], piece[cut:]) if cut > 0 else (piece, b"")
            yield piece
    yield rest


def _string_lengths(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> list[int]:
    """Each shared string's size, with its markup."""
    starts, size = [], 0
    for piece in _pieces(archive, member):
        starts += [size + found.start() for found in _STRING.finditer(piece)]
        size += len(piece)
    return [end - start for start, end in pairwise([*starts, size])]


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
