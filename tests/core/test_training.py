import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification
from sklearn.metrics.pairwise import rbf_kernel

from kernelshift import MMDSVC, AutoAdaptSVC, InvalidInput, load, progress, save
from kernelshift.methods import METHODS, Method
from kernelshift.report import Report
from kernelshift.tables import as_table
from kernelshift.training import train

X, Y = make_classification(200, 4, n_redundant=0, random_state=0)
LABELS = np.array(["no", "yes"], object)[Y]


def table(rows, labels=None, **extra):
    columns = {name: rows[:, i] for i, name in enumerate("abcd")} | extra
    return as_table(columns) if labels is None else as_table(columns | {"y": list(labels)}, "y")


def test_a_job_is_the_estimator_on_standardised_columns():
    weight, partly = 1.0 + Y, np.where(np.arange(200) < 20, None, LABELS)
    sources = [
        table(X[part], partly[part], w=weight[part], junk=X[part, 0])
        for part in np.split(np.arange(200), 2)
    ]

    model = train(
        "svm_mmd", {"C": 3, "tol": 1e-10}, sources, table(X + 1), weight="w", ignore=["junk"]
    )

    expected = MMDSVC(3, scaling="source", tol=1e-10).fit(
        X[20:], LABELS[20:], weight[20:], X_target=X + 1
    )
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-7)
    assert (model.method, model.classes, model.params["C"]) == ("svm_mmd", ("no", "yes"), 3)
    assert model.report["rows"]["source_without_label"] == 20


@pytest.mark.parametrize("method", ["svm", "svm_mmd", "lm"])
def test_these_methods_never_see_target_labels(method):
    blind, told = (
        train(method, {}, [table(X, LABELS)], table(X + 1, labels))
        for labels in (None, LABELS[::-1])
    )
    assert_allclose(told.predict_proba(X), blind.predict_proba(X), rtol=0)


def test_a_large_target_is_sampled_and_its_rows_keep_their_positions(monkeypatch):
    monkeypatch.setattr("kernelshift.training.MAX_TARGET_ROWS", 50)
    labels = np.where(np.arange(200) < 100, LABELS, None)
    report = train("auto", {}, [table(X, LABELS)], table(X + 0.5, labels)).report
    assert report["rows"]["target_labels_used"] == 100 < report["rows"]["target"] <= 150
    assert 100 <= min(report["worth_labelling"]) < 150 < max(report["worth_labelling"])


@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_with_its_defaults_and_reports_progress(method):
    done = []
    with progress.listening(lambda stage, fraction: done.append(fraction)):
        model = train(method, {}, [table(X, LABELS)], table(X[::-1] + 0.01))
    assert np.mean(model.predict(X) == LABELS) > 0.8
    assert (model.report["verdict"] == "source_only") == (method in ("auto", "svm", "mkl"))
    assert model.report.keys() <= Report.__annotations__.keys()
    assert len(done) > 2
    assert 0 <= min(done) <= max(done) <= 1


@pytest.mark.parametrize(
    ("method", "params", "message"),
    [
        ("magic", {}, "no method 'magic'"),
        ("svm", {"c": 1}, "c is unknown"),
        ("lm", {}, "needs a"),
    ],
)
def test_a_bad_request_names_its_cause(method, params, message):
    with pytest.raises(InvalidInput, match=message):
        train(method, params, [table(X, LABELS)])


def test_the_method_that_the_architecture_page_adds_trains_and_is_stored(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text()
    module, line = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (tmp_path / "parzen.py").write_text(module)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(METHODS, "parzen", None)
    exec(line, vars(import_module("parzen")) | {"METHODS": METHODS, "Method": Method})

    save(train("parzen", {"gamma": 0.5}, [table(X, LABELS)], table(X + 0.1)), tmp_path / "m.ksm")

    model = load(tmp_path / "m.ksm")
    assert_allclose(model.decision_function(X), rbf_kernel(X, gamma=0.5) @ (2 * Y - 1) / len(Y))
    assert model.report["verdict"]


@pytest.mark.parametrize("estimator", [MMDSVC(scaling="source"), AutoAdaptSVC()], ids=repr)
def test_an_estimator_on_frames_makes_the_model_and_the_report_of_a_job(estimator):
    source, target = (
        pd.DataFrame(rows, columns=list("abcd")).assign(row_id=[f"{name}{i}" for i in range(200)])
        for name, rows in (("s", X), ("t", X + 1))
    )

    own = estimator.fit(source, LABELS, X_target=target).model_
    job = train(estimator.method, {}, [as_table(source, labels=LABELS)], as_table(target))

    assert job.report["rows"].pop("source_without_label") == 0
    assert own.report == job.report
    assert own.report.keys() <= Report.__annotations__.keys()
    assert_allclose(own.predict_proba(target), job.predict_proba(target), rtol=0)
    assert (own.training_identifiers == job.training_identifiers).all()
