"""One kernel expansion, `sum_i coef_i k(z_i, x)`, for any number of outputs."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pydantic.dataclasses import dataclass
from scipy import sparse

from kernelshift.arrays import Array, Many, Matrix, dense, is_empty
from kernelshift.kernels import AnyKernel, Basis, Linear
from kernelshift.kernels.base import TILE_COLUMNS, TILE_ROWS
from kernelshift.kernels.loops import Loops
from kernelshift.kernels.standard import InnerProductBasis
from kernelshift.model.scaling import Scaling
from kernelshift.parallel import map_threads, slices

# Below this, float32 saves no time worth having.
MIN_FLOAT32_CENTRES = 256
# With more outputs than this, multiplying by the zeros in a dense coef costs too much.
MAX_DENSE_OUTPUTS = 64
GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True)
class Segment:
    """Coefficients of consecutive centres: column j adds to output `outputs[j]`, or else to j."""

    coef: Array
    outputs: Array | None = None


class FarRows:
    """Each row's largest kernel value, which is exact only for rows below `threshold`."""

    nearest: Any = None

    def __init__(self, threshold: float) -> None:
        self.threshold = np.float64(threshold)

    def see(self, values: np.ndarray) -> None:
        if self.nearest is None:
            self.nearest = np.maximum.reduce(values, axis=1)
        else:  # Most rows have met a neighbour in the first tile.
            far = self.nearest < self.threshold
            self.nearest[far] = np.maximum(self.nearest[far], values[far].max(axis=1))


class _Tile(NamedTuple):
    centres: Any
    coef: Matrix
    """The coefficients, of shape (outputs, centres)."""
    outputs: np.ndarray | slice


@dataclass(frozen=True)
class Term:
    """Build one with `Term.of`.

    With many classes a support vector takes part in few of the pairs, so centres come in segments
    that name their outputs. A low-rank part goes to extra outputs, which `mix` spreads over the
    real ones. A term without segments is linear, and its centres are the weight vectors.
    """

    kernel: AnyKernel
    scaling: Scaling
    centres: Array
    """The centres are already scaled."""
    segments: Many[Segment]
    n_outputs: int
    mix: Array | None = None
    float32: bool = False

    @classmethod
    def of(
        cls,
        kernel: Any,
        scaling: Scaling,
        rows: Matrix,
        coef: Matrix,
        *,
        low_rank: tuple[np.ndarray, np.ndarray] | None = None,
        classes: np.ndarray | None = None,
        tol: float = 1e-3,
        rounding: np.ndarray | None = None,
    ) -> "Term":
        """The term k(scaling(x), rows) @ (coef + low_rank[0] @ low_rank[1]).

        `rows` are already scaled, and `coef`, dense or sparse, is (rows, outputs). Rows that add
        nothing are dropped. Rows of one number in `classes` should feed the same few outputs.
        Float32 is used if its rounding keeps the scores within `tol`. Passing that `rounding`
        for each row, if it is at hand, saves computing it.
        """
        n_outputs = coef.shape[1]
        coef = dense(coef) if n_outputs <= MAX_DENSE_OUTPUTS else sparse.csr_array(coef)
        left, mix = low_rank or (np.zeros((rows.shape[0], 0)), np.zeros((0, n_outputs)))
        if isinstance(kernel, Linear):
            weights = _combined(rows, coef)
            if len(mix):
                weights += _combined(rows, left) @ mix
            return cls(kernel, scaling, weights.T, (), n_outputs)

        used = np.flatnonzero(~is_empty(coef) | left.any(axis=1))
        if not len(used):
            used = np.arange(1)
        # Neighbouring rows tend to share a sign, and long runs of one sign cost float32 digits.
        used = used[np.argsort(np.arange(len(used)) * GOLDEN_RATIO % 1)]
        segmented = sparse.issparse(coef) and classes is not None
        if classes is None or not segmented:
            segments: tuple[Segment, ...] = (Segment(dense(coef[used]) + left[used] @ mix),)
        else:
            used = used[np.argsort(classes[used], kind="stable")]
            wide = sparse.hstack([coef, sparse.csr_array(left)], format="csr")
            groups = np.split(used, np.flatnonzero(np.diff(classes[used])) + 1)
            segments = tuple(_segment(wide[group]) for group in groups)

        centres = rows[used]
        float32 = False
        if len(used) >= MIN_FLOAT32_CENTRES:
            rounding = _float32_rounding(kernel, centres) if rounding is None else rounding[used]
            float32 = _worst_error(rounding, coef[used], left[used], mix) <= tol
        kept_mix = mix if segmented and len(mix) else None
        return cls(kernel, scaling, centres, segments, n_outputs, kept_mix, float32)

    def evaluate(self, X: Matrix, far: FarRows | None = None) -> np.ndarray:
        """The outputs for a strip of rows. `far` gets to see their kernel values."""
        X = self.scaling.apply(X)
        if not self.segments:
            return X @ self._weights
        rows = self.basis.prepare(X)
        few = len(rows) * self.centres.shape[0] <= TILE_ROWS * TILE_COLUMNS
        sums = np.zeros((self._n_sums, len(rows)))
        for tile in [self._whole] if few else self._tiles:
            values = self.basis.block(rows, tile.centres)
            sums[tile.outputs] += tile.coef @ values.T
            if far:
                far.see(values)
        if self.mix is None:
            return sums.T
        return (sums[: self.n_outputs] + self.mix.T @ sums[self.n_outputs :]).T

    def times(self, factor: float) -> "Term":
        if not self.segments:
            return replace(self, centres=factor * self.centres)
        return replace(
            self, segments=tuple(replace(s, coef=factor * s.coef) for s in self.segments)
        )

    def nearest_others(self, X: Matrix) -> np.ndarray:
        """Each row's largest kernel value, as if it were new and so not a centre itself."""

        def of_strip(rows: slice) -> np.ndarray:
            prepared = self.basis.prepare(self.scaling.apply(X[rows]))
            values = self.basis.matrix(prepared, self.basis.rows)
            top = np.arange(len(values)), values.argmax(axis=1)
            values[top] *= values[top] < 1 - 10 * self.basis.rounding(prepared)
            return values.max(axis=1)

        return np.concatenate(map_threads(of_strip, slices(X.shape[0], 128)))

    @cached_property
    def basis(self) -> Basis:
        basis = self.kernel.basis(self.centres, np.float32 if self.float32 else np.float64)
        if isinstance(basis, InnerProductBasis):
            # BLAS multiplies a few rows by this layout without copying it, several times as fast.
            basis.rows.head = np.asfortranarray(basis.rows.head)
        return basis

    @cached_property
    def cost(self) -> int:
        """Roughly the multiply-adds that one row takes."""
        stored = 20 * self.centres.nnz if sparse.issparse(self.centres) else self.centres.size
        return int(
            stored
            + sum(part.coef.size + 30 * self.kernel.size * len(part.coef) for part in self.segments)
        )

    def check(self, width: int) -> None:
        """Raise ValueError unless the shapes fit each other and `width` features."""
        width = self.scaling.check(width)
        covered = sum(part.coef.shape[0] for part in self.segments) or self.n_outputs
        if self.centres.shape != (covered, width):
            raise ValueError(f"centres have shape {self.centres.shape}, not {(covered, width)}")
        if self.mix is not None and self.mix.shape[1:] != (self.n_outputs,):
            raise ValueError(f"a mix has shape {self.mix.shape} for {self.n_outputs} outputs")
        for part in self.segments:
            outputs = np.arange(self._n_sums) if part.outputs is None else part.outputs
            if sparse.issparse(part.coef) or part.coef.shape[1:] != outputs.shape:
                raise ValueError(f"coefficients of shape {part.coef.shape} do not fit the outputs")
            if outputs.dtype.kind != "i" or ((outputs < 0) | (outputs >= self._n_sums)).any():
                raise ValueError("coefficients name an output that does not exist")

    @cached_property
    def _n_sums(self) -> int:
        return self.n_outputs + (0 if self.mix is None else self.mix.shape[0])

    @cached_property
    def _weights(self) -> np.ndarray:
        return np.ascontiguousarray(self.centres.T, np.float64)

    @cached_property
    def _tiles(self) -> list[_Tile]:
        tiles, start = [], 0
        for segment in self.segments:
            outputs = slice(None) if segment.outputs is None else segment.outputs
            for part in slices(len(segment.coef), TILE_COLUMNS):
                centres = self.basis.rows[start + part.start : start + part.stop]
                coef = np.ascontiguousarray(segment.coef[part].T, self.basis.dtype)
                tiles.append(_Tile(centres, coef, outputs))
            start += len(segment.coef)
        return tiles

    @cached_property
    def _whole(self) -> _Tile:
        """One tile of all centres, which spares a few rows the loop over the segments."""
        first, dtype = self.segments[0], self.basis.dtype
        if len(self.segments) == 1:
            outputs = slice(None) if first.outputs is None else first.outputs
            return _Tile(self.basis.rows, np.ascontiguousarray(first.coef.T, dtype), outputs)
        identity = sparse.eye_array(self._n_sums, dtype=dtype, format="csc")
        parts = [identity[:, tile.outputs] @ sparse.csc_array(tile.coef) for tile in self._tiles]
        return _Tile(self.basis.rows, sparse.hstack(parts, format="csr"), slice(None))


def _combined(rows: Matrix, coef: Matrix) -> np.ndarray:
    """rows.T @ coef, dense."""
    if sparse.issparse(rows) and sparse.issparse(coef):
        out = np.zeros((rows.shape[1], coef.shape[1]))
        Loops().add_product(out, rows.T.tocsr().astype(np.float64), coef)
        return out
    return rows.T @ coef


def _segment(coef: sparse.csr_array) -> Segment:
    outputs = np.unique(coef.indices).astype(np.int64)
    return Segment(coef[:, outputs].toarray(), outputs)


def _float32_rounding(kernel: Any, centres: Matrix) -> np.ndarray:
    with np.errstate(all="ignore"):
        basis = kernel.basis(centres, np.float32)
        return basis.rounding(basis.rows)


def _worst_error(rounding: np.ndarray, coef: Matrix, left: np.ndarray, mix: np.ndarray) -> float:
    """How far rounding moves the worst output, if the centres' errors are independent."""
    with np.errstate(all="ignore"):
        variance = np.square(rounding, dtype=np.float64)
        total = (coef * coef).T @ variance + variance @ np.square(left) @ np.square(mix)
    return float(np.sqrt(total.max()))
