"""A kernel matrix whose blocks are scaled by the domains of their rows."""

import numpy as np

from kernelshift.solver import Gram, MatrixGram, smo
from kernelshift.solver.gram import Submatrix

# A scaled copy lets many small pairs be solved at once. Folds on other threads make their own.
MAX_COPIED_ROWS = 8000


class CoupledGram(Gram):
    """K[i, j] * M[domains[i], domains[j]], for a small positive semidefinite M."""

    def __init__(self, plain: Gram, domains: np.ndarray, M: np.ndarray) -> None:
        self.plain = plain
        self.domains = domains
        self.M = M
        own = M.diagonal()[domains]
        self.diagonal = plain.diagonal * own
        self.rounding = plain.rounding * own
        self.is_stored = plain.is_stored
        self.patience = plain.patience

    def take(self, rows: np.ndarray) -> Gram:
        return CoupledGram(self.plain.take(rows), self.domains[rows], self.M)

    def block(self, rows: np.ndarray) -> Submatrix:
        K, positions, P = self.plain.block(rows)
        assert not len(P), "subtract a low-rank part after coupling"
        values = _scaled_block(K, positions, self.domains[rows].astype(np.uint32), self.M)
        return MatrixGram(values).block(np.arange(len(rows)))

    def product(
        self, columns: np.ndarray, coef: np.ndarray, rows: np.ndarray | None = None
    ) -> np.ndarray:
        if coef.ndim == 2:
            return np.column_stack([self.product(columns, each, rows) for each in coef.T])
        domains = self.domains if rows is None else self.domains[rows]
        of_columns = self.domains[columns]
        if not self.is_stored:
            # One pass over the kernel values serves every domain, each with its own coefficients.
            for_each = self.plain.product(columns, coef[:, None] * self.M[of_columns], rows)
            return for_each[np.arange(len(domains)), domains]
        out = np.zeros(len(domains))
        for domain in np.unique(of_columns):
            own = of_columns == domain
            out += self.M[domain, domains] * self.plain.product(columns[own], coef[own], rows)
        return out

    def cached(self) -> Gram:
        coupled = CoupledGram(self.plain.cached(), self.domains, self.M)
        if len(self) > MAX_COPIED_ROWS or not coupled.is_stored:
            return coupled
        return MatrixGram(coupled.block(np.arange(len(self))).K, origin=self)

    def precise(self) -> Gram:
        return CoupledGram(self.plain.precise(), self.domains, self.M)


@smo.compiled
def _scaled_block(
    K: np.ndarray, positions: np.ndarray, domains: np.ndarray, M: np.ndarray
) -> np.ndarray:
    out = np.empty((len(positions), len(positions)), K.dtype)
    for i in range(len(positions)):
        values, factors = K[positions[i]], M[domains[i]]
        for j in range(len(positions)):
            out[i, j] = values[positions[j]] * factors[domains[j]]
    return out
