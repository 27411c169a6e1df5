"""Runs in MLServer's environment: fits an SVC for each subfolder, which holds its rows.

A pickle belongs to one version of scikit-learn, so the benchmark cannot fit these itself.
"""

import json
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC


def encoder(frame):
    if "text" in frame:
        words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
        return make_column_transformer((words, "text"))
    numbers = list(frame.select_dtypes("number"))
    return make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numbers),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )


for folder in (path.parent for path in Path().glob("*/params.json")):
    model = SVC(**json.loads((folder / "params.json").read_text()))
    data = dict(np.load(folder / "data.npz"))
    y = data.pop("y")
    if (folder / "sparse.npz").exists():
        X = sparse.load_npz(folder / "sparse.npz")
    elif (X := data.get("X")) is None:
        X = pd.DataFrame(data)
        model = make_pipeline(encoder(X), model)
    joblib.dump(model.fit(X, y), folder / "model.joblib")
