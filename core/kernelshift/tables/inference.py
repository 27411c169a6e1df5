"""A column's kind, and how its numbers or dates are spelled, from a sample of its cells."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kernelshift.errors import InvalidInput
from kernelshift.tables.cells import (
    DAY_MONTH_FORMATS,
    MISSING,
    MISSING_QUANTITY,
    date_readings,
    duration_seconds,
    iso_date,
    key,
    number_readings,
    parse_date,
)
from kernelshift.tables.columns import Kind
from kernelshift.tables.convert import Cells, is_numeric, is_text, is_time, plain, to_strings
from kernelshift.tables.spellings import TRUTH

SAMPLE_ROWS = 2000
MOST_DISTINCT = 20_000
"""So many distinct values of a column are read where its first rows leave a doubt."""
_ENOUGH_ROWS = 20  # Among fewer, distinct or consecutive values may be chance.
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_])|[a-z](Id|ID)$")
_SERIAL_NAME = re.compile(
    r"(?i:(^|[\W_])(no|nr|num|number|key|index|row|serial|rownum|rownumber|ref|account)\.?$)"
    r"|[a-z](No|Nr|Num|Number|Key|Index|Ref)$"
)
_VARIABLE_NAME = re.compile(r"[a-z]\d*|\d+", re.I)
_CODE = r"^(0[0-9]+|[0-9]{16,})$"  # Digits that a float would change.
# O and I would be mistyped digits, and K and M thousands and millions.
_LETTERED_CODE = re.compile(r"[A-HJ-NP-Z][A-Z]?[0-9]{2,}(\.[0-9]+)?|[0-9]{4,}[A-HJLNP-Z]")
_LONG_COUNT, _YEARS_END = 300, 3000
_FRACTION = re.compile(r"-?[0-9]+[.,]0*[1-9][0-9]*")
_FEW_LEVELS = 12
_JUDGED_ROWS = 300
_UNSPACED_SCRIPT = re.compile("[\u3040-\u30ff\u3400-\u9fff]{2}")


def infer_kind(
    name: str, cells: Cells, missing: Sequence[str], date_format: str | None, *, typed: bool
) -> Kind | None:
    """A column's kind, or None without values. `typed` means that strings are meant as strings."""
    if pa.types.is_floating(cells.type) and starts_with_fraction(cells):
        return "number"
    categorical = pa.types.is_dictionary(cells.type)
    cells = plain(name, cells)
    if is_time(cells):
        return "date"
    numbers = plain_numbers(cells)
    if numbers is not None and not categorical and (numbers != np.rint(numbers)).any():
        return "number"  # The usual case, and there may be thousands.

    text = to_strings(cells, missing).drop_null()
    quantities = to_strings(text, missing, MISSING_QUANTITY).drop_null()[:SAMPLE_ROWS]
    if len(quantities) == 0:
        return "category" if len(pc.unique(text)) > 1 else None
    if date_format and _fits(quantities[0].as_py(), date_format):
        return "date"
    named_id = is_named_id(name)
    numbers = None if categorical else plain_numbers(quantities)
    if numbers is None:
        may_be_quantity = not (categorical or named_id)
        if may_be_quantity and (kind := _quantity_kind(quantities.to_pylist(), typed)):
            return kind
    elif (numbers != np.round(numbers)).any():
        return "number"
    elif not named_id and not pc.any(pc.match_substring_regex(quantities, _CODE)).as_py():
        return "id" if _identifies_rows(name, numbers) else "number"
    return _string_kind(name, text[:SAMPLE_ROWS].to_pylist(), named_id=named_id)


def is_named_id(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def names_identifier(name: str) -> bool:
    return bool(_ID_NAME.search(name) or _SERIAL_NAME.search(name))


def plain_numbers(cells: Cells) -> np.ndarray | None:
    """The values, if all are numbers or are spelled as a program would."""
    if not (is_numeric(cells) or is_text(cells)):
        return None
    try:
        cells[:8].cast(pa.float64(), safe=False)  # Arrow words an error for every cell that fails.
        numbers = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return numbers[~np.isnan(numbers)]


def may_identify_rows(name: str, numbers: np.ndarray | None) -> bool:
    """Whether these are enough whole numbers, none of which repeats."""
    if numbers is None or len(numbers) < _ENOUGH_ROWS or _VARIABLE_NAME.fullmatch(name):
        return False
    return bool((numbers == np.round(numbers)).all()) and len(np.unique(numbers)) == len(numbers)


def _identifies_rows(name: str, numbers: np.ndarray) -> bool:
    """Whole numbers that never repeat, and count something or go by a name like `order_no`."""
    if not may_identify_rows(name, numbers):
        return False
    return bool(_SERIAL_NAME.search(name)) or are_serial(numbers)


def are_serial(distinct: np.ndarray) -> bool:
    """Whether distinct whole numbers lie too close together to be measurements, in any order.

    Measurements repeat about half as often as they differ by 1, so these would have repeated. A
    short run of ages or years, one to a row, does not start where a count would.
    """
    if len(distinct) < _LONG_COUNT and 1 < distinct.min() < _YEARS_END:
        return False
    return bool(np.count_nonzero(np.diff(np.sort(distinct)) == 1) >= _ENOUGH_ROWS - 1)


def starts_with_fraction(cells: Cells) -> bool:
    """A quick sign of plain measurements, of which a file may have thousands."""
    first = cells[0].as_py() if len(cells) else None
    if isinstance(first, str):
        return bool(_FRACTION.fullmatch(first))
    return isinstance(first, float) and first % 1 > 0


def holds_durations(name: str, cells: Cells) -> bool:
    """Whether a column of numbers is written as lengths of time, or as times of day."""
    if pa.types.is_duration(cells.type):
        return True
    if is_numeric(cells) or not is_text(cells := plain(name, cells)):
        return False
    if cells[0].is_valid and cells[0].as_py().replace(".", "").lstrip("-").isdigit():
        return False
    texts = to_strings(cells, (), MISSING_QUANTITY).drop_null()[:_JUDGED_ROWS].to_pylist()
    found = [text for text in texts if duration_seconds(text) is not None]
    by_colons = {text.count(":"): text for text in found if not re.search("[.,mM]", text)}
    if {1, 2} <= by_colons.keys():
        raise InvalidInput(
            f"Column {name!r}: beside {by_colons[2]!r}, {by_colons[1]!r} is ambiguous, as it may "
            "start with hours or with minutes. Write all of them as 01:02:03."
        )
    return 2 * len(found) > len(texts)


def holds_booleans(name: str, cells: Cells) -> bool:
    cells = plain(name, cells).drop_null()
    if not len(cells) or key(cells[0].as_py()) not in (*TRUTH, *MISSING):
        return False
    words = pc.unique(cells)[: _FEW_LEVELS + 1].to_pylist()
    return set(map(key, words)) <= {*TRUTH, *MISSING}


def has_lettered_codes(texts: list[str]) -> bool:
    """Whether all of these distinct values that are no numbers are codes, and some are."""
    words = _words_among(texts)
    return bool(words) and all(map(_LETTERED_CODE.fullmatch, words))


def _fits(text: str, date_format: str) -> bool:
    """Plain digits fit too many formats; they are dates only by `kinds`."""
    try:
        return not number_readings(text) and not math.isnan(parse_date(text, date_format))
    except ValueError:
        return False


def _quantity_kind(texts: list[str], typed: bool) -> Kind | None:
    """Numbers or dates with stray words among them are still that, so the words get reported."""
    counts = Counter(texts[:_JUDGED_ROWS])
    numbers = [text for text in counts if _is_number(text)]
    if any(re.match(_CODE, text) for text in numbers):
        return None

    def prevail(values: list[str]) -> bool:
        most_cells = 2 * sum(counts[text] for text in values) >= counts.total()
        return most_cells or (len(values) >= 10 and len(counts) - len(values) <= 3)

    if prevail(numbers):
        return "category" if _are_codes(Counter(texts), typed) else "number"
    durations = [text for text in counts if duration_seconds(text) is not None]
    # Among a few choices, such as 24h and 48h, "never" is one more.
    if prevail(durations) and (len(durations) == len(counts) or len(counts) > _FEW_LEVELS):
        return "number"
    dates = [text for text in counts if iso_date(text) is not None or date_readings(text)]
    return "date" if prevail(dates) else None


def _is_number(text: str) -> bool:
    return len(text) < 40 and bool(number_readings(text))


def _words_among(texts: Iterable[str]) -> list[str]:
    return [text for text in texts if text.strip("0123456789.,") and not _is_number(text)]


def _are_codes(counts: Counter[str], typed: bool) -> bool:
    """Whether the words among these numbers are values like them, as V57 is beside 250.01.

    So is 3+ beside 0, 1 and 2. Measurements seldom repeat, and a word among those is a fault.
    """
    if not (words := _words_among(counts)):
        return False
    codes = sum(counts[text] for text in words if _LETTERED_CODE.fullmatch(text))
    if codes >= 0.8 * sum(counts[text] for text in words):
        return typed or len(counts) <= 0.8 * counts.total()
    recur = typed or all(counts[text] > 1 for text in words)
    return recur and len(counts) <= _FEW_LEVELS and counts.total() >= _ENOUGH_ROWS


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
