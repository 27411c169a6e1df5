"""Runs in MLServer's environment: LightGBM's defaults on raw records, served in two ways.

The pipeline is for MLServer's scikit-learn runtime. `Records` is a runtime written for speed, with
neither pandas nor scikit-learn nor any check of its input.
"""

import json
import os
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder


def days(dates):
    times = np.asarray(dates, object).astype("M8[s]")
    return (times - np.datetime64(0, "s")) / np.timedelta64(1, "D")


def fit(folder):
    """Fit `records.json` of the folder, and write a pipeline for one core and one for all."""
    task = json.loads(Path(folder, "records.json").read_text())
    frame, kinds = pd.DataFrame(task["rows"]), task["kinds"]
    categories, dates, numbers = (
        [name for name in kinds if kinds[name] == kind] for kind in ("category", "date", "number")
    )
    frame[categories + dates] = frame[categories + dates].fillna("")
    encoder = make_column_transformer(
        (OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan), categories),
        (FunctionTransformer(days), dates),
        ("passthrough", numbers),
    )
    trees = (LGBMRegressor if task["is_regression"] else LGBMClassifier)(verbose=-1)
    codes = list(range(len(categories)))
    trees.fit(encoder.fit_transform(frame), task["y"], categorical_feature=codes)
    for name, threads in {"one": 1, "all": os.cpu_count()}.items():
        pipeline = make_pipeline(encoder, trees.set_params(n_jobs=threads))
        joblib.dump(pipeline, Path(folder, f"{name}.joblib"))


class Records(MLModel):
    """Takes JSON records as the data of one input."""

    async def load(self):
        encoder, trees = joblib.load(self.settings.parameters.uri)
        (_, ordinal, categories), (*_, self.dates), (*_, self.numbers) = encoder.transformers_[:3]
        self.codes = {
            name: {level or None: code for code, level in enumerate(levels)}
            for name, levels in zip(categories, getattr(ordinal, "categories_", ()), strict=True)
        }
        self.booster, self.classes = trees.booster_, getattr(trees, "classes_", None)
        self.threads = trees.n_jobs
        return True

    async def predict(self, payload):
        rows = payload.inputs[0].data.root
        columns = [[codes.get(row[name]) for row in rows] for name, codes in self.codes.items()]
        columns += [days([row[name] for row in rows]) for name in self.dates]
        columns += [[row[name] for row in rows] for name in self.numbers]
        X = np.array(columns, float).T
        answers = self.booster.predict(X, num_threads=self.threads)
        if self.classes is not None:
            chosen = answers.argmax(axis=1) if answers.ndim == 2 else (answers > 0.5).astype(int)
            answers = self.classes[chosen]
        output = NumpyCodec.encode_output("predict", answers)
        return InferenceResponse(model_name=self.name, outputs=[output])
