import json

import pytest

from kernelshift import MMDSVC
from tests.core.auto.domains import blobs

EVEN = {"shares": [0.5, 0.5], "gap": 4}


def checked(X_target, adapts=True, **params):
    X, y = blobs(300, seed=0, **EVEN)
    model = MMDSVC(strength=float(adapts), **params).fit(X, y, X_target=X_target)
    report = model.model_.report
    json.dumps(report, allow_nan=False)
    return report


@pytest.mark.parametrize("params", [{}, {"threshold": 0.99}])
def test_a_constraint_that_undoes_an_offset_is_approved(params):
    report = checked(blobs(300, seed=1, offset=3, **EVEN)[0], scaling="per_domain", **params)
    assert report["verdict"] == "adapted"
    assert report["changed"] > 0.1
    assert sum(report["scores"]["after"]["target"]) == pytest.approx(1)


def test_equal_means_forced_on_unequal_class_shares_are_unreliable():
    report = checked(blobs(300, seed=1, shares=[0.9, 0.1], gap=4)[0], kernel="linear")
    assert report["verdict"] == "unreliable"
    assert "method auto" in report["summary"]


def test_a_plain_svm_is_told_that_adapting_would_help():
    report = checked(blobs(300, seed=1, offset=3, **EVEN)[0], adapts=False)
    assert (report["verdict"], report["changed"]) == ("source_only", 0)
    assert "auto would adapt" in report["summary"]


def test_without_a_target_there_is_nothing_to_check():
    assert checked(None, adapts=False)["verdict"] == "source_only"
