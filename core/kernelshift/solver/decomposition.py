"""Solves

    min 1/2 a'Qa + p'a,    0 <= a <= C,    sum of y .* a fixed in each group,    Q = yy' .* K

by working sets: SMO runs on the few hundred variables that violate optimality most, and one
blocked kernel product then updates the gradient. Variables that rest at a bound are set aside
(shrinking), and checked again once the others are solved.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from kernelshift.errors import InvalidInput
from kernelshift.parallel import single_threaded_blas
from kernelshift.solver import smo
from kernelshift.solver.gram import Gram

WORKING_SET = 512
# Up to this many variables, SMO runs on a stored matrix directly.
DIRECT_SIZE = 2048
# A working set is solved until its gap has fallen to this share; more is wasted on a stale set.
WORKING_SET_PROGRESS = 0.1
SHRINK_WHEN_ACTIVE = 0.6
SHRUNK_PROGRESS = 0.01
MIN_STEP_LIMIT = 20_000_000


@dataclass(frozen=True)
class Problem:
    """Each field has one entry a variable. The defaults give an SVM's dual."""

    y: np.ndarray
    """+1 or -1."""
    C: np.ndarray
    p: np.ndarray | float = -1.0
    groups: np.ndarray | None = None
    """Numbers from 0; one group by default."""
    start: np.ndarray | None = None
    """A feasible a, which fixes each group's sum; zero by default."""


@dataclass(frozen=True)
class Solution:
    a: np.ndarray
    bias: np.ndarray
    """One for each group."""
    objective: float
    gradient: np.ndarray
    """Qa + p."""
    steps: int


def solve(gram: Gram, problem: Problem, tol: float = 1e-3) -> Solution:
    """Solve until no pair of variables violates optimality by more than `tol`."""
    y, count = problem.y.astype(np.float64), len(gram)
    groups = np.zeros(count, np.intp) if problem.groups is None else problem.groups
    order: slice | np.ndarray = slice(None)
    if problem.groups is not None:
        order = np.argsort(groups, kind="stable")
        gram = gram.take(order)
    bound, linear = (y * problem.C)[order], (y * problem.p)[order]
    start = np.zeros(count) if problem.start is None else (y * problem.start)[order]
    state = _State(
        c=start,
        v=-linear,
        lower=np.minimum(bound, 0),
        upper=np.maximum(bound, 0),
        group_starts=np.append(0, np.cumsum(np.bincount(groups, minlength=1))).astype(np.uint64),
    )

    search = _Search(tol, max(MIN_STEP_LIMIT, 100 * count))
    with single_threaded_blas():
        try:
            search.run(gram, state, linear)
        except _TooCoarse:
            search.run(gram.precise(), state, linear)
    if search.steps >= search.step_limit:
        message = "The solver stopped before it converged. Scale the features or lower C."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)

    state.snap()
    a, gradient = np.empty(count), np.empty(count)
    a[order], gradient[order] = np.abs(state.c), -state.v
    gradient *= y
    return Solution(
        a, state.biases(), float(a @ (gradient + problem.p)) / 2, gradient, search.steps
    )


@dataclass
class _State:
    """Variables sorted by group, in the notation of `smo`."""

    c: np.ndarray
    v: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    group_starts: np.ndarray

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return self.c, self.v, self.lower, self.upper, self.group_starts

    def take(self, rows: np.ndarray) -> "_State":
        """A copy of the sorted positions `rows`."""
        starts = np.searchsorted(rows, self.group_starts.astype(np.intp)).astype(np.uint64)
        return _State(self.c[rows], self.v[rows], self.lower[rows], self.upper[rows], starts)

    def is_free(self) -> np.ndarray:
        return (self.lower < self.c) & (self.c < self.upper)

    def snap(self) -> None:
        """A variable that rounding left beside its bound would count as free, and set the bias."""
        noise = 1e-10 * np.abs(self.c).max(initial=0)
        for bound in (self.lower, self.upper):
            np.copyto(self.c, bound, where=np.abs(self.c - bound) < noise)

    def biases(self) -> np.ndarray:
        """Each group's mean v over free variables, or else the middle of the range allowed."""
        free = self.is_free()
        biases = []
        for group, limits in enumerate(zip(*smo.extremes(*self.arrays), strict=True)):
            rows = slice(*self.group_starts[group : group + 2])
            values = self.v[rows][free[rows]]
            if not len(values):
                values = np.array([limit for limit in limits if np.isfinite(limit)] or [0.0])
            biases.append(values.sum() / len(values))
        return np.array(biases)


class _TooCoarse(Exception):
    """Float32 rounding, multiplied by the size that c has reached, would exceed the tolerance."""


class _Search:
    def __init__(self, tol: float, step_limit: int) -> None:
        self.tol = tol
        self.step_limit = step_limit
        self.steps = 0

    def run(self, gram: Gram, state: _State, linear: np.ndarray) -> None:
        if not np.isfinite(gram.diagonal).all():
            if gram.rounding.any():
                raise _TooCoarse
            raise InvalidInput("The kernel's values overflow. Scale the features or lower gamma.")
        state.v = -linear - gram.times(state.c) if state.c.any() else -linear
        self._descend(gram, state, self.tol)

    def _descend(self, gram: Gram, state: _State, tol: float) -> None:
        """Bring the gap of these variables down to `tol`."""
        count = len(gram)
        chosen = np.empty(0, np.intp)
        computed_rows = WORKING_SET // 2  # What the first step is about to cost.
        while self.steps < self.step_limit:
            if np.linalg.norm(state.c * gram.rounding) > self.tol:
                raise _TooCoarse
            highest, lowest = smo.extremes(*state.arrays)
            gap = (highest - lowest).max()
            if not gap > tol:
                return
            if not gram.is_stored and (
                count <= WORKING_SET or computed_rows > gram.patience * count
            ):
                gram = gram.cached()
            if count <= (DIRECT_SIZE if gram.is_stored else WORKING_SET):
                if not self._optimise(gram, np.arange(count), state, tol):
                    return  # What is left of the gap is below the precision of v.
                continue

            slopes = smo.violations(*state.arrays, highest, lowest)
            is_active = slopes.max(axis=0) >= 0
            if np.count_nonzero(is_active) < SHRINK_WHEN_ACTIVE * count:
                goal = max(tol, SHRUNK_PROGRESS * gap)
                moved = self._descend_on(np.flatnonzero(is_active), gram, state, goal)
            else:
                chosen = _working_set(slopes, chosen[state.is_free()[chosen]])
                moved = self._step(chosen, gram, state, max(tol, WORKING_SET_PROGRESS * gap))
            if not moved:
                return
            computed_rows += moved

    def _step(self, rows: np.ndarray, gram: Gram, state: _State, tol: float) -> int:
        """Solve a working set. Returns how many variables moved."""
        part = state.take(rows)
        self._optimise(gram, rows, part, tol)
        change = part.c - state.c[rows]
        moved = np.flatnonzero(change)
        state.c[rows] = part.c
        state.v -= gram.product(rows[moved], change[moved])
        return len(moved)

    def _descend_on(self, active: np.ndarray, gram: Gram, state: _State, tol: float) -> int:
        """Solve for the active variables alone, then update the others' gradient."""
        part = state.take(active)
        self._descend(gram.take(active), part, tol)
        change = part.c - state.c[active]
        moved = np.flatnonzero(change)
        resting = np.delete(np.arange(len(gram)), active)
        state.c[active], state.v[active] = part.c, part.v
        state.v[resting] -= gram.product(active[moved], change[moved], resting)
        return len(moved)

    def _optimise(self, gram: Gram, rows: np.ndarray, state: _State, tol: float) -> int:
        limit = 100 * len(rows) + 1000
        steps = smo.optimise(*gram.block(rows), gram.diagonal[rows], *state.arrays, tol, limit)
        self.steps += steps
        return steps


def _working_set(slopes: np.ndarray, recent_free: np.ndarray) -> np.ndarray:
    """The steepest variables in each direction, and some that were left free last time.

    Keeping those stops successive working sets from undoing each other.
    """
    keep = recent_free[:: 1 + len(recent_free) // (WORKING_SET // 2 + 1)]
    each = (WORKING_SET - len(keep)) // 2
    chosen = np.zeros(slopes.shape[1], bool)
    chosen[keep] = True
    for slope in slopes:
        rows = np.flatnonzero(slope > 0)
        chosen[rows[np.argpartition(slope[rows], -each)[-each:]] if len(rows) > each else rows] = (
            True
        )
        # Among ties, the first of each direction belong to one group, so that a step is possible.
        chosen[slope.argmax()] = True
    return np.flatnonzero(chosen)
