"""How one input column becomes features. These are stored in model files.

`encode` takes a column as Arrow cells, or as a list of JSON values, which is quicker for few rows.
It returns the features, and what it could not read.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, FiniteFloat, PositiveInt
from pydantic.dataclasses import dataclass

from kernelshift.arrays import Array
from kernelshift.tables import convert
from kernelshift.tables.cells import LARGEST_NUMBER, BadCell, parse_date
from kernelshift.tables.columns import Column
from kernelshift.tables.parts import GAP, UNSEEN, Coded, Entries
from kernelshift.tables.spellings import Vocabulary
from kernelshift.tables.text import tf_idf

DAY = 86_400.0
Cycle = Literal["day", "week", "year"]
CYCLE_SECONDS: dict[Cycle, float] = {"day": DAY, "week": 7 * DAY, "year": 365.2425 * DAY}


def numbers_of(values: Any, column: Column) -> np.ndarray:
    """A number column's values, or a date column's in seconds; NaN where missing."""
    if not isinstance(values, list):
        to_floats = convert.to_seconds if column.kind == "date" else convert.to_numbers
        return to_floats(convert.plain(column.name, values), column)
    if column.kind == "date":
        return convert.parse_each(
            values, column, partial(parse_date, date_format=column.date_format)
        )
    with suppress(TypeError, ValueError, OverflowError):
        if (numbers := np.array(values, np.float64)).ndim == 1:
            return convert.checked_numbers(numbers, column)
    parse = partial(convert.parse_quantity, column)
    return convert.checked_numbers(convert.parse_each(values, column, parse), column)


def _are_complete(values: list[Any]) -> bool:
    """All are numbers within range. For few rows this is far quicker than numpy's checks."""
    try:
        return sum(map(math.fabs, values)) <= LARGEST_NUMBER
    except (TypeError, OverflowError):
        return False


def _gaps(numbers: np.ndarray) -> np.ndarray | None:
    missing = np.isnan(numbers)
    return missing if np.count_nonzero(missing) else None


def _unread(strings: list[str], positions: np.ndarray, entries: Entries) -> np.ndarray | None:
    """A string is a gap if it is empty, and otherwise unseen if it set no feature."""
    unread = np.full(len(positions), UNSEEN, np.uint8)
    unread[entries.rows] = 0
    if "" in strings:
        unread[np.array([not text for text in strings])[positions]] = GAP
    return unread if np.count_nonzero(unread) else None


def strings_of(values: Any, column: Column) -> tuple[list[str], np.ndarray]:
    """Strings, empty where missing, and each row's position among them."""
    if isinstance(values, list):
        missing = convert.missing_spellings(column.missing)
        texts = convert.texts(column.name, values)
        strings = ["" if text.strip().lower() in missing else text for text in texts]
        return strings, np.arange(len(values))
    cells = convert.to_strings(convert.plain(column.name, values), column.missing)
    strings, positions = convert.distinct(cells)
    return [string or "" for string in strings], positions


@dataclass(frozen=True)
class Number:
    """The number less `centre`, over `scale`; then, with `flag`, whether it was missing."""

    fill: FiniteFloat | None = None
    """What stands in for a missing value. Without it, a missing value is refused."""
    flag: bool = False
    centre: FiniteFloat = 0.0
    scale: Annotated[FiniteFloat, Field(gt=0)] = 1.0
    bounds: tuple[FiniteFloat, FiniteFloat] | None = None
    """Values are held within these, if the source had strays far beyond them."""
    type: Literal["number"] = "number"

    @property
    def indicators(self) -> Sequence[bool]:
        return (False, True) if self.flag else (False,)

    @property
    def gap_feature(self) -> int | None:
        """Which of the features marks a missing value, if one does."""
        return 1 if self.flag else None

    def encode(self, values: Any, column: Column) -> Coded:
        if isinstance(values, list) and not column.missing and _are_complete(values):
            return self._scaled(np.array(values, np.float64), False), None
        numbers = numbers_of(values, column)
        return self.of_numbers(numbers, column), _gaps(numbers)

    def of_numbers(self, numbers: np.ndarray, column: Column) -> np.ndarray:
        missing = np.isnan(numbers)
        if np.count_nonzero(missing):
            if self.fill is None:
                problem = "is missing, and this model cannot fill gaps."
                raise BadCell(int(missing.argmax()), column.name, "NaN", problem)
            numbers = np.where(missing, self.fill, numbers)
        return self._scaled(numbers, missing)

    def _scaled(self, numbers: np.ndarray, missing: np.ndarray | bool) -> np.ndarray:
        if self.bounds:
            numbers = numbers.clip(*self.bounds)
        if self.centre != 0 or self.scale != 1:
            numbers = (numbers - self.centre) / self.scale
        if not self.flag:
            return numbers[None]
        features = np.empty((2, len(numbers)))
        features[0], features[1] = numbers, missing
        return features

    def describe(self) -> str:
        filled = "" if self.fill is None else "; a missing value counts as the median"
        return f"used as a number{filled}" + (" and is flagged" if self.flag else "")


@dataclass(frozen=True)
class Category:
    """An indicator for each level, of which "" is the missing value. Others are all zero."""

    levels: Annotated[tuple[str, ...], Field(min_length=1)]
    spellings: tuple[str, ...] = ()
    """Each level as the data most often spells it, for display. Empty in some model files."""
    type: Literal["category"] = "category"

    def __post_init__(self) -> None:
        if len(self.spellings) not in (0, len(self.levels)):
            raise ValueError("a category needs one spelling for each level")

    @property
    def indicators(self) -> Sequence[bool]:
        return (True,) * len(self.levels)

    @property
    def gap_feature(self) -> int | None:
        return self.levels.index("") if "" in self.levels else None

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.spellings or self.levels)

    def encode(self, values: Any, column: Column) -> Coded:
        strings, positions = strings_of(values, column)
        found = list(map(self._vocabulary.find, strings))
        for position, matches in enumerate(found):
            if len(matches) > 1:
                problem = f"may stand for {len(matches)} categories. Spell it as in training."
                row = int(np.argmax(positions == position))
                raise BadCell(row, column.name, strings[position], problem)
        levels = np.array([matches[0] if matches else -1 for matches in found], int)[positions]
        (rows,) = (levels >= 0).nonzero()
        entries = Entries(rows, levels[rows], np.ones(len(rows)))
        is_read = len(rows) == len(positions) and "" not in strings
        return entries, None if is_read else _unread(strings, positions, entries)

    def describe(self) -> str:
        missing = ", one of them for a missing value" if "" in self.levels else ""
        return f"{len(self.levels)} indicators{missing}; an unseen category sets none"


@dataclass(frozen=True)
class Date:
    """Days since 1970, held within `span`; then a point on a circle for each cycle."""

    trend: Number | None
    span: tuple[FiniteFloat, FiniteFloat]
    cycles: tuple[Cycle, ...] = ()
    type: Literal["date"] = "date"

    @property
    def indicators(self) -> Sequence[bool]:
        return (*(self.trend.indicators if self.trend else ()), *(True, True) * len(self.cycles))

    @property
    def gap_feature(self) -> int | None:
        return self.trend.gap_feature if self.trend else None

    def encode(self, values: Any, column: Column) -> Coded:
        seconds = numbers_of(values, column)
        parts = []
        if self.trend:
            # Production lies in the future, where a kernel would see nothing familiar.
            parts.append(self.trend.of_numbers((seconds / DAY).clip(*self.span), column))
        for cycle in self.cycles:
            angle = 2 * np.pi * (seconds / CYCLE_SECONDS[cycle] % 1)
            parts.append(np.where(np.isnan(angle), 0.0, [np.sin(angle), np.cos(angle)]))
        return np.concatenate(parts) if parts else np.empty((0, len(seconds))), _gaps(seconds)

    def describe(self) -> str:
        uses = ["a point in time, held within the training period"] if self.trend else []
        return "used as " + ", and as ".join(
            uses + [f"the time of {cycle}" for cycle in self.cycles]
        )


@dataclass(frozen=True)
class Text:
    terms: Annotated[tuple[str, ...], Field(min_length=1)]
    idf: Array
    type: Literal["text"] = "text"

    def __post_init__(self) -> None:
        if self.idf.shape != (len(self.terms),) or not (self.idf > 0).all():
            raise ValueError("a text column needs one positive weight for each term")

    @property
    def indicators(self) -> Sequence[bool]:
        return (True,) * len(self.terms)

    @property
    def gap_feature(self) -> int | None:
        return None

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {term: position for position, term in enumerate(self.terms)}

    def encode(self, values: Any, column: Column) -> Coded:
        strings, positions = strings_of(values, column)
        entries = tf_idf(strings, self._positions, self.idf)
        if len(strings) != len(positions):
            entries = entries.take(positions)
        return entries, _unread(strings, positions, entries)

    def describe(self) -> str:
        return f"TF-IDF of {len(self.terms):,} words and word pairs from both domains"


@dataclass(frozen=True)
class Block:
    """A matrix of unnamed numbers, passed on as it is."""

    width: PositiveInt
    type: Literal["block"] = "block"

    def describe(self) -> str:
        return f"{self.width:,} numbers, used as they are"


@dataclass(frozen=True)
class LeftOut:
    reason: str
    type: Literal["left_out"] = "left_out"

    def describe(self) -> str:
        return f"left out: {self.reason}"


Features = Number | Category | Date | Text
Coding = Annotated[Features | Block | LeftOut, Field(discriminator="type")]
