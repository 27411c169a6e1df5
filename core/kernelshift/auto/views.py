"""Views: ways to scale the rows, each of which undoes a different kind of shift."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy import sparse

from kernelshift.arrays import Matrix, stack_rows
from kernelshift.kernels import RBF, SquaredDistance
from kernelshift.learners.data import TrainingData
from kernelshift.learners.mix.features import is_binary
from kernelshift.model.scaling import Scaling
from kernelshift.shift.proportions import Block
from kernelshift.solver import KernelGram

ROOTED = Scaling(root=True, unit_input=True)
# A smaller kernel value is as good as zero, and its products would turn subnormal and slow.
SMALLEST = 1e-13
# A larger gamma multiplies a value's rounding error, by up to 64.
MAX_ROUNDING = 1e-5


@dataclass(frozen=True)
class View:
    name: str
    source: Scaling
    target: Scaling
    is_per_domain: bool = False

    def rows(self, data: TrainingData) -> Matrix:
        """The source's rows and then the target's."""
        source = self.source.apply(data.X)
        if data.X_target is None:
            return source
        return stack_rows([source, self.target.apply(data.X_target)])


def plain_views(data: TrainingData) -> list[View]:
    """The views that a model of the source alone would use."""
    views = [_shared("raw", Scaling())]
    if not sparse.issparse(data.X):
        standard = Scaling.standardising(data.X, data.weight, _indicators(data))
        views.append(_shared("standardised", standard))
    return views


def rooted_view() -> View:
    """Square roots tame counts and long tails, and unit rows undo a gain common to all columns."""
    return _shared("root_unit", ROOTED)


def per_domain_views(data: TrainingData) -> list[View]:
    """Each domain's own statistics undo each column's offset and gain. The plainest is first."""
    if sparse.issparse(data.X):
        return []
    rooted = _per_domain("root_unit_per_domain", ROOTED, data)
    source, target = (replace(each, unit_rows=True) for each in (rooted.source, rooted.target))
    return [
        _per_domain("per_domain", Scaling(), data),
        rooted,
        replace(rooted, name="root_unit_per_domain_unit", source=source, target=target),
    ]


def to_source_units(data: TrainingData) -> tuple[np.ndarray, np.ndarray]:
    """The gains and shifts that give the target's numbers the source's means and spreads."""
    view, kept = _per_domain("per_domain", Scaling(), data), _indicators(data)
    source, target = (cast(Any, each) for each in (view.source, view.target))
    gain = np.where(kept, 1, target.factor / source.factor)
    return gain, np.where(kept, 0, source.offset - gain * target.offset)


def _indicators(data: TrainingData) -> np.ndarray:
    return data.encoder.indicators | (is_binary(data.X) & data.X.any(axis=0))


def _shared(name: str, scaling: Scaling) -> View:
    return View(name, scaling, scaling)


def _per_domain(name: str, first: Scaling, data: TrainingData) -> View:
    indicators = _indicators(data)

    def scaling(X: Matrix, weight: np.ndarray | None) -> Scaling:
        standard = Scaling.standardising(first.apply(X), weight, indicators)
        return replace(
            first, offset=standard.offset, factor=standard.factor, bounds=standard.bounds
        )

    return View(name, scaling(data.X, data.weight), scaling(data.X_target, None), True)


@dataclass(frozen=True)
class Geometry:
    """A sample in one view, as an RBF kernel over the source's rows and then the target's."""

    view: View
    kernel: RBF
    block: Block
    """Gives float32 values, which callers may not change. Most targets never need all at once."""
    n_source: int

    @classmethod
    def of(cls, view: View, data: TrainingData) -> "Geometry":
        """The geometry at the median bandwidth."""
        X = view.rows(data)
        step = 1 + X.shape[0] // 300
        some = SquaredDistance().matrix(X[::step], X[step // 2 :: step])
        some = some[some > 1e-12 * np.quantile(some, 0.99)]
        kernel = RBF(0.5 / float(np.median(some)) if len(some) else 0.5)
        gram = KernelGram.of(kernel, X)
        if not gram.rounding.max() < MAX_ROUNDING:
            gram = KernelGram.of(kernel, X, np.float64)

        def computed(rows: slice, columns: slice) -> np.ndarray:
            return _bounded(gram.basis.matrix(gram.rows[rows], gram.rows[columns]))

        if not gram.basis.costly:
            return cls(view, kernel, computed, len(data.y))
        K = _bounded(gram.basis.square(gram.rows))
        return cls(view, kernel, lambda rows, columns: K[rows, columns], len(data.y))

    def matrix(self) -> np.ndarray:
        return self.block(slice(None), slice(None))

    def of_source(self) -> np.ndarray:
        return self.block(slice(self.n_source), slice(self.n_source))

    def of_target(self) -> np.ndarray:
        return self.block(slice(self.n_source, None), slice(self.n_source, None))

    def with_gamma_times(self, times: int) -> "Geometry":
        """The same rows under a narrower kernel. `times` is a power of two."""

        def block(rows: slice, columns: slice) -> np.ndarray:
            K = self.block(rows, columns).clip(SMALLEST ** (1 / times), 1)
            for _ in range(times.bit_length() - 1):
                K *= K
            return K

        return (
            self
            if times == 1
            else replace(self, kernel=RBF(times * self.kernel.gamma), block=block)
        )


def _bounded(K: np.ndarray) -> np.ndarray:
    K = K.astype(np.float32, copy=False)
    return K.clip(SMALLEST, 1, out=K)
