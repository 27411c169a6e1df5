"""What a user of trees would write: read two files, fit CatBoost's defaults, and predict.

python catboost_script.py SOURCE ROWS TASK OUT

It prints the seconds of the fit alone.
"""

import sys
import time

import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor

source, rows, task, out = sys.argv[1:]
read = pd.read_csv if source.endswith(".csv") else pd.read_parquet
X, new = read(source), read(rows)
y = X.pop("y")
texts = [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]

started = time.perf_counter()
kind = CatBoostRegressor if task == "regression" else CatBoostClassifier
model = kind(cat_features=texts, verbose=0, allow_writing_files=False).fit(X, y)
print(time.perf_counter() - started)
pd.Series(model.predict(new).ravel(), name="answer").to_csv(out, index=False)
