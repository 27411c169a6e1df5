"""What one cell means, however it is spelled. Errors are `ValueError`s that end a sentence."""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Any

from kernelshift.errors import BadRow, InvalidInput

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n", "?")
# "None" and "-" are real categories and classes, but never numbers or dates.
MISSING_QUANTITY = (*MISSING, "none", "nil", "missing", "n.a.", "-nan", ".", "-", "--", "\u2014")
LARGEST_NUMBER = 1e100  # Sums of squares stay finite.

_WHOLE = re.compile(r"[+-]?(0|[1-9][0-9]{0,17})(\.0*|,00?)?")
_EXPONENT = re.compile(r"[+-]?[0-9]\.[0-9]+e[+-][0-9]{2}")
_CURRENCY = re.compile(r"^([+-]?)[$€£¥₹] ?| ?[$€£¥₹]$")
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?[0-9])(?P<whole>[1-9][0-9]{{0,2}}([{groups} '][0-9]{{3}})+|[0-9]*)"
        rf"([{mark}][0-9]*)?(e[+-]?[0-9]+)?"
    )
    for mark, groups in (".,", ",.")
}

_EPOCH = datetime(1970, 1, 1)
_YEAR_1980, _YEAR_2100 = 3.2e8, 4.1e9
_COUNTED_DATES = {"unix": (_EPOCH, 1), "spreadsheet": (datetime(1899, 12, 30), 86_400)}
_CLOCK = re.compile(r",?[ t]([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}(?:\.[0-9]+)?))? ?([ap]m)?$", re.I)
_DURATION = re.compile(
    r"(?P<minus>-(?![0-9]+ days?))?(?:(?P<days>-?[0-9]{1,9}) days?,? \+?)?"
    r"(?P<hours>[0-9]{1,9}):(?P<minutes>[0-5][0-9])(?::(?P<seconds>[0-5][0-9]))?"
    r"(?P<fraction>[.,][0-9]{1,9})? ?(?P<half>[ap]m)?"
)
_ISO_DURATION = re.compile(
    r"p(?:([0-9]{1,9})d)?t(?=[0-9])(?:([0-9]{1,9})h)?(?:([0-9]{1,9})m)?"
    r"(?:([0-9]{1,9}(?:\.[0-9]{1,9})?)s)?"
)
_UNITS = {"d": 86_400, "h": 3600, "min": 60, "m": 60, "sec": 1, "ms": 0.001, "s": 1}
_WITH_UNIT = re.compile(
    rf"([0-9]{{1,9}}(?:\.[0-9]{{1,9}})?) ?({'|'.join(sorted(_UNITS, key=len)[::-1])}) ?"
)
# Alone, 5m may be metres, and 30s an age.
_UNCLEAR_UNIT = re.compile(r"[0-9.]+( ?[md]|s)")
# A compact date such as 202401311200 must not pass for a count of milliseconds.
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d([0-5]\d){0,2})?")
_DATE_SHAPE = re.compile(r"\w{1,9}[-/. ]\w{1,9},?[-/. ][0-9]{1,4}")
_UNMISTAKABLE = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
)
DAY_MONTH_FORMATS: tuple[str, ...] = (
    *("%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y"),
    *("%d-%m-%Y", "%m-%d-%Y"),
)


class BadCell(BadRow):
    """A value that its column cannot hold."""

    def __init__(self, row: int, column: str, value: Any, problem: str) -> None:
        super().__init__(row, f"column {column!r}: {as_text(value)[:60]!r} {problem}")
        self.args = row, column, value, problem
        self.column, self._problem = column, problem

    def __str__(self) -> str:
        return f"Row {self.row + 1}, {self.fault}"

    def without_value(self) -> InvalidInput:
        """The same refusal, for a reader who may not see the rows."""
        return InvalidInput(
            f"Row {self.row + 1}, column {self.column!r}: the value {self._problem}"
        )


def as_text(value: Any) -> str:
    """The value as a CSV file would hold it; empty if it is missing."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 2**63:
            return str(int(value))
        return "" if math.isnan(value) else str(value)
    return str(value)


def fold(text: str) -> str:
    """Text without its differences of case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def key(value: Any) -> str:
    """What makes two categories or labels the same: 1 is 1.0, " Yes." is "yes"; "007" is not 7."""
    text = fold(as_text(value))
    text = text.removesuffix(".") or text
    if whole := _WHOLE.fullmatch(text):
        return str(int(text[: whole.end(1)]))
    return as_text(float(text)) if _EXPONENT.fullmatch(text) else text


def number_readings(text: str) -> dict[str, float]:
    """The number that `text` spells under each decimal mark that fits it."""
    text = fold(text).replace("\u2212", "-")
    if text[:1].isalpha():
        return {}
    text = _CURRENCY.sub(lambda currency: currency[1] or "", text)
    if text.startswith("(") and text.endswith(")"):
        text = "-" + _CURRENCY.sub("", text[1:-1])
    elif text.endswith("-") and not text[:-1].isdigit():  # 3.50- is from a ledger, 2- is a grade.
        text = "-" + text[:-1]
    divisor = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").rstrip()
    readings = {}
    for mark, pattern in _NUMBER.items():
        if match := pattern.fullmatch(text):
            start, end = match.span("whole")
            digits = re.sub("[^0-9]", "", match["whole"])
            readings[mark] = float(text[:start] + digits + text[end:].replace(",", ".")) / divisor
    return readings


def duration_seconds(text: str) -> float | None:
    """The seconds in 00:12:31, 8:30 PM, 2 days 01:00:00, PT12M31S or 4h 5m; otherwise None.

    Two parts are hours and minutes, unless a fraction shows that they end in seconds.
    """
    text = fold(text)
    if iso := _ISO_DURATION.fullmatch(text):
        parts = zip(iso.groups("0"), (86_400, 3600, 60, 1), strict=True)
        return sum(float(count) * unit for count, unit in parts)
    if text and not _WITH_UNIT.sub("", text) and not _UNCLEAR_UNIT.fullmatch(text):
        return sum(float(count) * _UNITS[unit] for count, unit in _WITH_UNIT.findall(text))
    if not (clock := _DURATION.fullmatch(text)):
        return None
    hours = int(clock["hours"])
    if clock["half"]:
        hours = hours % 12 + 12 * (clock["half"] == "pm")
    total = float(60 * hours + int(clock["minutes"]))
    if clock["seconds"] or not clock["fraction"]:
        total = 60 * total + int(clock["seconds"] or 0)
    total += float((clock["fraction"] or "0").replace(",", "."))
    return 86_400 * int(clock["days"] or 0) + (-total if clock["minus"] else total)


def parse_number(text: str, decimal: str | None = None) -> float:
    """NaN for a missing value. Without `decimal`, 1.234 has a decimal point and 1,234 fails."""
    if fold(text) in MISSING_QUANTITY:
        return math.nan
    readings = number_readings(text)
    if not readings:
        raise ValueError(
            "is not a number. Correct it, or leave it empty if it stands for no value. A file's "
            "`missing` can name it, and an upload's `kinds` can make the column a category."
        )
    if decimal is None and "," in text and len(set(readings.values())) > 1:
        raise ValueError(
            "may hold a decimal or a thousands comma. Write it without a comma or, for a file, "
            "set `decimal` to ',' or '.'."
        )
    if decimal is not None and decimal not in readings:
        raise ValueError(f"is not a number with the decimal mark {decimal!r} (see `decimal`).")
    return readings[decimal or next(iter(readings))]


def seconds(moment: date) -> float:
    """The seconds since 1970. A time without a zone counts as UTC, wherever this runs."""
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    return (moment - _EPOCH.replace(tzinfo=moment.tzinfo and UTC)).total_seconds()


def date_readings(
    text: str, formats: tuple[str, ...] = DAY_MONTH_FORMATS + _UNMISTAKABLE
) -> dict[str, float]:
    """The time that `text` spells under each of the usual formats that fits it."""
    day, time = text.strip(), 0.0
    if clock := _CLOCK.search(day):
        hour, half = int(clock[1]), (clock[4] or "").lower()
        hour = hour % 12 + 12 * (half == "pm") if half else hour
        day, time = day[: clock.start()], hour * 3600 + int(clock[2]) * 60 + float(clock[3] or 0)
    if not _DATE_SHAPE.fullmatch(day):
        return {}
    return {name: midnight + time for name, midnight in _day_readings(day, formats)}


@lru_cache(maxsize=4096)  # Days repeat, and each try costs microseconds.
def _day_readings(day: str, formats: tuple[str, ...]) -> list[tuple[str, float]]:
    return [(name, time) for name in formats if (time := _strptime(day, name)) is not None]


def _strptime(text: str, date_format: str) -> float | None:
    try:
        return seconds(datetime.strptime(text, date_format))
    except (ValueError, re.error):
        return None


def iso_date(text: str) -> float | None:
    with suppress(ValueError):
        if text[4:5] == "-":
            return seconds(datetime.fromisoformat(text.removesuffix(" UTC")))
    return None


def epoch_date(text: str) -> float | None:
    """The time of a count since 1970, if its size shows the unit. pandas writes milliseconds."""
    if not (whole := re.fullmatch(r"(-?[0-9]{1,19})(\.[0-9]*)?", text)):
        return None
    count = float(text)
    if count % 86_400_000 == 0 and abs(count) < _YEAR_2100 * 1e3:
        return count / 1e3
    if _COMPACT_DATE.fullmatch(whole[1]):
        return None
    if abs(count) < _YEAR_2100:
        return count if count > _YEAR_1980 else None
    return next((count / unit for unit in (1e3, 1e6, 1e9) if abs(count) < _YEAR_2100 * unit), None)


def parse_date(text: str, date_format: str | None = None) -> float:
    """Seconds since 1970; NaN for a missing value. ISO 8601 and epochs are always understood."""
    text = text.strip()
    if text.lower() in MISSING_QUANTITY:
        return math.nan
    if date_format in _COUNTED_DATES:
        origin, unit = _COUNTED_DATES[date_format]
        with suppress(ValueError, OverflowError):
            return seconds(origin + timedelta(seconds=float(text) * unit))
    elif date_format and (time := _strptime(text, date_format)) is not None:
        return time
    if (time := iso_date(text)) is not None or (time := epoch_date(text)) is not None:
        return time
    if date_format:
        if readings := date_readings(text, (date_format, *_UNMISTAKABLE)):
            return next(iter(readings.values()))
        raise ValueError(f"is not a date like 2024-01-31 or its `date_format`, {date_format}.")
    times = set(date_readings(text).values())
    if len(times) > 1:
        raise ValueError(
            "is an ambiguous date: the day or the month may come first. "
            "Write it as 2024-01-31 or, for a file, set `date_format` to %d/%m/%Y or the like."
        )
    if not times:
        raise ValueError(
            "is not a date. Write it as 2024-01-31, or leave it empty if it stands for no value. "
            "For a file, `date_format` and `missing` can say how it is written."
        )
    return times.pop()
