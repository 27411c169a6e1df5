"""The coding of a category."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from kernelshift.arrays import Many
from kernelshift.tables import convert
from kernelshift.tables.cells import BadCell
from kernelshift.tables.columns import Column
from kernelshift.tables.encoded import GAP, UNSEEN, Coded, Entries
from kernelshift.tables.spellings import Vocabulary


@dataclass(frozen=True)
class Category:
    """An indicator for each level, of which "" is the missing value. Others are all zero."""

    levels: Annotated[Many[str], Field(min_length=1)]
    spellings: Many[str] = ()
    """Each level as the data most often spells it, for display. Empty in some model files."""
    type: Literal["category"] = "category"
    kinds: ClassVar = ("category",)
    cost: ClassVar = 3000

    def __post_init__(self) -> None:
        if len(self.spellings) not in (0, len(self.levels)):
            raise ValueError("a category needs one spelling for each level")

    @property
    def indicators(self) -> Sequence[bool]:
        return (True,) * len(self.levels)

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
        return entries, None if is_read else unread_cells(strings, positions, entries)

    def describe(self) -> str:
        missing = ", one of them for a missing value" if "" in self.levels else ""
        return f"{len(self.levels)} indicators{missing}; an unseen category sets none"


def strings_of(values: Any, column: Column) -> tuple[list[str], np.ndarray]:
    """Strings, empty where missing, and each row's position among them."""
    if isinstance(values, list):
        missing = convert.missing_spellings(column.missing)
        texts, positions = convert.distinct_texts(column.name, values)
        return ["" if text.strip().lower() in missing else text for text in texts], positions
    cells = convert.to_strings(convert.plain(column.name, values), column.missing)
    strings, positions = convert.distinct(cells)
    return [string or "" for string in strings], positions


def unread_cells(strings: list[str], positions: np.ndarray, entries: Entries) -> np.ndarray | None:
    """A string is a gap if it is empty, and otherwise unseen if it set no feature."""
    unread = np.full(len(positions), UNSEEN, np.uint8)
    unread[entries.rows] = 0
    if "" in strings:
        unread[np.array([not text for text in strings])[positions]] = GAP
    return unread if np.count_nonzero(unread) else None
