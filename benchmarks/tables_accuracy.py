"""Raw tables: our default training against scikit-learn's ColumnTransformer and SVC.

python -m benchmarks.tables_accuracy [sentences|adult] [--method svm]
"""

import argparse
from itertools import permutations

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from benchmarks.common import DATA, print_table
from kernelshift.tables import ReadOptions, read_table
from kernelshift.training import train

ADULT_ROWS = 4000


def sentences():
    names = ["amazon", "imdb", "yelp"]
    frames = {name: pd.read_csv(DATA / "sentences" / f"{name}.csv") for name in names}
    for source, target in permutations(names, 2):
        yield f"{source} to {target}", frames[source], frames[target], "label"


def adult():
    """The column that splits the rows stays in, as a user would leave it."""
    census = pd.read_csv(DATA / "adult" / "adult.csv.gz").sample(frac=1, random_state=0)
    splits = {
        "random halves": np.arange(len(census)) % 2 == 0,
        "men to women": census.sex == "Male",
        "under 35 to older": census.age < 35,
        "private to other employers": census.workclass == "Private",
    }
    for name, inside in splits.items():
        yield name, census[inside][:ADULT_ROWS], census[~inside][:ADULT_ROWS], "income"


def pipeline(features):
    if list(features) == ["text"]:
        columns = make_column_transformer((TfidfVectorizer(), "text"))
    else:
        numbers = list(features.select_dtypes("number"))
        columns = make_column_transformer(
            (StandardScaler(), numbers), remainder=OneHotEncoder(handle_unknown="ignore")
        )
    return make_pipeline(columns, SVC())


def uploaded(frame, label=None):
    return read_table(frame.to_csv(index=False).encode(), ReadOptions(label=label))


def compare(method, name, source, target, label):
    features, truth = target.drop(columns=label), target[label].to_numpy()
    peer = pipeline(features).fit(source.drop(columns=label), source[label])
    model = train(method, {}, [uploaded(source, label)], uploaded(features))
    return {
        "Task": name,
        method: 100 * np.mean(model.predict(uploaded(features)) == truth),
        "Pipeline": 100 * np.mean(peer.predict(features) == truth),
        "Verdict": model.report.get("verdict"),
    }


if __name__ == "__main__":
    families = {"sentences": sentences, "adult": adult}
    parser = argparse.ArgumentParser()
    parser.add_argument("family", nargs="?", choices=families)
    parser.add_argument("--method", default="auto")
    arguments = parser.parse_args()
    for family in [arguments.family] if arguments.family else families:
        rows = [compare(arguments.method, *task) for task in families[family]()]
        means = {key: np.mean([row[key] for row in rows]) for key in (arguments.method, "Pipeline")}
        print_table([*rows, {"Task": f"Mean, {family}", **means, "Verdict": ""}])
