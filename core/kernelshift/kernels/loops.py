"""The inner loops of a kernel block, other than the dense product.

These use numpy and scipy alone, since serving does not load numba. Training swaps in the faster
ones of `solver.loops`.
"""

import numpy as np
from numpy.lib.introspect import opt_func_info
from scipy import sparse

# exp(-60) is nothing beside 1. Going lower would reach subnormal numbers, which are slow.
LOWEST_EXPONENT = -60.0
MAX_TERMS_AT_ONCE = 2**22
LOG2_E = np.float32(np.log2(np.e))
# With AVX-512, numpy's exp2 takes half the time of its exp. Without, it is far slower.
HAS_VECTOR_EXP2 = any(
    not target["current"].startswith("baseline")
    for target in opt_func_info("^exp2$", "float32").get("exp2", {}).values()
)


class Loops:
    min_unclipped: float = 2**14
    """The number of values from which it pays to find out that `exp` need not clip them."""

    def exp(self, values: np.ndarray, in_range: bool = False) -> np.ndarray:
        """exp in place, after clipping to [LOWEST_EXPONENT, 0] unless they are `in_range`."""
        if not in_range:
            values.clip(LOWEST_EXPONENT, 0.0, out=values)
        if HAS_VECTOR_EXP2 and values.dtype == np.float32 and values.size > 2**13:
            values *= LOG2_E
            return np.exp2(values, out=values)
        return np.exp(values, out=values)

    def add_product(self, out: np.ndarray, A: sparse.csr_array, B: sparse.csr_array) -> None:
        """out += A @ B, about three times as fast, as no sparse result is put in order.

        Each entry of A scales a row of B. Laid end to end, these are the result's rows with
        repeated columns, which `toarray` adds up.
        """
        lengths = B.indptr[A.indices + 1] - B.indptr[A.indices]
        if lengths.sum() > MAX_TERMS_AT_ONCE and (half := len(out) // 2):
            self.add_product(out[:half], A[:half], B)
            self.add_product(out[half:], A[half:], B)
            return
        terms = B[A.indices]
        terms.data *= np.repeat(A.data, lengths)
        parts = (terms.data, terms.indices, terms.indptr[A.indptr])
        out += sparse.csr_array(parts, shape=out.shape).toarray()

    def distances(self, A: np.ndarray, B: np.ndarray, metric: str) -> np.ndarray:
        """The "cityblock" or "sqeuclidean" distances between dense float64 rows."""
        from scipy.spatial.distance import cdist  # Slow to import, and few models need it.

        return cdist(A, B, metric)
