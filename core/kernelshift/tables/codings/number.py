"""The coding of a number."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, FiniteFloat
from pydantic.dataclasses import dataclass

from kernelshift.tables import convert
from kernelshift.tables.cells import LARGEST_NUMBER, BadCell, parse_date
from kernelshift.tables.columns import Column
from kernelshift.tables.encoded import Coded

# Arrow reads more dates than this sooner than Python does.
FEW_DATES = 100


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
    kinds: ClassVar = ("number",)
    cost: ClassVar = 30

    @property
    def indicators(self) -> Sequence[bool]:
        return (False, True) if self.flag else (False,)

    def encode(self, values: Any, column: Column) -> Coded:
        if isinstance(values, list) and not column.missing and _are_complete(values):
            return self._scaled(np.array(values, np.float64), False), None
        numbers = numbers_of(values, column)
        return self.of_numbers(numbers, column), gaps_in(numbers)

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


def numbers_of(values: Any, column: Column) -> np.ndarray:
    """A number column's values, or a date column's in seconds; NaN where missing."""
    if not isinstance(values, list):
        to_floats = convert.to_seconds if column.kind == "date" else convert.to_numbers
        return to_floats(convert.plain(column.name, values), column)
    if column.kind == "date":
        if len(values) > FEW_DATES and {str, type(None)}.issuperset(map(type, values)):
            return numbers_of(convert.as_cells(column.name, values), column)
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


def gaps_in(numbers: np.ndarray) -> np.ndarray | None:
    missing = np.isnan(numbers)
    return missing if np.count_nonzero(missing) else None
