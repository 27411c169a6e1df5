"""Contributions against Shapley's own formula, over all orders of the columns."""

from itertools import combinations
from math import comb

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from kernelshift import AutoAdaptSVC
from kernelshift.tables import as_table
from kernelshift.training import train


def table(rows, width, seed):
    rng = np.random.default_rng(seed)
    columns = {f"x{i}": rng.normal(size=rows) for i in range(width - 1)}
    columns["colour"] = rng.choice(["red", "green", "blue"], rows)
    value = 2 * columns["x0"] + columns["x1"] * columns["x2"] + (columns["colour"] == "red")
    return columns, value + rng.normal(0, 0.1, rows)


def trained(method, params, width, classes):
    columns, value = table(300, width, 0)
    y = value if not classes else np.digitize(value, np.linspace(-1, 1.5, classes - 1))
    return train(method, params, [as_table(columns | {"y": y}, label="y")], None)


def brute_force(model, x):
    players = model.explainer.players
    count, chosen = players.count, model.scorer.scores(x, model.head.scores).argmax()

    def worth(coalition):
        rows = np.where(np.isin(players.owners, coalition), x, players.background)
        scores = model.scorer.scores(rows, model.head.scores)
        return (scores if scores.ndim == 1 else scores[:, chosen]).mean()

    worths = {c: worth(c) for size in range(count + 1) for c in combinations(range(count), size)}
    return [
        sum(
            (worths[tuple(sorted((*others, player)))] - value)
            / count
            / comb(count - 1, len(others))
            for others, value in worths.items()
            if player not in others
        )
        for player in range(count)
    ]


@pytest.mark.parametrize(
    ("method", "params", "width", "classes", "tolerance"),
    [
        ("svm", {"kernel": "linear"}, 8, 2, 1e-4),
        ("svm", {"kernel": "rbf"}, 8, 2, 1e-4),
        ("svm", {"kernel": "rbf"}, 8, None, 1e-4),
        ("svm", {"kernel": "poly"}, 5, 2, 1e-4),
        ("svm", {}, 5, 3, 1e-4),
        ("auto", {}, 5, 2, 1e-4),
        ("auto", {}, 8, 2, 0.05),
        ("auto", {}, 8, 3, 0.05),
        ("auto", {}, 8, None, 0.05),
    ],
)
def test_contributions_are_shapley_values(method, params, width, classes, tolerance):
    model, rows = trained(method, params, width, classes), table(3, width, 1)[0]

    found = model.explain(rows)

    X = model.encoder.transform(rows)
    expected = np.array([brute_force(model, X[[row]]) for row in range(3)])
    assert found.columns == list(rows)
    assert_allclose(found.contributions, expected, atol=tolerance * np.abs(expected).max())
    assert_allclose(found.baseline + found.contributions.sum(axis=1), found.scores)
    if classes != 3:
        assert_allclose(found.baseline, found.baseline[0], atol=1e-3)
    ranked = [each["name"] for each in model.report["importance"]]
    assert ranked[0] == "x0"
    assert set(ranked[1:4]) >= ({"colour"} if params.get("kernel") == "linear" else {"x1", "x2"})


def test_a_text_column_is_one_reason_and_an_identifier_is_none():
    rng = np.random.default_rng(0)
    moods, words = rng.choice(["good", "bad"], 200), [f"word{i}" for i in range(60)]
    notes = [f"it was {mood} {' '.join(rng.choice(words, 5))}" for mood in moods]
    columns = {"id": [f"r{i:04}" for i in range(200)], "note": notes, "x": rng.normal(size=200)}
    model = train("svm", {}, [as_table(columns | {"y": moods}, label="y")], None)

    found = model.explain({name: values[:20] for name, values in columns.items()})

    assert found.columns == ["note", "x"]
    assert ((found.contributions[:, 0] > 0) == (moods[:20] == "good")).all()
    assert_allclose(found.baseline, found.baseline[0], atol=1e-3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_an_estimator_explains_a_matrix_by_its_columns(form):
    X = np.random.default_rng(0).poisson(1, (200, 9)).astype(float)
    estimator = AutoAdaptSVC().fit(form(X), X[:, 3] > 1)

    found = estimator.explain(form(X[:10]))

    assert np.abs(found.contributions).mean(axis=0).argmax() == 3
    assert_allclose(found.scores, estimator.decision_function(form(X[:10])), atol=1e-5)
