"""The scorer: from encoded rows to outputs, which a head turns into answers."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from pydantic.dataclasses import dataclass

from kernelshift.arrays import Array, Matrix
from kernelshift.kernels.base import TILE_ROWS, strips
from kernelshift.model.term import FarRows, Term
from kernelshift.parallel import map_threads

# A strip of rows is at least this much work, in multiply-adds, to be worth a thread's time.
MIN_STRIP_COST = 2**24
MAX_STRIP_VALUES = 2**21
MIN_ROWS_TO_CUT = 16

Arrays = tuple[np.ndarray, ...]


@dataclass(frozen=True)
class Scorer:
    """A sum of kernel terms and a bias, with any number of outputs. It knows nothing of classes."""

    terms: tuple[Term, ...]
    bias: Array

    def outputs(self, X: Matrix, far: FarRows | None = None) -> np.ndarray:
        """The outputs for a strip of rows. `far` sees the kernel values of the first term."""
        outputs = self.terms[0].evaluate(X, far)
        for term in self.terms[1:]:
            outputs += term.evaluate(X)
        outputs += self.bias
        return outputs

    def scores(self, X: Matrix, decode: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """What `decode` makes of the outputs of any number of rows, a strip at a time."""
        return self.by_strips(lambda strip: (decode(self.outputs(strip)),), X)[0]

    def by_strips(self, function: Callable[[Matrix], Arrays], X: Matrix) -> Arrays:
        """What `function` returns for strips of X, computed on all threads and joined."""
        if X.shape[0] < MIN_ROWS_TO_CUT:
            return function(X)
        # The last term sizes the strips, so that a familiarity probe in front changes no rounding.
        worthwhile = min(MIN_STRIP_COST // (self.terms[-1].cost + 1), 16 * TILE_ROWS)
        parts = strips(X.shape[0], worthwhile, MAX_STRIP_VALUES // len(self.bias))
        if len(parts) == 1:
            return function(X)
        results = map_threads(lambda rows: function(X[rows]), parts)
        return tuple(map(np.concatenate, zip(*results, strict=True)))

    @cached_property
    def cost(self) -> int:
        """Roughly the multiply-adds that one row takes."""
        return sum(term.cost for term in self.terms)

    def check(self, width: int, n_outputs: int) -> None:
        """Raise ValueError unless it takes `width` features to `n_outputs` outputs."""
        if {self.bias.shape} | {(term.n_outputs,) for term in self.terms} != {(n_outputs,)}:
            raise ValueError(f"the terms and the bias do not have {n_outputs} outputs")
        for term in self.terms:
            term.check(width)
