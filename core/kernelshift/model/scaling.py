"""How rows are scaled before a kernel sees them."""

from dataclasses import replace

import numpy as np
from pydantic.dataclasses import dataclass
from scipy import sparse

from kernelshift.arrays import Array, Matrix, dense
from kernelshift.errors import InvalidInput
from kernelshift.kernels.rows import squared_norms
from kernelshift.parallel import slices
from kernelshift.strays import stray_bounds

SAMPLE_ROWS = 1000
STRAY_SHARE = 0.05


@dataclass(frozen=True)
class Scaling:
    """Optional steps: columns, root, unit_input, bounds, (x - offset) * factor, and unit_rows."""

    offset: Array | None = None
    factor: Array | None = None
    unit_rows: bool = False
    """Give each row length 1 at the end."""
    root: bool = False
    """Take each value's square root, keeping its sign."""
    unit_input: bool = False
    """Give each row length 1 before the columns are scaled."""
    bounds: Array | None = None
    """Each column's least and greatest value, to which others are moved."""
    columns: Array | None = None
    """The columns to take first. One taken several times, with adjoining bounds, gives ramps."""

    @classmethod
    def standardising(
        cls, X: Matrix, weight: np.ndarray | None = None, indicators: np.ndarray | None = None
    ) -> "Scaling":
        """Zero mean and unit variance for a dense X. A sparse X is left as it is.

        Columns marked in `indicators` keep their scale, or a rare category would outweigh all else.
        Strays are left out of the mean and the variance, and are clipped.
        """
        if sparse.issparse(X):
            return cls()
        share = np.full(len(X), 1 / len(X)) if weight is None else weight / weight.sum()
        parts = slices(len(X), 2**20 // X.shape[1])
        bounds = stray_bounds(X)
        if bounds is not None:
            middle = bounds[0] / 2 + bounds[1] / 2
            X = np.where((bounds[0] > X) | (bounds[1] < X), middle, X)
        # Measuring from the first row makes a constant column's spread exactly zero.
        first = X[0].astype(np.float64)
        with np.errstate(all="ignore"):
            mean = first + sum(share[rows] @ (X[rows] - first) for rows in parts)
            spread = np.sqrt(sum(share[rows] @ np.square(X[rows] - mean) for rows in parts))
        if not np.isfinite(spread).all():
            raise InvalidInput("Some values are too large to be standardised. Rescale them.")
        varies = spread > 1e-14 * np.abs(mean)
        scaled = varies if indicators is None else varies & ~indicators
        return cls(mean, 1 / np.where(scaled, spread, 1), bounds=bounds)

    def tempered(self, X: Matrix, X_target: Matrix) -> "Scaling":
        """The standardising of X, without magnifying what is rare there and common in the target.

        A column that mostly holds one value, such as an image's border, has next to no spread. Its
        target values would lie so many of those spreads out as to drown all other columns.
        """
        if self.factor is None:
            return self
        some = X[:: 1 + len(X) // SAMPLE_ROWS]
        is_flat = np.mean(some == np.median(some, axis=0), axis=0) > 0.5
        with np.errstate(over="ignore"):
            offsets = np.abs(self.apply(X_target[:: 1 + len(X_target) // SAMPLE_ROWS]))
            # A few stray cells must not cost all other rows the column.
            strays = max(2, int(STRAY_SHARE * len(offsets)))
            offsets = np.sort(offsets, axis=0)[:-strays]
            spread = np.sqrt(np.square(offsets).sum(axis=0) / max(len(offsets), 1))
        is_magnified = is_flat & (spread > 1) & np.isfinite(spread)
        return replace(self, factor=self.factor / np.where(is_magnified, spread, 1))

    def after(self, gain: np.ndarray, shift: np.ndarray) -> "Scaling":
        """The scaling of `gain * x + shift`, for positive gains. No root or length may be taken."""
        if self.columns is not None:
            gain, shift = gain[self.columns], shift[self.columns]
        offset = ((0 if self.offset is None else self.offset) - shift) / gain
        bounds = None if self.bounds is None else (self.bounds - shift) / gain
        factor = gain if self.factor is None else self.factor * gain
        return replace(self, offset=offset, factor=factor, bounds=bounds)

    def among(self, columns: np.ndarray) -> "Scaling":
        """This scaling of these `columns` alone, as a scaling of the whole rows."""
        return replace(self, columns=columns if self.columns is None else columns[self.columns])

    @property
    def is_identity(self) -> bool:
        steps = self.root or self.unit_input or self.unit_rows
        return self.offset is None and self.factor is None and not steps

    def apply(self, X: Matrix) -> Matrix:
        if self.columns is not None:
            is_small = not sparse.issparse(X) or X.shape[0] * X.shape[1] <= 2**16
            X = dense(X).take(self.columns, axis=1) if is_small else dense(X[:, self.columns])
        if self.root:
            X = X.sign() * abs(X).sqrt() if sparse.issparse(X) else np.sign(X) * np.sqrt(np.abs(X))
        if self.unit_input:
            X = _unit_length(X)
        clipped = None  # It is our own, so the later steps can work in place and stay in the cache.
        if self.bounds is not None:
            X = clipped = np.maximum(dense(X), self.bounds[0])
            np.minimum(clipped, self.bounds[1], out=clipped)
        if self.offset is not None:
            fits = clipped is not None and clipped.dtype == self.offset.dtype
            X = np.subtract(dense(X), self.offset, out=clipped if fits else None)
            if self.factor is not None:
                X *= self.factor
        elif self.factor is not None:
            X = _times(X, self.factor)
        return _unit_length(X) if self.unit_rows else X

    def check(self, width: int) -> int:
        """Raise ValueError unless it takes `width` features. Returns how many it gives."""
        if (columns := self.columns) is not None:
            is_inside = columns.ndim == 1 and ((columns >= 0) & (columns < width)).all()
            if columns.dtype.kind != "i" or not is_inside:
                raise ValueError("a scaling names a feature that does not exist")
            width = len(columns)
        for values in (self.offset, self.factor):
            if values is not None and (sparse.issparse(values) or values.shape != (width,)):
                raise ValueError(f"a scaling has shape {values.shape} for {width} features")
        if self.bounds is not None and self.bounds.shape != (2, width):
            raise ValueError(f"a scaling's bounds have shape {self.bounds.shape}")
        return width


def _times(X: Matrix, factor: np.ndarray) -> Matrix:
    return sparse.csr_array(X.multiply(factor)) if sparse.issparse(X) else X * factor


def _unit_length(X: Matrix) -> Matrix:
    lengths = np.sqrt(squared_norms(X))
    return _times(X, 1 / np.where(lengths > 0, lengths, 1)[:, None])
