"""Task files, how answers are scored, and a store of results that lets a run be resumed.

Matrices are in `<suite>.<family>.<pair>.npz`, tables in `<task>.<family>.<case>.parquet`.
"""

import json
import re
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy import sparse
from sklearn.metrics import roc_auc_score

# Rows this wide and this empty are word counts.
MIN_SPARSE_COLUMNS = 1500
LABEL_COUNTS = (20, 100)


def task_files(folder, pattern="*", kind="classification"):
    """The tasks whose names match a regular expression, or all. Text tasks are left out."""
    files = [*Path(folder).glob("*.npz"), *Path(folder).glob(f"{kind}.*.parquet")]
    wanted = re.compile(".*" if pattern == "*" else pattern)
    return sorted(path for path in files if wanted.search(path.stem) and ".text_" not in path.stem)


def parsed(parser, parts=()):
    """The arguments, with the options that the benchmarks of `auto` share."""
    if parts:
        parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--only", default="*", help="a regular expression for task names")
    parser.add_argument("--store", type=Path, help="keep results here, and resume from them")
    parser.add_argument("--write", action="store_true", help="renew the tables of accuracy.md")
    args = parser.parse_args()
    if args.write and (args.only != "*" or (parts and args.parts != parts)):
        parser.error("--write needs all tasks and all parts")
    args.store = args.store or Path(tempfile.mkdtemp())
    return args


def set_aside(folder, kind="classification"):
    """Every third family of a folder, by name. No choice may be made on these."""
    return sorted({path.stem.split(".")[1] for path in task_files(folder, kind=kind)})[2::3]


def suite_of(name):
    """A matrix task's suite, or a table's: `pair`, `same`, `rest`, `large`, `shares` or `split`."""
    suite, _, case = name.split(".", 2)
    if suite not in ("classification", "regression"):
        return suite
    return "pair" if "--" in case and not case.startswith("rest--") else re.split("-|_", case)[0]


def load_task(path):
    """X, y, X_target, y_target, X_test and y_test, with the name, suite and family."""
    arrays = _table(path) if path.suffix == ".parquet" else _matrices(path)
    name = path.stem
    return SimpleNamespace(name=name, suite=suite_of(name), family=name.split(".")[1], **arrays)


def _table(path):
    import pandas as pd

    table, arrays = pd.read_parquet(path), {}
    for part, suffix in {"source": "", "target": "_target", "test": "_test"}.items():
        rows = table[table.part == part].reset_index(drop=True)
        arrays[f"X{suffix}"] = rows.drop(columns=["y", "part"])
        is_numeric = path.name.startswith("regression.")
        y = rows.y.to_numpy(float) if is_numeric else rows.y.astype(str).to_numpy(object)
        arrays[f"y{suffix}"] = y
    return arrays


def _matrices(path):
    with np.load(path) as file:
        arrays = dict(file)
    if arrays["X"].shape[1] >= MIN_SPARSE_COLUMNS:
        arrays |= {name: sparse.csr_array(arrays[name]) for name in ("X", "X_target", "X_test")}
    return arrays


def scored(classes, probabilities, truth, labels=None):
    """Accuracy, the mean AUC of each class against the rest, and the Brier score, in percent."""
    is_true = truth[:, None] == np.asarray(classes)
    labels = np.asarray(classes)[probabilities.argmax(axis=1)] if labels is None else labels
    present = np.flatnonzero(is_true.any(axis=0) & ~is_true.all(axis=0))
    aucs = [roc_auc_score(is_true[:, i], probabilities[:, i]) for i in present]
    brier = np.square(probabilities - is_true).sum(axis=1) + ~is_true.any(axis=1)
    figures = {"accuracy": labels == truth, "auc": aucs or 0.5, "brier": brier}
    return {name: 100 * float(np.mean(values)) for name, values in figures.items()}


def errors(values, truth):
    """The RMSE and the MAE, over the standard deviation of the truth."""
    misses = (values - truth) / truth.std()
    return {"rmse": float(np.sqrt(np.mean(misses**2))), "mae": float(np.abs(misses).mean())}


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
