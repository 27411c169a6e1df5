"""Rows as features, with the cells that the features do not stand for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelshift.arrays import Array, stack_rows


@dataclass(slots=True)
class Encoded:
    """A gap looks like the median in `X`, and an unseen level like zeros. `unread` tells."""

    X: Array
    unread: Array | None = None
    """0, GAP or UNSEEN for each row and each column in use; None if every cell was read."""

    def __len__(self) -> int:
        return self.X.shape[0]

    def __getitem__(self, rows: Any) -> "Encoded":
        return Encoded(self.X[rows], None if self.unread is None else self.unread[rows])

    @classmethod
    def stacked(cls, parts: Sequence["Encoded"]) -> "Encoded":
        if len(parts) == 1:
            return parts[0]
        X = stack_rows([part.X for part in parts])
        some = next((part.unread for part in parts if part.unread is not None), None)
        if some is None:
            return cls(X)
        return cls(X, np.concatenate([part.cells(some.shape[1]) for part in parts]))

    def cells(self, columns: int) -> np.ndarray:
        """`unread`, also where it is all zeros."""
        return np.zeros((len(self), columns), np.uint8) if self.unread is None else self.unread
