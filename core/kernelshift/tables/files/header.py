"""Find the header among the first rows of a spreadsheet or a delimited file."""

from collections.abc import Sequence
from itertools import pairwise

from kernelshift.errors import InvalidInput
from kernelshift.tables.cells import fold, number_readings
from kernelshift.tables.files.source import File, column_names

HEAD_ROWS = 60

Row = Sequence[str]


def find_header(rows: Sequence[Row], file: File) -> tuple[list[str], int]:
    """The column names, and the number of rows above the data."""
    if not any(cell.strip() for row in rows for cell in row):
        raise InvalidInput("The file is empty.")
    given = file.options.header_row
    if given == 0:
        width = len(next(row for row in rows if _filled(row)))
        return column_names([f"x{i}" for i in range(width)], file.limits), 0
    if given is not None and given > len(rows):
        raise InvalidInput(f"`header_row` is {given}, but the file has {len(rows)} rows.")
    position = given - 1 if given else _header_position(rows, file.expected)
    below = "".join(cell for row in rows[position + 1 : position + 2] for cell in row)
    ruled = "-" in below and not below.strip("- ") and len(rows) > position + 2
    return column_names(rows[position], file.limits), position + 1 + ruled


def _filled(row: Row) -> set[int]:
    return {position for position, cell in enumerate(row) if cell.strip()}


def _header_position(rows: Sequence[Row], expected: Sequence[str]) -> int:
    filled = {position: cells for position, row in enumerate(rows) if (cells := _filled(row))}
    lower_half = list(filled.values())[len(filled) // 2 :]
    used = sorted(set().union(*lower_half))
    # A saved index has no heading, so the first column need not have one.
    unnamed = {position: len(set(used[1:]) - cells) for position, cells in filled.items()}

    if wanted := set(map(fold, expected)):
        matches = {}
        for row in filled:
            matches[row] = len(wanted.intersection(map(fold, rows[row])))
            if matches[row] == len(wanted) and unnamed[row] == 0:
                return row
        best = max(filled, key=lambda row: (matches[row], -unnamed[row]))
        if matches[best]:
            return best

    for position, cells in filled.items():
        if unnamed[position] == 0 and _reads_as_names(rows[position]):
            return position
        is_title = len(cells) <= 2 or 2 * unnamed[position] >= len(used)
        if unnamed[position] == 0 or not (is_title or position + 1 not in filled):
            break
    position = next((row for row, cells in filled.items() if len(cells) > 1), min(filled))
    is_mostly_numbers = 2 * len(_numbers(rows[position])) > len(filled[position])
    if is_mostly_numbers and not _reads_as_names(rows[position]):
        raise InvalidInput(
            f"Row {position + 1} holds numbers where the column names should be. Add a header, "
            "or set `header_row` to its row, or to 0 to have the columns named x0, x1 and so on."
        )
    return position


def _numbers(row: Row) -> list[float]:
    return [next(iter(found.values())) for cell in row if (found := number_readings(cell))]


def _reads_as_names(row: Row) -> bool:
    """Numbers are names only if they count from 0 or rise far, as years and wavelengths do."""
    numbers = _numbers(row)
    rising = len(numbers) >= 8 and all(a < b for a, b in pairwise(numbers))
    return not numbers or rising or (len(numbers) > 1 and numbers == list(range(len(numbers))))
