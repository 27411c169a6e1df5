"""The scorer: from encoded rows to outputs, which a head turns into answers."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field, FiniteFloat
from pydantic.dataclasses import dataclass

from kernelshift.arrays import Array, Many, Matrix
from kernelshift.kernels.base import TILE_ROWS, strips
from kernelshift.model.cells import Cells
from kernelshift.model.scaling import Scaling
from kernelshift.model.term import FarRows, Term
from kernelshift.parallel import map_threads

# A strip of rows is at least this much work, in multiply-adds, to be worth a thread's time.
MIN_STRIP_COST = 2**24
MAX_STRIP_VALUES = 2**21
MIN_ROWS_TO_CUT = 16

Arrays = tuple[np.ndarray, ...]


@dataclass(frozen=True)
class FadingSum:
    """A sum of terms that shrinks towards zero as a row leaves the centres of the first term.

    With u = -log of the row's largest kernel value there, the factor is
    1 / sqrt(1 + rate (u^2 - usual^2)) from u = `usual` on.
    """

    terms: Annotated[Many[Term], Field(min_length=1)]
    bias: Array
    usual: Annotated[FiniteFloat, Field(ge=0)]
    rate: Annotated[FiniteFloat, Field(ge=0)]
    cells: Many[Cells] = ()

    def evaluate(self, X: Matrix) -> np.ndarray:
        far = FarRows(math.exp(-self.usual))
        outputs = self.terms[0].evaluate(X, far) + self.bias
        for term in self.terms[1:] + self.cells:
            outputs += term.evaluate(X)
        excess = np.square(np.log(far.nearest, dtype=np.float64)) - self.usual**2
        outputs /= np.sqrt(1 + self.rate * np.maximum(excess, 0))[:, None]
        return outputs


@dataclass(frozen=True)
class Scorer:
    """A sum of kernel terms and a bias, with any number of outputs. It knows nothing of classes."""

    terms: Many[Term]
    bias: Array
    fading: FadingSum | None = None
    """Further terms, which count less on rows that are far from what they learned from."""

    def outputs(self, X: Matrix, far: FarRows | None = None) -> np.ndarray:
        """The outputs for a strip of rows. `far` sees the kernel values of the first term."""
        parts = [term.evaluate(X, None if i else far) for i, term in enumerate(self.terms)]
        outputs = self.fading.evaluate(X) if self.fading else parts.pop(0)
        for part in parts:
            outputs += part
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
        worthwhile = min(MIN_STRIP_COST // (self.all_terms[-1].cost + 1), 16 * TILE_ROWS)
        parts = strips(X.shape[0], worthwhile, MAX_STRIP_VALUES // len(self.bias))
        if len(parts) == 1:
            return function(X)
        results = map_threads(lambda rows: function(X[rows]), parts)
        return tuple(map(np.concatenate, zip(*results, strict=True)))

    def with_scalings(self, change: Callable[[Scaling], Scaling]) -> "Scorer":
        def changed(terms: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(replace(term, scaling=change(term.scaling)) for term in terms)

        if fading := self.fading:
            fading = replace(fading, terms=changed(fading.terms), cells=changed(fading.cells))
        return Scorer(changed(self.terms), self.bias, fading)

    def times(self, factor: float) -> "Scorer":
        """The scorer whose outputs are `factor` times these."""

        def scaled(terms: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(term.times(factor) for term in terms)

        if fading := self.fading:
            terms, cells = scaled(fading.terms), scaled(fading.cells)
            fading = replace(fading, terms=terms, cells=cells, bias=factor * fading.bias)
        return Scorer(scaled(self.terms), factor * self.bias, fading)

    @property
    def all_terms(self) -> tuple[Term | Cells, ...]:
        return self.terms + (self.fading.cells + self.fading.terms[::-1] if self.fading else ())

    @cached_property
    def cost(self) -> int:
        """Roughly the multiply-adds that one row takes."""
        return sum(term.cost for term in self.all_terms)

    def check(self, width: int, n_outputs: int) -> None:
        """Raise ValueError unless it takes `width` features to `n_outputs` outputs."""
        shapes = {part.bias.shape for part in (self, self.fading) if part}
        if shapes | {(term.n_outputs,) for term in self.all_terms} != {(n_outputs,)}:
            raise ValueError(f"the terms and the bias do not have {n_outputs} outputs")
        for term in self.all_terms:
            term.check(width)
