"""Choose each column's coding from the source and target rows, whatever their order."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kernelshift.arrays import sample_indices
from kernelshift.errors import InvalidInput
from kernelshift.parallel import slices
from kernelshift.strays import stray_bounds
from kernelshift.tables.cells import BadCell, key
from kernelshift.tables.codings import Coding, LeftOut
from kernelshift.tables.codings.category import Category, strings_of
from kernelshift.tables.codings.date import CYCLE_SECONDS, DAY, Date
from kernelshift.tables.codings.number import Number, numbers_of
from kernelshift.tables.codings.text import Text, fit_vocabulary
from kernelshift.tables.columns import Column, match_names
from kernelshift.tables.convert import Cells
from kernelshift.tables.relevance import (
    domain_markers,
    levels_predict,
    lie_apart,
    names_people,
    predicts,
    timestamps,
)
from kernelshift.tables.spellings import Vocabulary, cased, group_spellings
from kernelshift.tables.table import Table
from kernelshift.tables.wide import by_column

MOST_LEVELS = 1000
_MOST_DENSE_INDICATORS = 500
_MOST_TEXTS = 50_000  # The vocabulary is built from so many texts of each domain.
_NUMBERS_AT_ONCE = 2**18
_FLAGGED_SHARE = 0.01
_FEWEST_ROWS = 20  # Fewer target rows do not show that a column marks the domain.
_FAMILIAR_SHARE = 0.05  # So many of a target's values make a category the source's.
_MANY_LEVELS, _THIN_ROWS = 50, 20  # So many levels, of so few rows each, have to earn their place.

_CONSTANT = LeftOut("it has the same value in every source row")
_NO_VALUES = LeftOut("it has no values in the source")
_NO_TARGET_VALUES = LeftOut("it has no values in the target")
_TIMESTAMP = LeftOut("it is a timestamp, and later rows lie outside the source's period")
_MARKS_DOMAIN = LeftOut("it only tells the source from the target")
_NAMES = LeftOut("it holds people's names")
_THIN = LeftOut("its many values have few rows each, and say nothing about the label")


def spelled_like(source: Table, other: Table, columns: Sequence[Column]) -> Table:
    """The other table, with the source's categories in place of the numbers that stand for them."""
    numbers = [c.name for c in other.columns if c.kind == "number" and not c.empty]
    categories = [c.name for c in source.columns if c.kind == "category" and not c.empty]
    shared = match_names([c.name for c in columns if c.kind == "category"], categories)
    for name, heading in match_names(shared, numbers).items():
        column = Column(heading, "category")
        known = list(_spelling_counts(source.cells(name), column))
        strings, positions = strings_of(other.cells(name), column)
        found = list(map(Vocabulary(known).find, strings))
        is_value = np.array(list(map(bool, strings)))[positions]
        is_new = is_value & np.array([not matches for matches in found])[positions]
        has_numbers = any(text[:1].isdigit() for text in known)
        if is_new.sum() > is_value.sum() / 2 and not has_numbers:
            problem = (
                "is a number, but that column is a category in the source, with other values. "
                "Spell them alike, or leave the column out with `ignore`."
            )
            row = int(is_new.argmax())
            raise BadCell(row, name, strings[positions[row]], problem)
        spellings = [
            known[m[0]] if len(m) == 1 else text for m, text in zip(found, strings, strict=True)
        ]
        cells = pa.array([text or None for text in spellings], pa.string()).take(positions)
        other = other.with_cells(column, cells)
    return other


def choose_codings(
    source: Table, target: Table | None, *, for_model: bool
) -> tuple[tuple[Coding, ...], bool]:
    """The codings of two tables with the same columns, and whether the features are sparse."""
    assert source.data is not None
    fitter = _Fitter(source, target, for_model)
    of_numbers, apart = fitter.fit_numbers([c for c in source.columns if c.kind == "number"])
    codings = {
        column: of_numbers.get(column.name) or fitter.fit(column) for column in source.columns
    }
    if apart := [column for column in apart if isinstance(codings[column], Number)]:
        numbers = [column for column, coding in codings.items() if isinstance(coding, Number)]
        used = sum(not isinstance(coding, LeftOut) for coding in codings.values())
        markers = domain_markers(numbers, apart, fitter.numbers, fitter.classes, used)
        codings |= dict.fromkeys(markers, _MARKS_DOMAIN)
    if all(isinstance(coding, LeftOut) for coding in codings.values()):
        reasons = [f"{column.name!r} is {coding.describe()}" for column, coding in codings.items()]
        raise InvalidInput(f"No column is left to learn from: {'; '.join(reasons[:10])}.")

    levels = sum(len(c.levels) for c in codings.values() if isinstance(c, Category))
    sparse = levels > _MOST_DENSE_INDICATORS or any(isinstance(c, Text) for c in codings.values())
    if sparse:
        codings = {column: fitter.standardised(column, codings[column]) for column in codings}
    return tuple(codings.values()), sparse


class _Fitter:
    def __init__(self, source: Table, target: Table | None, for_model: bool) -> None:
        self._source, self._for_model = source, for_model
        self._tables: list[Any] = [table.data for table in (source, target) if table is not None]
        self.has_target = target is not None and len(target) >= _FEWEST_ROWS

    def classes(self) -> np.ndarray:
        """The number of each source row's class, or -1."""
        numbers = {label: number for number, label in enumerate(self._source.classes)}
        return np.array([numbers.get(label, -1) for label in self._source.labels.tolist()], int)

    def numbers(self, column: Column) -> list[np.ndarray]:
        """A column's numbers in the source, and in the target if there is one."""
        if column.kind == "number":  # A table's numbers have been checked.
            return [table[column.name].to_numpy() for table in self._tables]
        return [numbers_of(table[column.name], column) for table in self._tables]

    def fit_numbers(self, columns: Sequence[Column]) -> tuple[dict[str, Coding], list[Column]]:
        """The number columns' codings by name, and those whose domains lie apart for a model."""
        codings: dict[str, Coding] = {}
        apart: list[Column] = []
        rows = sum(map(len, self._tables))
        for part in slices(len(columns), _NUMBERS_AT_ONCE // max(rows, 1)):
            some = columns[part]
            names = [column.name for column in some]
            domains = [by_column(table.select(names)) for table in self._tables]
            codings.update(zip(names, self._numbers(self._learned(domains)), strict=True))
            if not self._for_model:
                continue
            for i in timestamps(some, domains[0]):
                is_shared = self.has_target and not lie_apart(*(d[i] for d in domains), overlap=0.5)
                if isinstance(codings[names[i]], Number) and not is_shared:
                    codings[names[i]] = _TIMESTAMP
            if self.has_target:
                is_empty = np.isnan(domains[1]).all(axis=1)
                codings |= dict.fromkeys(compress(names, is_empty), _NO_TARGET_VALUES)
                apart += compress(some, lie_apart(*domains))
        return codings, apart

    def fit(self, column: Column) -> Coding:
        """The coding of a column of any other kind."""
        if column.kind == "id":
            return LeftOut("it is an identifier")
        if column.kind in ("category", "text") and self._for_model and names_people(column.name):
            return _NAMES
        if column.kind == "category":
            return self._category(column)
        if column.kind == "text":
            return self._text(column)
        return self._date(self.numbers(column))

    def _learned(self, domains: list[np.ndarray]) -> np.ndarray:
        """The values that a coding goes by."""
        return domains[0] if self._for_model else np.concatenate(domains, axis=-1)

    def _numbers(self, values: np.ndarray) -> list[Number | LeftOut]:
        """A coding for each column, from values of shape (columns, rows)."""
        if not values.size:
            return [_NO_VALUES] * len(values)
        ordered = np.sort(values, axis=1)  # Quicker than np.nanmedian. NaN comes last.
        present = np.sum(~np.isnan(ordered), axis=1)
        places = np.array([(present - 1) // 2, present // 2, present - 1])
        below, above, highest = ordered[np.arange(len(values)), places]
        flags = (values.shape[1] - present) / values.shape[1] >= _FLAGGED_SHARE
        medians, varies = (below + above) / 2, highest > ordered[:, 0]

        def coding(median: float, flag: bool, varies: bool) -> Number | LeftOut:
            if math.isnan(median):
                return _NO_VALUES
            return Number(median, flag) if varies or flag or not self._for_model else _CONSTANT

        return list(map(coding, medians.tolist(), flags.tolist(), varies.tolist()))

    def _date(self, domains: list[np.ndarray]) -> Coding:
        if self._for_model and self.has_target and np.isnan(domains[1]).all():
            return _NO_TARGET_VALUES
        seconds = self._learned(domains)
        (trend,) = self._numbers(seconds[None] / DAY)
        if isinstance(trend, LeftOut):
            return trend
        span = (float(np.nanmin(seconds)) / DAY, float(np.nanmax(seconds)) / DAY)
        if not self._for_model:
            return Date(trend, span)
        # A cycle must have come round twice to be told from the trend, and must bear on the label.
        cycles = tuple(
            cycle
            for cycle, period in CYCLE_SECONDS.items()
            if (span[1] - span[0]) * DAY >= 2 * period
            and predicts(seconds % period, self.classes())
        )
        if self.has_target and lie_apart(domains[0], domains[1], overlap=0.5):
            return Date(None, span, cycles) if cycles else _MARKS_DOMAIN
        return Date(trend, span, cycles)

    def _category(self, column: Column) -> Coding:
        spelled, *others = (_spelling_counts(table[column.name], column) for table in self._tables)
        rows = _rows_by_value(spelled)
        vocabulary, unseen = Vocabulary(names := list(rows)), Counter[str]()
        for text, count in others[0].items() if others else ():
            if not (found := vocabulary.find(text)):
                unseen[text] = count
            elif not self._for_model:
                rows[names[found[0]]] += count
        if not self._for_model:
            rows |= _rows_by_value(unseen)
        elif len(rows) == 1:
            return _NO_VALUES if "" in rows else _CONSTANT
        elif self.has_target and not (values := others[0].total() - others[0][""]):
            return _NO_TARGET_VALUES
        elif self.has_target and values - unseen.total() + unseen[""] < _FAMILIAR_SHARE * values:
            return _MARKS_DOMAIN
        elif self._is_thin(column, vocabulary, len(rows)):
            return _THIN
        kept = sorted(rows, key=lambda text: (-rows[text], text))[:MOST_LEVELS]
        # Among many levels, one that occurs once can only be memorised.
        kept = kept[:_FEWEST_ROWS] + [text for text in kept[_FEWEST_ROWS:] if rows[text] > 1]
        shared = Counter(map(key, kept))
        levels = {cased(text) if shared[key(text)] > 1 else key(text): text for text in kept}
        return Category(tuple(sorted(levels)), tuple(levels[level] for level in sorted(levels)))

    def _is_thin(self, column: Column, vocabulary: Vocabulary, levels: int) -> bool:
        """Whether few rows share each level. Like surnames, such levels only memorise rows."""
        if levels <= max(_MANY_LEVELS, len(self._source) / _THIN_ROWS):
            return False
        strings, positions = strings_of(self._tables[0][column.name], column)
        numbers = np.array([(vocabulary.find(text) or [levels])[0] for text in strings])
        return not levels_predict(numbers[positions], self.classes())

    def _text(self, column: Column) -> Coding:
        domains = []
        for table in self._tables:
            cells = table[column.name]
            if len(cells) > _MOST_TEXTS:
                rows = sample_indices(len(cells), _MOST_TEXTS, np.random.default_rng(0))
                cells = cells.take(pc.sort_indices(cells).take(rows))
            strings, positions = strings_of(cells, column)
            domains.append([strings[position] for position in positions])
        if self._for_model:
            if len(set(domains[0])) == 1:
                return _CONSTANT if domains[0][0] else _NO_VALUES
            if self.has_target and not any(domains[1]):
                return _NO_TARGET_VALUES
        terms, idf = fit_vocabulary([text for texts in domains for text in texts])
        return Text(terms, idf) if terms else LeftOut("no word occurs in two rows")

    def standardised(self, column: Column, coding: Coding) -> Coding:
        number = coding.trend if isinstance(coding, Date) else coding
        if not isinstance(number, Number):
            return coding
        values = self._learned(self.numbers(column))
        values = values / DAY if isinstance(coding, Date) else values
        values = np.sort(values[~np.isnan(values)])
        if (bounds := stray_bounds(values[:, None])) is not None:
            low, high = bounds[:, 0].tolist()
            number = replace(number, bounds=(low, high))
            values = values[(values >= low) & (values <= high)]
        centre, scale = float(values.mean()), float(values.std())
        constant = np.ptp(values) == 0 or scale == 0
        number = replace(number, centre=centre, scale=1.0 if constant else scale)
        return replace(coding, trend=number) if isinstance(coding, Date) else number


def _rows_by_value(counts: Counter[str]) -> dict[str, int]:
    """The rows of each distinct value, under its commonest spelling."""
    return {group[0]: sum(counts[text] for text in group) for group in group_spellings(counts)}


def _spelling_counts(cells: Cells, column: Column) -> Counter[str]:
    strings, positions = strings_of(cells, column)
    return Counter(dict(zip(strings, np.bincount(positions).tolist(), strict=True)))
