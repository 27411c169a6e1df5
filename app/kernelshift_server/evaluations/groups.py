"""Breaks an evaluation down by the levels of a column."""

from collections.abc import Iterator, Sequence

import numpy as np

from kernelshift.evaluate.ranges import difference, measured
from kernelshift.tables.cells import as_text, key
from kernelshift.tables.convert import Cells, distinct, is_text, is_time, to_strings
from kernelshift_server.evaluations.schemas import Group

MOST_LEVELS, RANGES = 50, 5
OTHERS = "(others)"


def groups(cells: Cells, losses: Sequence[np.ndarray], is_numeric: bool) -> list[Group]:
    """`losses` has those of one or two models, for each of the cells."""
    found = []
    for level, rows in _levels(cells):
        own, *others = (each[rows] for each in losses)
        if len(own):
            other = measured(others[0], is_numeric) if others else None
            gain = difference(own, others[0], is_numeric) if others else None
            figures = dict(measured(own, is_numeric))
            found.append(
                Group(**figures, level=level, rows=len(own), against=other, difference=gain)
            )
    return found


def _levels(cells: Cells) -> Iterator[tuple[str | None, np.ndarray]]:
    """Each level with a mask of its rows: the commonest texts, or ranges of numbers or dates."""
    if is_text(cells):
        spellings, positions = distinct(to_strings(cells, ()))
        _, first, merged = np.unique(list(map(key, spellings)), True, True)
        positions, is_other = merged[positions], np.ones(len(cells), bool)
        for number in np.argsort(-np.bincount(positions), kind="stable")[:MOST_LEVELS]:
            is_other &= positions != number
            yield spellings[first[number]], positions == number
        yield OTHERS, is_other
        return
    values = cells.to_numpy(zero_copy_only=False)
    present = np.sort(values[(is_present := ~np.isnan(values))])
    tops = np.unique(present)
    if len(tops) > MOST_LEVELS / 2:
        tops = np.unique(present[np.arange(1, RANGES + 1) * (len(present) - 1) // RANGES])
    bins = np.searchsorted(tops, values)
    for number in range(len(tops)):
        own = values[rows := is_present & (bins == number)]
        ends = (
            str(end).removesuffix("T00:00:00.000") if is_time(cells) else _short(float(end))
            for end in (own.min(), own.max())
        )
        yield " to ".join(dict.fromkeys(ends)), rows
    yield None, ~is_present


def _short(number: float) -> str:
    return as_text(round(number) if abs(number) >= 1e5 else float(f"{number:.6g}"))
