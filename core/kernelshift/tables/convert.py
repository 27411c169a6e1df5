"""Whole columns of raw cells, converted to their kind: float64, timestamps or strings.

Arrow converts what is spelled plainly. The rest goes to `cells`, once for each distinct value.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kernelshift.errors import InvalidInput
from kernelshift.tables import cells as cell
from kernelshift.tables.cells import BadCell, as_text
from kernelshift.tables.columns import Column
from kernelshift.tables.spellings import TRUTH

Cells: TypeAlias = Any
"""A `pyarrow.Array` or `ChunkedArray`."""

TIME = pa.timestamp("ms")
_TEXT_TYPES = {pa.string().id, pa.large_string().id, pa.string_view().id}
# Values of these types are equal only if their texts are. True equals 1, and reads otherwise.
_TELL_APART = frozenset([str, int, type(None)])
_YEARS_1_TO_9999 = (-62_135_596_800, 253_402_300_799)


def is_text(cells: Cells) -> bool:
    return cells.type.id in _TEXT_TYPES


def is_time(cells: Cells) -> bool:
    return pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)


def is_numeric(cells: Cells) -> bool:
    kind = cells.type
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def as_cells(name: str, values: Any) -> Cells:
    """An Arrow column of any sequence of values. Values of mixed types become text."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, str | dict) or not hasattr(values, "__len__"):
        raise InvalidInput(f"Column {name!r} must be a list of values.")
    if isinstance(dtype := getattr(values, "dtype", None), np.dtype) and dtype.kind in "biuf":
        values = getattr(values, "values", values)  # Arrow is slow to unwrap a pandas column.
    with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
        cells = pa.array(values, from_pandas=True)
        if not pa.types.is_nested(cells.type):
            return cells
    return pa.array(texts(name, values), pa.string())


def equally_long(columns: Iterable[tuple[str, Any]]) -> list[Cells]:
    """The cells of named columns that must make up a table."""
    cells = [as_cells(name, values) for name, values in columns]
    if len(lengths := set(map(len, cells))) > 1:
        raise InvalidInput(f"The columns differ in length: {sorted(lengths)}.")
    return cells


def texts(name: str, values: Sequence[Any]) -> list[str]:
    for row, value in enumerate(values):
        if isinstance(value, list | tuple | dict | np.ndarray):
            raise BadCell(row, name, value, "is not a single value. Give each its own column.")
    return [as_text(value) for value in values]


def distinct_texts(name: str, values: list[Any]) -> tuple[list[str], np.ndarray]:
    """The distinct texts of Python values, in order, and each row's position in that list."""
    if not _TELL_APART.issuperset(map(type, values)):
        values = texts(name, values)
    places: defaultdict[Any, int] = defaultdict(count().__next__)
    positions = np.fromiter(map(places.__getitem__, values), np.intp, len(values))
    return list(map(as_text, places)), positions


def plain(name: str, cells: Cells) -> Cells:
    """The column as numbers, times, booleans or strings, whichever Arrow type it came in."""
    if cells.type in (pa.float64(), pa.string()):
        return cells
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if is_numeric(cells) or is_time(cells) or pa.types.is_boolean(cells.type):
        return cells
    if pa.types.is_duration(cells.type):
        return pc.divide(cells.cast(pa.duration("ms"), safe=False).cast(pa.int64()), 1000.0)
    if pa.types.is_time(cells.type):
        return pc.replace_substring_regex(cells.cast(pa.string()), r"\.0+$", "")
    if isinstance(cells.type, pa.UuidType):
        return pa.array(texts(name, cells.to_pylist()))
    try:
        return cells.cast(pa.string())
    except pa.ArrowException:
        raise not_single_values(name, cells.type) from None


def not_single_values(name: str, kind: pa.DataType) -> InvalidInput:
    return InvalidInput(
        f"Column {name!r} holds {kind} values. "
        "A column must hold single numbers, dates or UTF-8 text."
    )


def distinct(cells: Cells) -> tuple[list[Any], np.ndarray]:
    """The distinct values, None among them, and each row's position in that list."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    encoded = cells.dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def convert(cells: Cells, column: Column, decimal: str | None = None) -> Cells:
    cells = plain(column.name, cells)
    if column.kind == "number":
        if cells.type == pa.float64() and not column.missing and _in_range(cells):
            return cells
        return pa.array(to_numbers(cells, column, decimal))
    if column.kind == "date":
        times = to_seconds(cells, column)
        whole = np.round(np.nan_to_num(times) * 1000).astype(np.int64)
        return pa.array(whole, TIME, mask=np.isnan(times))
    return to_strings(cells, column.missing)


def to_strings(cells: Cells, codes: Sequence[str], usual: Sequence[str] = cell.MISSING) -> Cells:
    """Trimmed text, null where missing. The empty code switches the usual spellings off."""
    if pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type):
        values, positions = distinct(cells.cast(pa.float64()))
        cells = pa.array([as_text(value) for value in values], pa.string()).take(positions)
    elif is_time(cells):
        cells = cells.cast(TIME, safe=False).cast(pa.string())
        cells = pc.replace_substring_regex(cells, r"( 00:00:00)?\.000$", "")
    cells = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    spellings = missing_spellings(codes, usual)
    lower = pc.ascii_lower if "".join(codes).isascii() else pc.utf8_lower  # The first is quicker.
    is_missing = pc.is_in(lower(cells), pa.array(spellings, pa.string()))
    return pc.if_else(is_missing, None, cells) if pc.any(is_missing).as_py() else cells


def missing_spellings(codes: Sequence[str], usual: Sequence[str] = cell.MISSING) -> list[str]:
    return [*(code.strip().lower() for code in codes), *(() if "" in codes else usual)]


def to_numbers(cells: Cells, column: Column, decimal: str | None = None) -> np.ndarray:
    """float64, NaN where missing."""
    if is_numeric(cells) or pa.types.is_boolean(cells.type):
        return checked_numbers(_floats(cells), column)
    cells = to_strings(cells, column.missing, cell.MISSING_QUANTITY)
    try:
        # Swapping the marks makes the cast fail on a thousands point.
        swapped = cells
        if decimal == ",":
            swapped = pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")
        numbers = _floats(swapped)
    except pa.ArrowInvalid:
        numbers = _parse_distinct(cells, column, partial(parse_quantity, column, decimal=decimal))
    return checked_numbers(numbers, column, decimal)


def parse_quantity(column: Column, text: str, decimal: str | None = None) -> float:
    """A number, or what else the column's numbers may be written as."""
    if column.duration and (seconds := cell.duration_seconds(text)) is not None:
        return seconds
    if column.boolean and (word := cell.key(text)) in TRUTH:
        return TRUTH[word]
    return cell.parse_number(text, decimal)


def checked_numbers(numbers: np.ndarray, column: Column, decimal: str | None = None) -> np.ndarray:
    """The numbers with NaN for the user's missing codes; infinity is refused."""
    for code in column.missing:
        if readings := cell.number_readings(code):
            value = readings.get(decimal or ".", next(iter(readings.values())))
            numbers = np.where(numbers == value, np.nan, numbers)
        elif code.strip().lower() in ("inf", "infinity"):
            numbers = np.where(np.isinf(numbers), np.nan, numbers)
    too_large = np.abs(numbers) > cell.LARGEST_NUMBER
    if np.count_nonzero(too_large):
        row = int(too_large.argmax())
        problem = "is infinite or too large. Correct it or, for a file, name it in `missing`."
        raise BadCell(row, column.name, float(numbers[row]), problem)
    return numbers


def to_seconds(cells: Cells, column: Column) -> np.ndarray:
    """Seconds since 1970, NaN where missing."""
    if not is_time(cells):
        cells = to_strings(cells, column.missing, cell.MISSING_QUANTITY)
        if column.date_format is None:
            for iso in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
                with suppress(pa.ArrowInvalid):
                    cells = cells.cast(iso)
                    break
    if not is_time(cells):
        return _parse_dates(cells, column)
    times = _floats(cells.cast(TIME, safe=False).cast(pa.int64())) / 1000
    return np.clip(times, *_YEARS_1_TO_9999)


def _parse_dates(cells: Cells, column: Column) -> np.ndarray:
    parse = partial(cell.parse_date, date_format=column.date_format)
    if column.date_format in (None, *cell.DAY_MONTH_FORMATS):
        # Days repeat, and so do times of day; pairs of them do not.
        parts = pc.extract_regex(cells, r"(?s)^(?P<day>.*?)(?P<clock> \d\d?:\d\d.*|)$")
        days, clocks = pc.struct_field(parts, "day"), pc.struct_field(parts, "clock")
        with suppress(BadCell):
            midnights = _parse_distinct(days, column, parse)
            return midnights + np.nan_to_num(_times_of_day(clocks, column))
    return _parse_distinct(cells, column, parse)


def _times_of_day(clocks: Cells, column: Column) -> np.ndarray:
    try:
        times = pc.binary_join_element_wise("1970-01-01", clocks, "").cast(TIME)
    except pa.ArrowInvalid:
        return _parse_distinct(clocks, column, lambda clock: cell.parse_date(f"1970/1/1{clock}"))
    return _floats(times.cast(pa.int64())) / 1000


def parse_each(values: list[Any], column: Column, parse: Callable[[str], float]) -> np.ndarray:
    """Parse each of the distinct ones among Python values."""
    codes = missing_spellings(column.missing, ())
    strings, positions = distinct_texts(column.name, values)
    parsed = np.empty(len(strings))
    for position, text in enumerate(strings):
        try:
            parsed[position] = math.nan if text.strip().lower() in codes else parse(text)
        except ValueError as error:
            row = int(np.argmax(positions == position))
            raise BadCell(row, column.name, text, str(error)) from None
    return parsed[positions]


def _parse_distinct(cells: Cells, column: Column, parse: Callable[[str], float]) -> np.ndarray:
    values, positions = distinct(cells)
    try:
        return parse_each(values, column, parse)[positions]
    except BadCell as error:
        error.row = int(np.argmax(positions == error.row))
        raise


def _in_range(cells: Cells) -> bool:
    """A quick proof, which NaN fails. Arrow sums much faster than it finds a maximum."""
    return pc.sum(pc.abs(cells), min_count=0).as_py() <= cell.LARGEST_NUMBER


def _floats(cells: Cells) -> np.ndarray:
    if cells.type != pa.float64():
        cells = cells.cast(pa.float64(), safe=False)
    return cells.to_numpy(zero_copy_only=False)
