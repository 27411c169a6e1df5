"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from typing import Any

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")


def write_csv(columns: Mapping[str, Iterable[Any]], *, header: bool = True) -> bytes:
    """UTF-8 CSV of equally long columns. Text that would run as a formula gets a leading '."""
    text = io.StringIO()
    writer = csv.writer(text)
    if header:
        writer.writerow(_defused(columns))
    writer.writerows(zip(*map(_defused, columns.values()), strict=True))
    return text.getvalue().encode()


def _defused(values: Any) -> list[Any]:
    values = values.tolist() if hasattr(values, "tolist") else values
    return [
        f"'{value}"
        if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
        else value
        for value in values
    ]
