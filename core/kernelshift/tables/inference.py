"""A column's kind, and how its numbers or dates are spelled, from a sample of its cells."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kernelshift.tables.cells import (
    DAY_MONTH_FORMATS,
    MISSING_QUANTITY,
    date_readings,
    iso_date,
    number_readings,
    parse_date,
)
from kernelshift.tables.columns import Kind
from kernelshift.tables.convert import Cells, is_numeric, is_text, is_time, plain, to_strings

SAMPLE_ROWS = 2000
MOST_DISTINCT = 20_000
"""Of a column, where its first rows leave a doubt."""
_ENOUGH_ROWS = 20  # Among fewer, distinct or consecutive values may be chance.
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_])|[a-z](Id|ID)$")
_SERIAL_NAME = re.compile(r"(^|[\W_])(no|nr|number|key|index|row|serial)\.?$", re.I)
_VARIABLE_NAME = re.compile(r"[a-z]\d*|\d+", re.I)
_CODE = r"^(0[0-9]+|[0-9]{16,})$"  # Digits that a float would change.
_UNSPACED_SCRIPT = re.compile("[\u3040-\u30ff\u3400-\u9fff]{2}")


def infer_kind(
    name: str, cells: Cells, missing: Sequence[str], date_format: str | None
) -> Kind | None:
    """None if no cell has a value."""
    categorical = pa.types.is_dictionary(cells.type)
    cells = plain(name, cells)
    if is_time(cells):
        return "date"
    numbers = plain_numbers(cells)
    if numbers is not None and not categorical and (numbers != np.round(numbers)).any():
        return "number"  # The usual case, and there may be thousands.

    text = to_strings(cells, missing).drop_null()
    quantities = to_strings(text, missing, MISSING_QUANTITY).drop_null()[:SAMPLE_ROWS]
    if len(quantities) == 0:
        return "category" if len(pc.unique(text)) > 1 else None
    if date_format and _fits(quantities[0].as_py(), date_format):
        return "date"
    named_id = bool(_ID_NAME.search(name))
    numbers = None if categorical else plain_numbers(quantities)
    if numbers is None:
        if not (categorical or named_id) and (kind := _quantity_kind(quantities.to_pylist())):
            return kind
    elif (numbers != np.round(numbers)).any():
        return "number"
    elif not named_id and not pc.any(pc.match_substring_regex(quantities, _CODE)).as_py():
        return "id" if _identifies_rows(name, numbers) else "number"
    return _string_kind(name, text[:SAMPLE_ROWS].to_pylist(), named_id=named_id)


def names_identifier(name: str) -> bool:
    return bool(_ID_NAME.search(name) or _SERIAL_NAME.search(name))


def plain_numbers(cells: Cells) -> np.ndarray | None:
    """The values, if all are numbers or are spelled as a program would."""
    if not (is_numeric(cells) or is_text(cells)):
        return None
    try:
        numbers = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return numbers[~np.isnan(numbers)]


def _identifies_rows(name: str, numbers: np.ndarray) -> bool:
    """Whole numbers that count the rows, or never repeat and go by a name like `order_no`."""
    if len(numbers) < _ENOUGH_ROWS or _VARIABLE_NAME.fullmatch(name):
        return False
    if _SERIAL_NAME.search(name):
        return len(np.unique(numbers)) == len(numbers)
    return bool((np.diff(numbers) == 1).all())


def _fits(text: str, date_format: str) -> bool:
    """Plain digits fit too many formats; they are dates only by `kinds`."""
    try:
        return not number_readings(text) and not math.isnan(parse_date(text, date_format))
    except ValueError:
        return False


def _quantity_kind(texts: list[str]) -> Kind | None:
    """Numbers or dates with stray words among them are still that, so the words get reported."""
    counts = Counter(texts[:300])
    numbers = [text for text in counts if len(text) < 40 and number_readings(text)]
    if any(re.match(_CODE, text) for text in numbers):
        return None

    def prevail(values: list[str]) -> bool:
        most_cells = 2 * sum(counts[text] for text in values) >= counts.total()
        return most_cells or (len(values) >= 10 and len(counts) - len(values) <= 3)

    if prevail(numbers):
        return "number"
    dates = [text for text in counts if iso_date(text) is not None or date_readings(text)]
    return "date" if prevail(dates) else None


def _string_kind(name: str, texts: list[str], *, named_id: bool) -> Kind:
    levels = set(texts)
    unique_share = len(levels) / len(texts)
    if named_id:
        return "id" if unique_share > 0.5 or name.lower() == "id" else "category"
    joined = " ".join(levels)
    word_count = len((joined if joined.isascii() else _UNSPACED_SCRIPT.sub(" x ", joined)).split())
    words = word_count / len(levels)
    many = len(levels) >= _ENOUGH_ROWS
    if words >= 6 or (words >= 3 and (many or unique_share > 0.5)):
        return "text"
    if many and words >= 1.5 and unique_share > 0.5:
        return "text"
    return "id" if many and unique_share > 0.95 else "category"


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark that the numbers prove: 12,5 and 1.234,5 prove a comma; 1,234 and 7 nothing."""
    marked = islice((text for text in texts if "." in text or "," in text), MOST_DISTINCT)
    readings = map(number_readings, marked)
    proofs = Counter(islice((next(iter(found)) for found in readings if len(found) == 1), 5))
    return max(proofs, key=proofs.__getitem__, default=None)


def is_ambiguous_date(text: str) -> bool:
    return not text[:4].isdigit() and len(date_readings(text, DAY_MONTH_FORMATS)) > 1


def find_date_format(texts: Iterable[str]) -> str | None:
    """The one order of day and month that fits; None if none is needed or both fit."""
    formats, dated = DAY_MONTH_FORMATS, False
    for text in texts:
        if not text[:4].isdigit() and (fitting := tuple(date_readings(text, formats))):
            formats, dated = fitting, True
            if len(formats) == 1:
                break
    return formats[0] if dated and len(formats) == 1 else None
