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
from kernelshift.solver.smo import Square, Variables

WORKING_SET = 512
# Up to this many variables, SMO runs on a stored matrix directly.
DIRECT_SIZE = 2048
# A working set is solved until its gap has fallen to this share; more is wasted on a stale set.
WORKING_SET_PROGRESS = 0.1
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
    state = Variables(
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

    bias = smo.settle(state)
    a, gradient = np.empty(count), np.empty(count)
    a[order], gradient[order] = np.abs(state.c), -state.v
    gradient *= y
    return Solution(a, bias, float(a @ (gradient + problem.p)) / 2, gradient, search.steps)


def steps_at_once(variables: int) -> int:
    """How long SMO may run before its precision is checked again."""
    return 100 * variables + 1000


class _TooCoarse(Exception):
    """Float32 rounding, multiplied by the size that c has reached, would exceed the tolerance."""


class _Search:
    def __init__(self, tol: float, step_limit: int) -> None:
        self.tol = tol
        self.step_limit = step_limit
        self.steps = 0

    def run(self, gram: Gram, state: Variables, linear: np.ndarray) -> None:
        if not np.isfinite(gram.diagonal).all():
            if gram.rounding.any():
                raise _TooCoarse
            raise InvalidInput("The kernel's values overflow. Scale the features or lower gamma.")
        state.v[:] = -linear - gram.times(state.c) if state.c.any() else -linear
        self._descend(gram, state, self.tol)

    def _descend(self, gram: Gram, state: Variables, tol: float) -> None:
        """Bring the gap of these variables down to `tol`."""
        count = len(gram)
        chosen = np.empty(0, np.intp)
        computed_rows = WORKING_SET // 2  # What the first step is about to cost.
        while self.steps < self.step_limit:
            if np.linalg.norm(state.c * gram.rounding) > self.tol:
                raise _TooCoarse
            gap, slopes, active = smo.violations(state)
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

            if len(active) < smo.SHRINK_WHEN_ACTIVE * count:
                goal = max(tol, SHRUNK_PROGRESS * gap)
                moved = self._descend_on(active, gram, state, goal)
            else:
                c = state.c[chosen]
                is_free = (state.lower[chosen] < c) & (c < state.upper[chosen])
                chosen = _working_set(slopes, chosen[is_free])
                moved = self._step(chosen, gram, state, max(tol, WORKING_SET_PROGRESS * gap))
            if not moved:
                return
            computed_rows += moved

    def _step(self, rows: np.ndarray, gram: Gram, state: Variables, tol: float) -> int:
        """Solve a working set. Returns how many variables moved."""
        part = smo.take(state, rows)
        self._optimise(gram, rows, part, tol)
        change = part.c - state.c[rows]
        moved = np.flatnonzero(change)
        state.c[rows] = part.c
        state.v[:] -= gram.product(rows[moved], change[moved])
        return len(moved)

    def _descend_on(self, active: np.ndarray, gram: Gram, state: Variables, tol: float) -> int:
        """Solve for the active variables alone, then update the others' gradient."""
        part = smo.take(state, active)
        self._descend(gram.take(active), part, tol)
        change = part.c - state.c[active]
        moved = np.flatnonzero(change)
        resting = np.delete(np.arange(len(gram)), active)
        state.c[active], state.v[active] = part.c, part.v
        state.v[resting] -= gram.product(active[moved], change[moved], resting)
        return len(moved)

    def _optimise(self, gram: Gram, rows: np.ndarray, state: Variables, tol: float) -> int:
        square = Square(*gram.block(rows), gram.diagonal[rows])
        steps = smo.optimise(square, state, tol, steps_at_once(len(rows)))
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
        if len(rows) > each:
            rows = rows[np.argpartition(slope[rows], -each)[-each:]]
        chosen[rows] = True
        # Among ties, the first of each direction belong to one group, so that a step is possible.
        chosen[slope.argmax()] = True
    return np.flatnonzero(chosen)
