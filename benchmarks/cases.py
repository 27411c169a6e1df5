"""Classification problems for timing. Each gives training rows, test rows and a C."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler

from benchmarks.common import load_domain

TEST_ROWS = 5000


class Case(NamedTuple):
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    C: float = 1.0
    kernel: str = "rbf"


def split(X, y, rows, **settings):
    order = np.random.default_rng(0).permutation(len(y))
    train, test = order[:rows], order[rows:]
    return Case(X[train], y[train], X[test], y[test], **settings)


def synthetic(
    rows, columns, classes=2, noise=0.02, weights=None, test_rows=TEST_ROWS, seed=0, **settings
):
    informative = max(2, min(columns // 2, 32))
    X, y = make_classification(
        rows + test_rows,
        columns,
        n_informative=informative,
        n_redundant=min(2, columns - informative),
        n_classes=classes,
        flip_y=noise,
        weights=weights,
        random_state=seed,
    )
    return split(StandardScaler().fit_transform(X).astype(np.float32), y, rows, **settings)


def documents(rows, classes=2, words=30_000, length=120, test_rows=2000, seed=0, **settings):
    """TF-IDF of texts whose words follow Zipf's law, each class favouring some of them."""
    rng, count = np.random.default_rng(seed), rows + test_rows
    y = rng.integers(classes, size=count)
    drawn = np.empty((count, length), np.int32)
    for label in range(classes):
        odds = rng.lognormal(sigma=0.35, size=words) / np.arange(10, words + 10)
        drawn[y == label] = rng.choice(words, (np.sum(y == label), length), p=odds / odds.sum())
    cells = np.repeat(np.arange(count, dtype=np.int32), length), drawn.ravel()
    counts = sparse.csr_matrix((np.ones(drawn.size, np.float32), cells), (count, words))
    return split(TfidfTransformer().fit_transform(counts), y, rows, **settings)


def mixed(rows, **settings):
    """As a table is after encoding: 6 numbers, and 10 categories of 8 values, one-hot."""
    case = synthetic(rows, 16, **settings)

    def encoded(X):
        codes = np.digitize(X[:, 6:], np.linspace(-1.5, 1.5, 7))
        return np.hstack([X[:, :6], np.eye(8, dtype=X.dtype)[codes].reshape(len(X), -1)])

    return case._replace(X=encoded(case.X), X_test=encoded(case.X_test))


def usps():
    return Case(*load_domain("usps/train"), *load_domain("usps/test"), C=10.0)


def gas_drift():
    batches = [load_domain(f"gas_drift/batch0{number}") for number in (1, 2, 3, 4, 5, 6, 8, 9)]
    X, y = (np.concatenate(parts) for parts in zip(*batches, strict=True))
    return split(StandardScaler().fit_transform(X), y, 5000, C=10.0)


def tfidf(name, rows, **settings):
    counts, y = load_domain(name)
    X = sparse.csr_matrix(TfidfTransformer().fit_transform(counts))
    return split(X, y, rows, **settings)


SIZES = [(2000, 20), (10_000, 20), (5000, 256), (20_000, 64), (50_000, 64)]
STANDARD = {f"{n:,} x {d}": partial(synthetic, n, d) for n, d in SIZES} | {
    "USPS, 10 classes": usps,
    "gas drift, 6 classes": gas_drift,
    "Amazon books, sparse": partial(tfidf, "amazon/books", 5000),
}
WIDE = {
    "200 x 10": partial(synthetic, 200, 10),
    "500 x 30, 5 classes": partial(synthetic, 500, 30, classes=5),
    "10,000 x 2": partial(synthetic, 10_000, 2),
    "100,000 x 8": partial(synthetic, 100_000, 8, noise=0),
    "300 x 2,000": partial(synthetic, 300, 2000, test_rows=500),
    "1,500 x 5,000": partial(synthetic, 1500, 5000, test_rows=500),
    "8,000 x 40, 100 classes": partial(synthetic, 8000, 40, classes=100, test_rows=2000, C=10.0),
    "20,000 x 30, 2% positives": partial(synthetic, 20_000, 30, weights=[0.98], noise=0),
    "8,000 x 20, C = 0.01": partial(synthetic, 8000, 20, C=0.01),
    "5,000 x 20, C = 1,000": partial(synthetic, 5000, 20, C=1000.0),
    "8,000 x 20, 30% noise": partial(synthetic, 8000, 20, noise=0.3),
    "5,000 x 20, polynomial": partial(synthetic, 5000, 20, kernel="poly"),
    "6,000 mixed-type rows": partial(mixed, 6000),
    "4,000 documents": partial(documents, 4000),
    "3,000 documents, 20 classes": partial(documents, 3000, classes=20, C=10.0),
    "linear: 300 x 10": partial(synthetic, 300, 10, kernel="linear"),
    "linear: 5,000 x 40": partial(synthetic, 5000, 40, kernel="linear"),
    "linear: 2,000 x 500, C = 0.1": partial(synthetic, 2000, 500, kernel="linear", C=0.1),
    "linear: 4,000 x 30, 10 classes": partial(synthetic, 4000, 30, classes=10, kernel="linear"),
    "linear: 4,000 documents": partial(documents, 4000, kernel="linear"),
    "linear: 3,000 documents, 20 classes": partial(documents, 3000, classes=20, kernel="linear"),
}


def drawn(count, seed=2):
    """Names and makers of cases that nobody chose."""
    rng = np.random.default_rng(seed)

    def log_uniform(low, high):
        return float(f"{np.exp(rng.uniform(np.log(low), np.log(high))):.2g}")

    for number in range(count):
        rows = int(log_uniform(200, 15_000))
        # The peers' time limits the size of the table, and C with the linear kernel.
        columns = int(log_uniform(2, min(5000, 2e6 / rows)))
        kernel = str(rng.choice(["rbf", "rbf", "rbf", "linear"]))
        C = log_uniform(0.01, 1000 if kernel == "rbf" else 3)
        most = min(100, rows // 30, 2 ** (columns // 2 - 1))
        classes = int(log_uniform(3, most)) if most > 3 and rng.random() < 0.5 else 2
        noise = float(rng.choice([0, 0.02, 0.2]))
        name = f"{rows:,} x {columns:,}, {classes} classes, {kernel}, C = {C:g}, {noise:.0%} noise"
        settings = {"test_rows": 1000, "seed": 1000 * seed + number, "C": C, "kernel": kernel}
        yield name, partial(synthetic, rows, columns, classes, noise, **settings)
