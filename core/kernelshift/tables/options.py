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
            yield table

    def check(self, **counts: int) -> None:
        for name, count in counts.items():
            if count > (limit := getattr(self, name)):
                what = "bytes once decompressed" if name == "bytes" else name.replace("_", " ")
                hint = " Is the right column the label?" if name == "classes" else ""
                raise LimitExceeded(f"The data has more than the limit of {limit:,} {what}.{hint}")
