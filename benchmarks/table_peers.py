"""Peers on table tasks, with their defaults. Runs in their own environment.

python -m benchmarks.table_peers FOLDER PATTERN PEER STORE
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.auto_tasks import LABEL_COUNTS, errors, results_of, scored, task_files


def is_text(column):
    return not pd.api.types.is_numeric_dtype(column)


def is_regression(task):
    return task.name.startswith("regression.")


def figures(model, X_test, task):
    if is_regression(task):
        return errors(model.predict(X_test), task.y_test)
    return scored(model.classes_, model.predict_proba(X_test), task.y_test)


def catboost(task):
    from catboost import CatBoostClassifier, CatBoostRegressor

    texts = [name for name in task.X if is_text(task.X[name])]
    X, X_test = (rows.fillna(dict.fromkeys(texts, "")) for rows in (task.X, task.X_test))
    started = time.perf_counter()
    kind = CatBoostRegressor if is_regression(task) else CatBoostClassifier
    model = kind(cat_features=texts, verbose=0, allow_writing_files=False)
    model.fit(X, task.y)
    seconds = time.perf_counter() - started
    return figures(model, X_test, task) | {"seconds": seconds}


def lightgbm(task, labels=0):
    """With target labels, it trains on both domains and gets a flag for the domain."""
    from lightgbm import LGBMClassifier, LGBMRegressor

    parts = (task.X.assign(is_target=0), task.X_target[:labels], task.X_test)
    rows = pd.concat(parts, ignore_index=True).fillna({"is_target": 1})
    rows = rows.astype({name: "category" for name in rows if is_text(rows[name])})
    rows.columns = [f"c{number}" for number in range(rows.shape[1])]
    y, started = np.append(task.y, task.y_target[:labels]), time.perf_counter()
    kind = LGBMRegressor if is_regression(task) else LGBMClassifier
    model = kind(verbose=-1).fit(rows[: len(y)], y)
    seconds = time.perf_counter() - started
    return figures(model, rows[len(y) :], task) | {"seconds": seconds}


def lightgbm_with_labels(task):
    return {str(count): lightgbm(task, count) for count in LABEL_COUNTS}


def xrfm(task):
    """Numbers are standardised and categories one-hot. A fifth of the source is for validation."""
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler
    from xrfm import xRFM

    texts = [name for name in task.X if is_text(task.X[name])]
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", max_categories=100), texts),
        remainder=make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
        sparse_threshold=0,
    ).fit(task.X)
    X, X_test = (columns.transform(rows).astype(np.float32) for rows in (task.X, task.X_test))
    classes, y = np.unique(task.y, return_inverse=True)
    is_out = np.arange(len(y)) % 5 == 4
    is_out[np.unique(y, return_index=True)[1]] = False
    model, started = xRFM(verbose=False), time.perf_counter()
    model.fit(X[~is_out], y[~is_out], X[is_out], y[is_out])
    seconds = time.perf_counter() - started
    return scored(classes, model.predict_proba(X_test), task.y_test) | {"seconds": seconds}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder, pattern, peer, store = sys.argv[1:]
    files = [*task_files(folder, pattern), *task_files(folder, pattern, "regression")]
    results_of(globals()[peer], files, Path(store))
