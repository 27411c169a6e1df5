from functools import cache
from itertools import product

import numpy as np
import pytest

from kernelshift import mmd_test
from kernelshift.tables import as_table
from kernelshift.training import train
from kernelshift_server.diagnostics import cost
from tests.server.keys import key_with
from tests.server.models import (
    COLUMNS,
    mixed_model,
    named,
    numbers,
    numeric_model,
    records,
    register,
    upload,
)
from tests.server.training import finish

SHIFT = np.array([0, 1.5, 0])


def compare(client, a, b, status=200, headers=None, **options):
    reply = client.post("/v1/mmd", json={"a": a, "b": b} | options, headers=headers)
    assert reply.status_code == status, reply.text
    return reply.json()


def stored(client, X, **more):
    query = {"label": "y"} if "y" in more else {}
    return {"dataset": upload(client, named(X) | more, **query)}


@cache
def linear_model():
    """Uses the first column alone. A third of its rows are "yes"."""
    X = numbers(1500)
    table = as_table(named(X) | {"y": np.where(X[:, 0] > 0.43, "yes", "no")}, label="y")
    return train("svm", {"kernel": "linear"}, [table], None)


def test_every_kind_of_sample_gives_the_librarys_answer(client):
    X, Y = numbers(), numbers(seed=1) + SHIFT
    a, b = stored(client, X, y=np.arange(120) % 2), stored(client, Y)
    objects = [dict(zip(COLUMNS[::-1], row[::-1], strict=True)) for row in Y.tolist()]
    expected = mmd_test(X, Y, features=True)

    replies = [compare(client, a, other) for other in (b, {"rows": Y.tolist()}, {"rows": objects})]
    unnamed = compare(client, {"rows": X.tolist()}, {"rows": Y.tolist()}, features=False)

    assert replies[0] == replies[1] == replies[2]
    assert [f["name"] for f in replies[0]["features"] if f["shifted"]] == ["b"]
    assert {f["name"] for f in replies[0]["features"]} == set(COLUMNS)
    for name in ("mmd2", "p_value", "shifted", "separability", "test", "rows_used"):
        assert replies[0][name] == unnamed[name] == getattr(expected, name)
    assert not compare(client, a, {"rows": Y.tolist()}, ignore=["B"])["shifted"]


def test_a_column_that_only_one_dataset_has_can_be_ignored(client):
    plain, wider = stored(client, numbers()), stored(client, numbers(seed=1), z=[0.5, 1.5] * 60)

    for a, b in ((plain, wider), (wider, plain), ({"rows": numbers().tolist()}, wider)):
        assert len(compare(client, a, b, ignore=["Z"], permutations=19)["features"]) == 3


def test_against_a_model_it_tells_whether_the_scores_move(client):
    register(client, model=linear_model())
    model, rows = {"model": "m", "domain": "source"}, numbers(1000, seed=1)

    same, ignored, moved = (
        compare(client, model, {"rows": (rows + shift).tolist()}, permutations=99)
        for shift in (0, SHIFT, [1, 0, 0])
    )

    assert [reply["shifted"] for reply in (same, ignored, moved)] == [False, True, True]
    assert [r["impact"]["moves_scores"] for r in (same, ignored, moved)] == [False, False, True]
    yes = moved["impact"]["class_proportions"][1]
    assert yes["label"] == "yes"
    assert yes["source"] == pytest.approx(1 / 3, abs=0.03)
    assert yes["estimated"] == pytest.approx(np.mean(rows[:, 0] + 1 > 0.43), abs=0.04)
    assert not compare(client, model, {"rows": (rows + SHIFT).tolist()}, ignore=["b"])["shifted"]


def test_a_models_category_is_one_entry_and_unseen_levels_are_a_shift(client):
    register(client, model=mixed_model())
    rows = [row | {"colour": "green"} for row in records(seed=1)]

    reply = compare(client, {"rows": rows}, {"model": "m"}, histograms=1)

    assert [(f["name"], f["shifted"]) for f in reply["features"]] == [
        ("colour", True),
        ("length", False),
    ]
    (histogram,) = reply["histograms"]
    assert dict(zip(histogram["labels"], histogram["a"], strict=True))["(other)"] == 1


def test_details_show_the_rows_that_stand_out(client):
    Y = numbers(seed=1)
    Y[40:60] += 8
    options = {"extreme_rows": 3, "projection": True, "histograms": 2, "features": False}

    reply = compare(client, stored(client, numbers()), stored(client, Y), **options)

    for row in reply["over_represented"]:
        assert 40 <= row["row"] < 60
        assert list(row["values"].values()) == Y[row["row"]].tolist()
    assert np.shape(reply["projection"]["b"]) == (120, 2)
    assert (len(reply["histograms"]), reply["features"]) == (2, [])


@pytest.mark.parametrize(
    "option",
    [{"extreme_rows": 1}, {"projection": True}, {"histograms": 1}, {"gamma": 1e6}],
    ids=str,
)
def test_stored_rows_need_the_data_scope(make_client, option):
    client = make_client(api_key="k" * 32)
    register(client)
    reader, sent = key_with(client, "read"), {"rows": numbers(seed=1).tolist()}
    other = stored(client, numbers(seed=2))

    for sample in (stored(client, numbers()), {"model": "m"}):
        assert "'data'" in compare(client, sample, other, 403, reader, **option)["detail"]
        compare(client, sample, other, 200, reader, permutations=19)
    compare(client, sent, sent, 200, reader, permutations=19, **option)


def test_only_a_key_that_may_see_stored_rows_compares_them_with_its_own(make_client):
    client = make_client(api_key="k" * 32)
    register(client)
    dataset, sent = stored(client, numbers()), {"rows": numbers(seed=1).tolist()}
    keys = {403: key_with(client, "read", "predict"), 200: key_with(client, "read", "data")}

    for sample, (status, key) in product((dataset, {"model": "m"}), keys.items()):
        compare(client, sample, sent, status, key, permutations=19)
        compare(client, sent, sample, status, key, permutations=19, features=False)
        body = {"samples": [sample, dataset, sent]}
        assert client.post("/v1/mmd/matrix", json=body, headers=key).status_code == status


def test_an_error_quotes_no_stored_value(client):
    register(client)
    secret = stored(client, numbers(), b=["hidden", "private"] * 60)

    detail = compare(client, {"model": "m"}, secret, 422)["detail"]

    assert "'b'" in detail
    assert "hidden" not in detail


def test_bad_requests_name_their_cause(client):
    register(client)
    register(client, "other", numeric_model(columns=("a", "b", "z")))
    good, rows = stored(client, numbers()), {"rows": numbers().tolist()}
    cases = [
        ({"dataset": "abc"}, {}, 404, "abc"),
        ({"model": "nobody"}, {}, 404, "nobody"),
        ({"model": "m", "domain": "target"}, {}, 422, "without a target"),
        ({}, {}, 422, "exactly one"),
        (good | rows, {}, 422, "exactly one"),
        ({"rows": []}, {}, 422, "at least 2 rows"),
        ({"rows": [[1, 2, 3], [1, 2]]}, {}, 422, "Row 2"),
        ({"rows": [[1, 2, 3], [1, 2, "x"]]}, {}, 422, "'x'"),
        ({"rows": [{"a": 1}, {"a": 2}]}, {}, 422, "'b'"),
        (stored(client, numbers(), extra=[0.5, 1.5] * 60), {}, 422, "extra"),
        (rows, {"permutations": 10**6}, 422, "20,000"),
        (rows, {"alpha": 1e-5}, 422, "99999"),
        (rows, {"ignore": ["typo"]}, 422, "typo"),
        (rows, {"permutation": 5}, 422, "permutation"),
    ]
    for sample, options, status, cause in cases:
        assert cause in compare(client, good, sample, status, **options)["detail"]
    assert "differently" in compare(client, {"model": "m"}, {"model": "other"}, 422)["detail"]


def test_the_matrix_finds_the_nearest_source(client):
    samples = [stored(client, numbers(seed=i) + i * SHIFT) for i in (0, 1, 3)]
    samples.append({"rows": (numbers(seed=9) + 3 * SHIFT).tolist()})

    reply = client.post("/v1/mmd/matrix", json={"samples": samples}).json()

    assert (reply["names"][2:], reply["rows_used"]) == (["d.csv", "sample 4"], [120] * 4)
    assert np.argsort(reply["mmd2"][3][:3]).tolist() == [2, 1, 0]


def test_the_matrix_ignores_a_models_columns_as_it_does_a_datasets(client):
    register(client)
    rows = {"rows": (numbers(seed=1) + SHIFT).tolist()}

    def distance(sample, ignore):
        body = {"samples": [sample, rows], "ignore": ignore}
        return client.post("/v1/mmd/matrix", json=body).json()["mmd2"][0][1]

    expected = distance(stored(client, numbers()), ["b"])
    assert distance({"model": "m"}, ["b"]) == pytest.approx(expected, abs=1e-5)
    assert distance({"model": "m"}, []) > expected + 0.05


@pytest.mark.slow
def test_long_work_runs_as_a_job_whose_result_shows_no_rows(make_client, monkeypatch):
    client = make_client(api_key="k" * 32)
    register(client)
    a, b = {"model": "m"}, stored(client, numbers(seed=1) + SHIFT)
    direct = compare(client, a, b, extreme_rows=2, histograms=1)
    matrix = client.post("/v1/mmd/matrix", json={"samples": [a, b]}).json()
    monkeypatch.setattr(cost, "REQUEST_SECONDS", 0)

    job = compare(client, a, b, 202, extreme_rows=2, histograms=1)
    matrix_job = client.post("/v1/mmd/matrix", json={"samples": [a, b]}).json()

    result, path = finish(client, job["id"])["result"], f"/v1/mmd/jobs/{job['id']}"
    assert result["p_value"] == direct["p_value"]
    assert result.keys().isdisjoint({"over_represented", "histograms"})
    assert client.get(path).json()["histograms"] == direct["histograms"]
    assert client.get(path, headers=key_with(client, "read")).json()["histograms"] is None
    assert np.allclose(finish(client, matrix_job["id"])["result"]["mmd2"], matrix["mmd2"])
