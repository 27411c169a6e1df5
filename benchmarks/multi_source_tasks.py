"""The multi-source tasks: each domain of a data set is the target in turn, with 5% labelled."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from benchmarks.common import load_domain

LABELLED_SHARE = 0.05
AMAZON_TRAINING_ROWS = 2000
NEWSGROUPS = {
    "comp": ["graphics", "os.ms-windows.misc", "sys.ibm.pc.hardware", "sys.mac.hardware"],
    "rec": ["autos", "motorcycles", "sport.baseball", "sport.hockey"],
    "sci": ["crypt", "electronics", "med", "space"],
    "talk": ["politics.guns", "politics.mideast", "politics.misc", "religion.misc"],
}


class Task(NamedTuple):
    name: str
    X: sparse.csr_array
    y: np.ndarray
    domains: np.ndarray
    X_target: sparse.csr_array
    y_target: np.ndarray
    """NaN where unlabelled."""
    truth: np.ndarray
    """Of all target rows, for scoring alone."""

    def accuracy(self, predicted):
        """In percent, on the unlabelled target rows."""
        return 100 * np.mean((predicted == self.truth)[np.isnan(self.y_target)])


def domain_sets(data_set):
    """Named lists of (X, y) that serve as each other's sources."""
    if data_set == "amazon":
        names = ["books", "dvd", "electronics", "kitchen"]
        domains = [load_domain(f"amazon/{name}") for name in names]
        rows = slice(AMAZON_TRAINING_ROWS)
        yield {name: (X[rows], y[rows] > 0) for name, (X, y) in zip(names, domains, strict=True)}
    elif data_set == "spam":
        domains = {name: load_domain(f"spam/a_{name}") for name in ["u00", "u01", "u02"]}
        yield {name: (X, y > 0) for name, (X, y) in domains.items()}
    else:
        X, y = load_domain("newsgroups20/all")
        for first, second in combinations(NEWSGROUPS, 2):
            domains = {}
            for number, (a, b) in enumerate(
                zip(NEWSGROUPS[first], NEWSGROUPS[second], strict=True)
            ):
                rows = np.flatnonzero(np.isin(y, [f"{first}.{a}", f"{second}.{b}"]))
                domains[f"{first}-{second}-{number}"] = X[rows], y[rows] == f"{second}.{b}"
            yield domains


def tasks(data_set, seed=0):
    for domains in domain_sets(data_set):
        tfidf = TfidfTransformer(sublinear_tf=True)
        tfidf.fit(sparse.vstack([X for X, _ in domains.values()]))
        encoded = {
            name: (sparse.csr_array(tfidf.transform(X)), y.astype(int))
            for name, (X, y) in domains.items()
        }
        for name, (X_target, truth) in encoded.items():
            matrices, labels = zip(*(encoded[s] for s in encoded if s != name), strict=True)
            rng = np.random.default_rng([seed, *name.encode()])
            labelled = rng.permutation(len(truth)) < LABELLED_SHARE * len(truth)
            yield Task(
                name,
                sparse.vstack(matrices, format="csr"),
                np.concatenate(labels),
                np.repeat(np.arange(len(labels)), list(map(len, labels))),
                X_target,
                np.where(labelled, truth, np.nan),
                truth,
            )
