"""Small practice runs, so that a job waits for neither imports nor compilation.

Run as a program, it fills numba's cache, for instance while an image is built.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from kernelshift.methods import METHODS
from kernelshift.tables import Table, as_table
from kernelshift.tables.task import Task
from kernelshift.training import train

FEW_ROWS = 90
# What reaches the compiled code that the methods' defaults on a few rows do not.
# tests/server/jobs/after_warm_up.py names whatever is missing here.
OTHER_PATHS: list[tuple[str, dict[str, Any]]] = [
    ("svm", {"rows": 1200}),  # Its pairs are solved one by one,
    ("svm", {"rows": 3300}),  # and here by working sets.
    ("svm", {"kernel": "laplace"}),
    ("svm", {"rows": 1200, "tol": 1e-7}),  # In float64.
    ("svm", {"rows": 1200, "is_sparse": True, "kernel": "linear"}),
    ("auto", {"has_target_labels": True, "sources": 2}),
    ("auto", {"has_target_labels": True, "task": "regression"}),
    ("auto", {"rows": 1200, "task": "regression"}),  # It looks for interactions.
    ("svm", {"rows": 1200, "task": "regression"}),
    ("multi_ftl_svm", {"has_target_labels": True, "compress": True}),
    ("mkl", {"rows": 300}),
    ("mkl", {"rows": 300, "is_sparse": True}),
    ("mkl", {"is_sparse": True}),
]


def warm_up_steps() -> list[Callable[[], None]]:
    """Each is short, as a job that arrives waits for the one under way."""
    practice = [*((method, {}) for method in METHODS), *OTHER_PATHS]
    return [partial(_practise, method, **options) for method, options in practice]


def _practise(
    method: str,
    *,
    rows: int = FEW_ROWS,
    sources: int = 1,
    is_sparse: bool = False,
    has_target_labels: bool = False,
    task: Task = "classification",
    **params: Any,
) -> None:
    rng = np.random.default_rng(0)

    def table(rows: int, shift: float, has_labels: bool = True) -> Table:
        labels = np.arange(rows) % 3
        X = rng.normal(labels + shift, size=(4, rows)).T
        X = sparse.csr_array(X) if is_sparse else X
        return as_table(X, labels=labels if has_labels else None)

    target = table(FEW_ROWS, 0.5, has_target_labels)
    train(method, params, [table(rows, -shift / 2) for shift in range(sources)], target, task=task)


if __name__ == "__main__":
    for step in warm_up_steps():
        step()
