"""Interactions that are too fine for a bounded number of centres, such as a day's or a route's.

A large source can tell them from noise. Each is a table over the levels or ranges of a few columns,
with a Gaussian prior on its cells. Tables are added to the mix's logits while the evidence for
one is clear, and each table that is added is then tried with one more column.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from kernelshift.arrays import Matrix, dense
from kernelshift.jit import jit
from kernelshift.learners.mix.features import is_binary
from kernelshift.model.cells import Cells
from kernelshift.model.scaling import Scaling
from kernelshift.parallel import map_threads, slices

MOST_COLUMNS = 24
FINE, COARSE = 32, 6
"""A number is cut into so many ranges, in two ways."""
MOST_CELLS = 2**14
PRECISIONS = 4.0 ** np.arange(-1, 4)
"""The priors that are tried for a table, as one over the variance of its cells' logits."""
CLEAR_EVIDENCE = 10.0
"""A table is added if it is this much likelier than none, as a natural logarithm."""
ROUNDS, TABLES_A_ROUND, KEPT_CANDIDATES = 5, 8, 40
SWEEPS = 4


class Factor(NamedTuple):
    """A column as levels. A row's level is the sum of the `heights` of the steps that it passes."""

    column: int
    features: np.ndarray
    thresholds: np.ndarray
    heights: np.ndarray
    size: int


Axes = tuple[int, ...]
"""The numbers of a table's factors."""


def factors_of(few: np.ndarray, importance: np.ndarray, owners: np.ndarray) -> list[Factor]:
    """The factors of the most important columns. `few` is a sample of the rows."""
    columns: list[np.ndarray] = []
    for own in np.split(np.arange(len(owners)), np.flatnonzero(np.diff(owners)) + 1):
        is_category = is_binary(few[:, own]).all() and few[:, own].sum(axis=1).max() <= 1
        columns += [own] if is_category else list(own[:, None])
    columns.sort(key=lambda own: -importance[own].max())
    factors = []
    for column, own in enumerate(columns[:MOST_COLUMNS]):
        if (count := len(own)) > 1:
            factors.append(
                Factor(column, own, np.full(count, 0.5), np.arange(count) + 1, count + 1)
            )
            continue
        distinct = np.unique(values := few[:, own[0]].astype(np.float64))
        for most in (FINE, COARSE) if len(distinct) > 2 * COARSE else (FINE,):
            tops = np.quantile(values, np.arange(1, most) / most, method="lower")
            below = np.unique(
                np.searchsorted(distinct, distinct if len(distinct) <= most else tops)
            )
            below = below[below < len(distinct) - 1]
            steps, cuts = np.ones(len(below), int), (distinct[below] + distinct[below + 1]) / 2
            factors.append(Factor(column, own[0] * steps, cuts, steps, len(cuts) + 1))
    return [factor for factor in factors if factor.size > 1]


def levels_of(X: Matrix, factors: list[Factor]) -> np.ndarray:
    """A row for each factor, with the level of each row of X."""

    def of_strip(rows: slice) -> np.ndarray:
        part = dense(X[rows])
        levels = [(part[:, each.features] > each.thresholds) @ each.heights for each in factors]
        return np.array(levels, np.int32)

    return np.hstack(map_threads(of_strip, slices(X.shape[0], 4096)))


@dataclass
class Tables:
    """Rows whose logits are `slope * base + constant` plus their cells' values.

    Arrays have a row for each output, and a column for each row or cell.
    """

    factors: list[Factor]
    levels: np.ndarray
    base: np.ndarray
    Y: np.ndarray
    weight: np.ndarray
    logits: np.ndarray
    slope: float
    constant: np.ndarray
    precisions: dict[Axes, float]
    values: dict[Axes, np.ndarray]
    noise: float | None
    """For numeric labels, the variance of their errors. The logits are then their estimates."""

    @classmethod
    def found(
        cls,
        factors: list[Factor],
        levels: np.ndarray,
        base: np.ndarray,
        constant: np.ndarray,
        Y: np.ndarray,
        weight: np.ndarray,
        noise: float | None = None,
    ) -> "Tables":
        base, Y, constant = base.T.copy(), Y.T.copy(), constant[:, None]
        tables = cls(
            factors, levels, base, Y, weight, base + constant, 1.0, constant, {}, {}, noise
        )
        numbers = range(len(factors))
        tables._search([*combinations(numbers, 1), *combinations(numbers, 2)])
        return tables

    def without(self, weight: np.ndarray) -> "Tables":
        """The same tables, fitted afresh with so much taken off each row's weight."""
        logits, left = self.base + self.constant, np.maximum(self.weight - weight, 0)
        fresh = replace(self, weight=left, logits=logits, slope=1.0, values={})
        for _ in range(SWEEPS):
            fresh._sweep()
        return fresh

    def as_cells(self) -> Cells:
        used = sorted({number for axes in self.values for number in axes})
        _, features, thresholds, _, _ = zip(*(self.factors[n] for n in used), strict=True)
        strides = [
            np.concatenate([self.factors[n].heights * self._strides(axes).get(n, 0) for n in used])
            for axes in self.values
        ]
        scaling = Scaling(np.concatenate(thresholds), columns=np.concatenate(features))
        sizes, values = list(map(self._size, self.values)), np.hstack(list(self.values.values()))
        return Cells(scaling, np.array(strides).T, np.cumsum(sizes) - sizes, values.T.copy())

    def _search(self, candidates: list[Axes]) -> None:
        for _ in range(ROUNDS):
            candidates = [axes for axes in dict.fromkeys(candidates) if self._is_allowed(axes)]
            slopes = self._derivatives()
            evidence = [
                found[0] for found in map_threads(partial(self._evidence, slopes), candidates)
            ]
            best = np.argsort(np.negative(evidence))[:KEPT_CANDIDATES]
            candidates, added = [candidates[i] for i in best if evidence[i] > 0], list[Axes]()
            for axes in candidates:
                # Tables overlap, so each must still hold once the better ones are in.
                support, precision = self._evidence(slopes, axes)
                if support > CLEAR_EVIDENCE and len(added) < TABLES_A_ROUND:
                    self.precisions[axes] = precision
                    self._step(axes)
                    added, slopes = [*added, axes], self._derivatives()
            if not added:
                return
            self._sweep()
            more = range(len(self.factors))
            candidates += [tuple(sorted((*axes, n))) for axes in added for n in more]

    def _is_allowed(self, axes: Axes) -> bool:
        is_apart = len({self.factors[number].column for number in axes}) == len(axes)
        return is_apart and self._size(axes) <= MOST_CELLS and axes not in self.precisions

    def _size(self, axes: Axes) -> int:
        return int(np.prod([self.factors[number].size for number in axes]))

    def _strides(self, axes: Axes) -> dict[int, int]:
        return {number: self._size(axes[:i]) for i, number in enumerate(axes)}

    def _derivatives(self) -> np.ndarray:
        """The log likelihood's slopes by the logits, and then its curvatures."""
        if self.noise:
            return (
                np.vstack([self.Y - self.logits, np.ones_like(self.Y)]) * self.weight / self.noise
            )
        p = expit(self.logits) if len(self.logits) == 1 else softmax(self.logits, axis=0)
        return np.vstack([self.Y - p, p * (1 - p)]) * self.weight

    def _sums(self, axes: Axes, derivatives: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each row's cell, and each cell's slopes and curvatures."""
        strides = np.array(list(self._strides(axes).values()))
        cells, sums = _cell_sums(
            self.levels, np.array(axes), strides, derivatives, self._size(axes)
        )
        return cells, *np.split(sums, 2)

    def _evidence(self, derivatives: np.ndarray, axes: Axes) -> tuple[float, float]:
        """The log evidence for this table under its best prior, and that prior."""
        _, slopes, curvatures = self._sums(axes, derivatives)
        slopes, curvatures = slopes[curvatures > 0], curvatures[curvatures > 0]
        # The noise of a class label has a variance of about 4, as a logit.
        prior = PRECISIONS * (4 / self.noise if self.noise else 1)
        totals = curvatures + prior[:, None]
        evidence = (np.square(slopes) / totals - np.log(totals / prior[:, None])).sum(axis=1) / 2
        return float(evidence.max()), float(prior[evidence.argmax()])

    def _step(self, axes: Axes) -> None:
        """A Newton step on one table. Its length is bounded, as curvatures vanish far out."""
        cells, slopes, curvatures = self._sums(axes, self._derivatives())
        values, precision = self.values.get(axes, 0), self.precisions[axes]
        step = ((slopes - precision * values) / (curvatures + precision)).clip(-1.5, 1.5)
        self.values[axes] = values + step
        self.logits += step.take(cells, axis=1)

    def _sweep(self) -> None:
        for axes in self.precisions:
            self._step(axes)
        # What the tables explain was noise to the members, whose logits may now be bolder.
        slopes, curvatures = np.split(self._derivatives(), 2)
        bolder = np.vdot(slopes, self.base) / (np.vdot(curvatures, np.square(self.base)) + 1)
        self.slope += bolder
        self.logits += bolder * self.base


@jit()
def _cell_sums(
    levels: np.ndarray, axes: np.ndarray, strides: np.ndarray, values: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The search spends its time here. Unlike `np.bincount`, it lets other threads run."""
    cells = np.zeros(levels.shape[1], np.uint32)
    for k in range(len(axes)):
        own, stride = levels[axes[k]], strides[k]
        for row in range(len(cells)):
            cells[row] += own[row] * stride
    sums = np.zeros((len(values), size))
    for row in range(len(cells)):
        for output in range(len(values)):
            sums[output, cells[row]] += values[output, row]
    return cells, sums
