"""One kernel expansion, `sum_i coef_i k(z_i, x)`, for any number of outputs."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pydantic.dataclasses import dataclass
from scipy import sparse

from kernelshift.arrays import Array, Matrix, dense
from kernelshift.kernels import AnyKernel, Basis, Linear
from kernelshift.kernels.base import TILE_COLUMNS, TILE_ROWS
from kernelshift.model.scaling import Scaling
from kernelshift.parallel import slices

# Below this, float32 saves no time worth having.
MIN_FLOAT32_CENTRES = 256
# With more outputs than this, multiplying by the zeros in a dense coef costs too much.
MAX_DENSE_OUTPUTS = 64


@dataclass(frozen=True)
class Segment:
    """Coefficients of consecutive centres: column j adds to output `outputs[j]`, or else to j."""

    coef: Array
    outputs: Array | None = None


class _Tile(NamedTuple):
    centres: Any
    coef: np.ndarray
    outputs: np.ndarray | slice


@dataclass(frozen=True)
class Term:
    """Build one with `Term.of`.

    With many classes a support vector takes part in few of the duels, so centres come in segments
    that name their outputs. A low-rank part goes to extra outputs, which `mix` spreads over the
    real ones. A term without segments is linear, and its centres are the weight vectors.
    """

    kernel: AnyKernel
    scaling: Scaling
    centres: Array
    """Already scaled."""
    segments: tuple[Segment, ...]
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
        coef = sparse.csr_array(coef)
        n_outputs = coef.shape[1]
        left, mix = low_rank or (np.zeros((rows.shape[0], 0)), np.zeros((0, n_outputs)))
        used = np.flatnonzero(np.diff(coef.indptr) | left.any(axis=1))
        if isinstance(kernel, Linear):
            rows, left = rows[used], left[used]
            weights = dense(coef[used].T @ rows) + mix.T @ (rows.T @ left).T
            return cls(kernel, scaling, weights, (), n_outputs)

        if not len(used):
            used = np.arange(1)
        # Neighbouring rows tend to share a sign, and long runs of one sign cost float32 digits.
        used = np.random.default_rng(0).permutation(used)
        segmented = n_outputs > MAX_DENSE_OUTPUTS and classes is not None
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

    def evaluate(self, X: Matrix, nearest: np.ndarray | None = None) -> np.ndarray:
        """The outputs for a strip of rows. `nearest` is raised to each row's top kernel value."""
        X = self.scaling.apply(X)
        if not self.segments:
            return X @ self._weights
        rows = self.basis.prepare(X)
        few = len(rows) * self.centres.shape[0] <= TILE_ROWS * TILE_COLUMNS
        out = np.zeros((len(rows), self._n_sums))
        for tile in self._whole_tiles if few else self._tiles:
            values = self.basis.block(rows, tile.centres)
            out[:, tile.outputs] += values @ tile.coef
            if nearest is not None:
                np.maximum(nearest, np.maximum.reduce(values, axis=1), out=nearest)
        if self.mix is None:
            return out
        return out[:, : self.n_outputs] + out[:, self.n_outputs :] @ self.mix

    @cached_property
    def basis(self) -> Basis:
        return self.kernel.basis(self.centres, np.float32 if self.float32 else np.float64)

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
        self.scaling.check(width)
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
        return self._cut(TILE_COLUMNS)

    @cached_property
    def _whole_tiles(self) -> list[_Tile]:
        return self._cut(self.centres.shape[0])

    def _cut(self, size: int) -> list[_Tile]:
        tiles, start = [], 0
        for segment in self.segments:
            coef = segment.coef.astype(self.basis.dtype)
            outputs = slice(None) if segment.outputs is None else segment.outputs
            for part in slices(len(coef), size):
                centres = self.basis.rows[start + part.start : start + part.stop]
                tiles.append(_Tile(centres, coef[part], outputs))
            start += len(coef)
        return tiles


def _segment(coef: sparse.csr_array) -> Segment:
    outputs = np.unique(coef.indices).astype(np.int64)
    return Segment(coef[:, outputs].toarray(), outputs)


def _float32_rounding(kernel: Any, centres: Matrix) -> np.ndarray:
    with np.errstate(all="ignore"):
        basis = kernel.basis(centres, np.float32)
        return basis.rounding(basis.rows)


def _worst_error(
    rounding: np.ndarray, coef: sparse.csr_array, left: np.ndarray, mix: np.ndarray
) -> float:
    """How far rounding moves the worst output, if the centres' errors are independent."""
    with np.errstate(all="ignore"):
        variance = np.square(rounding, dtype=np.float64)
        total = coef.power(2).T @ variance + variance @ np.square(left) @ np.square(mix)
    return float(np.sqrt(total.max()))
