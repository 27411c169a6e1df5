"""Task files, `<suite>.<family>.<pair>.npz`, and a store of results that lets a run be resumed."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy import sparse

# Rows this wide and this empty are word counts.
MIN_SPARSE_COLUMNS = 1500


def task_files(folder, pattern="*"):
    return sorted(Path(folder).glob(f"{pattern}.npz"))


def load_task(path):
    """X, y, X_target, y_target, X_test and y_test, with the name, suite and family."""
    with np.load(path) as file:
        arrays = dict(file)
    if arrays["X"].shape[1] >= MIN_SPARSE_COLUMNS:
        arrays |= {name: sparse.csr_array(arrays[name]) for name in ("X", "X_target", "X_test")}
    suite, family, _ = path.stem.split(".", 2)
    return SimpleNamespace(name=path.stem, suite=suite, family=family, **arrays)


def results_of(measure, files, store=None):
    """`measure(task)` by task name. Results already in the JSON-lines file `store` are reused."""
    results = {}
    if store and store.exists():
        results = dict(map(json.loads, store.read_text().splitlines()))
    for path in files:
        if path.stem not in results:
            results[path.stem] = measure(load_task(path))
            if store:
                store.parent.mkdir(parents=True, exist_ok=True)
                with store.open("a") as file:
                    print(json.dumps([path.stem, results[path.stem]]), file=file)
    return {path.stem: results[path.stem] for path in files if results[path.stem] is not None}
