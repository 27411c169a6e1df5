"""What a user can say about a file, and how large a file may be."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from kernelshift.errors import InvalidInput
from kernelshift.tables.cells import fold
from kernelshift.tables.columns import Kind
from kernelshift.tables.table import Table

Format = Literal["csv", "tsv", "parquet", "arrow", "xlsx", "jsonl", "svmlight"]

MIB = 2**20
LONGEST_ROW = 4 * MIB
LONGEST_NAME = 10_000  # Characters, of a column or a class.
# What cannot be read in blocks may unpack to this much, plus so many times the size of its file.
AT_ONCE_BYTES, AT_ONCE_RATIO = 64 * MIB, 100


@dataclass(frozen=True)
class ReadOptions:
    """Each option overrides what is otherwise inferred."""

    format: Format | None = None
    label: str | None = None
    kinds: dict[str, Kind] = field(default_factory=dict)
    date_format: str | None = None
    """A `strptime` format, "unix" (seconds) or "spreadsheet" (serial days)."""
    missing: tuple[str, ...] = ()
    """More codes for a missing value, each `code` or `column:code`."""
    decimal: Literal[".", ","] | None = None
    separator: str | None = None
    encoding: str = "utf-8"
    header_row: int | None = None
    """The header's row, counted from 1; 0 if the file has no header."""
    sheet: str | None = None
    keep: tuple[str, ...] = ()
    """Columns to pass on as identifiers, when reading by a stored schema."""

    def missing_codes(self, column: str, columns: set[str]) -> tuple[str, ...]:
        """The codes that hold for `column`, given the folded names of all columns."""
        codes = []
        for entry in self.missing:
            name, colon, code = entry.rpartition(":")
            if not colon or fold(name) not in columns:
                codes.append(entry)
            elif fold(name) == fold(column):
                codes.append(code)
        return tuple(codes)


class LimitExceeded(InvalidInput):
    """The input is larger than the operator allows."""


@dataclass(frozen=True)
class Limits:
    rows: int = sys.maxsize
    columns: int = sys.maxsize
    sparse_columns: int = 2**31 - 1
    classes: int = sys.maxsize
    bytes: int = sys.maxsize
    """The size after decompression."""

    @property
    def most_classes(self) -> int | None:
        return None if self.classes == sys.maxsize else self.classes

    def checked(self, blocks: Iterable[Table]) -> Iterator[Table]:
        """Pass the blocks on while their rows and classes stay within the limits."""
        rows = 0
        for table in blocks:
            rows += len(table)
            # An empty cell may take no room in the file; it counts as the byte it takes in a CSV.
            self.check(rows=rows, classes=len(table.classes), bytes=rows * len(table.columns))
            check_names((label for label in table.classes if isinstance(label, str)), "class")
            yield table

    def check_at_once(self, size: int, file_size: int, part: str, remedy: str) -> None:
        """`part` of a file takes `size` bytes in memory. Only a service limits that."""
        limit = AT_ONCE_BYTES + AT_ONCE_RATIO * file_size
        if self.bytes < sys.maxsize and size > limit:
            raise LimitExceeded(
                f"{part} would take {size:,} bytes at once, and the limit for a file of this size "
                f"is {limit:,}. {remedy}"
            )

    def check(self, **counts: int) -> None:
        for name, count in counts.items():
            if count > (limit := getattr(self, name)):
                what = "bytes once decompressed" if name == "bytes" else name.replace("_", " ")
                hint = " Is the right column the label?" if name == "classes" else ""
                raise LimitExceeded(f"The data has more than the limit of {limit:,} {what}.{hint}")


def check_names(names: Iterable[str], what: str) -> None:
    if max(map(len, names), default=0) > LONGEST_NAME:
        raise LimitExceeded(f"A {what}'s name is over the limit of {LONGEST_NAME:,} characters.")


def row_too_long(place: str) -> LimitExceeded:
    return LimitExceeded(f"{place} is longer than the limit of {LONGEST_ROW:,} bytes.")
