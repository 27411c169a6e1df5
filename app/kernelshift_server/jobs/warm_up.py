"""Small practice runs, so that a job waits for neither imports nor compilation.

Run as a program, it fills numba's cache, for instance while an image is built.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse


def warm_up_steps() -> list[Callable[[], object]]:
    """The most needed first, as a job that arrives cuts the list short."""
    from kernelshift.methods import METHODS

    # The solver has separate compiled code for more rows than a working set holds, for float64
    # (which a tight tolerance selects), and for sparse linear problems.
    solver_paths = [
        partial(_practise, "svm", rows=1200),
        partial(_practise, "svm", rows=1200, tol=1e-7),
        partial(_practise, "svm", rows=1200, is_sparse=True, kernel="linear"),
    ]
    return [*solver_paths, *(partial(_practise, method) for method in METHODS)]


def _practise(method: str, *, rows: int = 90, is_sparse: bool = False, **params: object) -> None:
    from kernelshift.tables import as_table
    from kernelshift.training import train

    rng = np.random.default_rng(0)
    labels = np.arange(rows) % 3
    source, target = (rng.normal(labels + shift, size=(4, rows)).T for shift in (0, 0.5))
    if is_sparse:
        source, target = sparse.csr_array(source), sparse.csr_array(target)
    train(method, params, [as_table(source, labels=labels)], as_table(target))


if __name__ == "__main__":
    for step in warm_up_steps():
        step()
