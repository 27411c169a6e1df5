"""Views: ways to scale the rows, each of which undoes a different kind of shift."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy import sparse

from kernelshift.arrays import Matrix, stack_rows
from kernelshift.kernels import RBF, SquaredDistance
from kernelshift.learners.data import TrainingData
from kernelshift.learners.mix.features import is_binary
from kernelshift.methods.graph import NEIGHBOURS, neighbour_graph
from kernelshift.model.scaling import Scaling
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
    """A sample in one view. Its distances are computed once and serve every candidate."""

    view: View
    kernel: RBF
    K: np.ndarray
    """The float32 kernel matrix of the source's rows and then the target's."""
    n_source: int

    @classmethod
    def of(cls, view: View, data: TrainingData) -> "Geometry":
        """The geometry at the median bandwidth."""
        rows = view.rows(data)
        step = 1 + rows.shape[0] // 300
        some = SquaredDistance().matrix(rows[::step], rows[step // 2 :: step])
        some = some[some > 1e-12 * np.quantile(some, 0.99)]
        kernel = RBF(0.5 / float(np.median(some)) if len(some) else 0.5)
        gram = KernelGram.of(kernel, rows)
        if not gram.rounding.max() < MAX_ROUNDING:
            gram = KernelGram.of(kernel, rows, np.float64)
        K = gram.basis.square(gram.rows).astype(np.float32, copy=False)
        return cls(view, kernel, K.clip(SMALLEST, 1, out=K), len(data.y))

    def of_source(self) -> "Geometry":
        return replace(self, K=self.K[: self.n_source, : self.n_source])

    def with_gamma_times(self, times: int) -> "Geometry":
        """The same rows under a narrower kernel. `times` is a power of two."""
        if times == 1:
            return self
        K = self.K.clip(SMALLEST ** (1 / times), 1)
        for _ in range(times.bit_length() - 1):
            K *= K
        return replace(self, kernel=RBF(times * self.kernel.gamma), K=K)

    def neighbour_means(self) -> sparse.csr_array:
        """The matrix that averages a value over each target row's neighbours in the target."""
        similarity = self.K[self.n_source :, self.n_source :].copy()
        count = len(similarity)
        k = min(NEIGHBOURS, count - 1)
        np.fill_diagonal(similarity, -1)
        nearest = np.argpartition(similarity, count - k, axis=1)[:, count - k :]
        graph = neighbour_graph(nearest, np.float32)
        # Rows that are near to very many others, as is common in high dimensions, count less.
        graph = graph * graph.sum(axis=0) ** -0.5
        return sparse.csr_array(graph / graph.sum(axis=1)[:, None])
