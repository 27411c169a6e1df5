"""Tables of values, whose cells are the combinations of a few columns' levels or ranges."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from pydantic.dataclasses import dataclass
from scipy import sparse

from kernelshift.arrays import Array, Matrix
from kernelshift.model.scaling import Scaling


@dataclass(frozen=True)
class Cells:
    """A sum of tables. Each is a kernel term, of the kernel that is 1 for rows in the same cell.

    A row passes a step where `scaling` makes it positive. Its cell in each table is that table's
    start plus the strides of the steps that it passes.
    """

    scaling: Scaling
    strides: Array
    """A row for each step, and a column for each table."""
    starts: Array
    values: Array
    """A row for each cell of each table, and a column for each output."""

    def evaluate(self, X: Matrix) -> np.ndarray:
        cells = ((self.scaling.apply(X) > 0) @ self._strides).astype(np.intp) + self.starts
        return self.values.take(cells, axis=0, mode="clip").sum(axis=1)

    def times(self, factor: float) -> "Cells":
        return replace(self, values=factor * self.values)

    @property
    def n_outputs(self) -> int:
        return self.values.shape[1]

    @property
    def cost(self) -> int:
        return self.strides.size + 30 * len(self.starts) * self.n_outputs

    def check(self, width: int) -> None:
        """Raise ValueError unless the shapes fit each other and `width` features."""
        is_dense = not any(map(sparse.issparse, (self.strides, self.starts, self.values)))
        fits = self.strides.shape == (self.scaling.check(width), *self.starts.shape)
        if not (is_dense and fits and self.starts.dtype.kind == "i" and self.values.size):
            raise ValueError("the tables of cells do not fit their steps")

    @cached_property
    def _strides(self) -> np.ndarray:
        return self.strides.astype(np.float32)
