import csv
import gzip
import io
import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

from kernelshift import MMDSVC
from kernelshift_server.http import long_json
from kernelshift_server.serving import scoring
from tests.server.models import (
    csv_text,
    metric,
    mixed_model,
    named,
    numbers,
    numeric_model,
    records,
    register,
    upload,
)

URL = "/v1/models/m/predict"


def assert_answers(reply, model, rows):
    assert reply.status_code == 200, reply.text
    assert reply.json()["labels"] == model.predict(rows).tolist()
    assert_allclose(reply.json()["scores"], model.decision_function(rows), atol=1e-9)
    assert_allclose(reply.json()["probabilities"], model.predict_proba(rows), atol=1e-9)


@pytest.mark.parametrize("classes", [("no", "yes"), (-1, 1), (0.5, 1.5, 2.5), (False, True)])
def test_small_and_large_requests_answer_as_the_library_does(client, classes):
    model = numeric_model(classes)
    register(client, model=model)

    for X in (numbers(1, seed=1), numbers(1500, seed=1)):
        reply = client.post(URL, json={"rows": X.tolist()})

        assert_answers(reply, model, X)
        assert {type(label) for label in reply.json()["labels"]} == {type(classes[0])}
        assert (reply.json()["version"], reply.json()["classes"]) == (1, list(classes))


def test_every_kind_of_body_gives_the_same_answer(client):
    register(client)
    X = numbers(20, seed=1)
    columns = {"extra": ["x"] * 20} | dict(reversed(named(X).items()))
    table, parquet, arrow = pa.table(columns), io.BytesIO(), io.BytesIO()
    pq.write_table(table, parquet)
    with pa.ipc.new_stream(arrow, table.schema) as writer:
        writer.write_table(table)
    rows = json.dumps({"rows": X.tolist()}).encode()

    def typed(content, kind, **headers):
        return {"content": content, "headers": {"Content-Type": kind} | headers}

    for request in [
        {"json": {"rows": table.to_pylist()}},
        {"json": {"dataset": upload(client, columns)}},
        {"content": csv_text(columns)},
        {"content": "[extra]" + csv_text(columns).removeprefix("extra")},
        {"content": parquet.getvalue(), "params": {"format": "parquet"}},
        {"files": {"file": ("new.parquet", parquet.getvalue())}},
        typed(rows, "application/x-www-form-urlencoded"),
        typed(b"\xef\xbb\xbf" + rows, "text/plain"),
        typed(rows, "application/octet-stream"),
        typed(rows, "application/json; charset=utf-8"),
        typed(gzip.compress(rows), "application/json", **{"Content-Encoding": "gzip"}),
        typed(csv_text(columns).upper().replace(",", ";").replace(".", ","), "text/csv"),
        typed(parquet.getvalue(), "application/vnd.apache.parquet"),
        typed(arrow.getvalue(), "application/vnd.apache.arrow.stream"),
    ]:
        assert_answers(client.post(URL, **request), numeric_model(), X)


def test_records_are_encoded_and_identifiers_echoed(client):
    register(client, model=mixed_model())
    rows = [*records(5, seed=1), {"id": "007", "length": None, "colour": "never seen"}]

    for form in (rows, [list(row.values()) for row in rows]):
        reply = client.post(URL, json={"rows": form})

        assert_answers(reply, mixed_model(), pa.Table.from_pylist(rows))
        assert reply.json()["identifiers"] == {"id": [row["id"] for row in rows]}
        assert reply.json()["classes"] == ["007", "x"]


def test_blocks_and_streaming_do_not_change_the_reply(client, monkeypatch):
    register(client, model=mixed_model())
    rows = records(100, seed=1)
    dataset = {"dataset": upload(client, pa.Table.from_pylist(rows).to_pydict())}
    whole = client.post(URL, json={"rows": rows}).json()
    monkeypatch.setattr(scoring, "BLOCK_CELLS", 100)

    for body in ({"rows": rows}, dataset):
        in_blocks = client.post(URL, json=body).json()
        as_csv = client.post(URL, json=body, headers={"Accept": "text/csv"})

        assert in_blocks.keys() == whole.keys()
        for key in ("labels", "unfamiliar", "identifiers", "model", "version", "classes"):
            assert in_blocks[key] == whole[key]
        assert_allclose(in_blocks["probabilities"], whole["probabilities"])
        table = list(csv.DictReader(io.StringIO(as_csv.text)))
        assert [row["id"] for row in table] == whole["identifiers"]["id"]
        assert [row["label"] for row in table] == whole["labels"]
        assert_allclose([float(row["score"]) for row in table], whole["scores"])


def test_a_bad_value_late_in_a_dataset_is_an_error_and_not_a_cut_reply(client, monkeypatch):
    register(client)
    dataset = upload(
        client, {"a": [*range(99), "broken"], "b": [1] * 100, "c": [2] * 100}, kinds="a:category"
    )
    monkeypatch.setattr(scoring, "BLOCK_CELLS", 70)

    reply = client.post(URL, json={"dataset": dataset})

    assert reply.status_code == 422
    assert reply.json()["detail"].startswith("Row 100, column 'a': 'broken'")


def test_so_is_a_late_gap_that_the_model_cannot_fill(client, monkeypatch):
    register(client, model=MMDSVC().fit(numbers(), numbers()[:, 0] > 0).model_)
    dataset = upload(client, {"x0": [*range(99), ""], "x1": [1, 2] * 50, "x2": [2, 3] * 50})
    monkeypatch.setattr(scoring, "BLOCK_CELLS", 70)

    reply = client.post(URL, json={"dataset": dataset})

    assert reply.json()["detail"].startswith("Row 100, column 'x0'")


def test_errors_count_the_rows_of_the_whole_request(client, monkeypatch):
    register(client)
    monkeypatch.setattr(scoring, "BLOCK_CELLS", 3500)
    monkeypatch.setattr(scoring, "LIST_CELLS", 1)

    for bad_row in ([1, "two", 3], [1, 2], [1, 1e300, 3]):
        reply = client.post(URL, json={"rows": [[1, 2, 3]] * 876 + [bad_row] + [[1, 2, 3]] * 123})

        assert re.match(r"Row 877\b", reply.json()["detail"])


@pytest.mark.parametrize(("padding", "piece_bytes"), [(0, 10**6), (2000, 10**6), (6000, 10**4)])
def test_bad_rows_are_refused_with_their_cause(client, monkeypatch, padding, piece_bytes):
    monkeypatch.setattr(long_json, "PIECE_BYTES", piece_bytes)
    register(client)
    for last_rows, cause in [
        ("[1, 2]", "3"),
        ("[1, 2], [3, 4, 5, 6]", "3"),
        ("[1, [2], 3]", "'b'"),
        ("[[], [1, 2], 3]", "'a'"),
        ('[1, "two", 3]', "two"),
        ("[1, NaN, 3]", "NaN"),
        ("[1, -Infinity, 3]", "infinity"),
        ("[1, 1e999, 3]", "infinity"),
        ("7", "list"),
        ('[1, 2, 3], {"a": 1, "b": 2, "c": 3}', "one form"),
        ("[1, 2, 3", "not valid JSON"),
        ("[" * 40 + "]" * 40, "32 levels"),
    ]:
        body = '{"rows": [' + "[0.5, 0.5, 0.5], " * padding + last_rows + "]}"

        reply = client.post(URL, content=body, headers={"Content-Type": "application/json"})

        assert reply.status_code == 422, last_rows
        assert cause in reply.json()["detail"], last_rows


def test_a_wrong_body_is_refused_with_its_cause(client):
    register(client)
    lacks_b = upload(client, {"a": [1, 2], "c": [3, 4]})
    for body, cause in [
        ({"rows": []}, "no rows"),
        ({"rows": [{"a": 1, "c": 2}]}, "'b'"),
        ({"dataset": lacks_b}, "'b'"),
        ({"rows": [[1, 2, 3]], "dataset": "x"}, "fields"),
        ({"row": [[1, 2, 3]]}, "'row'"),
        ([[1, 2, 3]], "object"),
    ]:
        reply = client.post(URL, json=body)

        assert reply.status_code == 422, body
        assert cause in reply.json()["detail"], body
    assert client.post(URL, json={"dataset": "none"}).status_code == 404


def test_options_for_a_file_are_refused_where_they_would_be_ignored(client):
    register(client)

    for body in ({"rows": [[-99, 2, 3]]}, {"dataset": upload(client, named(numbers(5)))}):
        for query in ({"missing": "-99"}, {"keep": "a"}):
            assert "table file" in client.post(URL, json=body, params=query).json()["detail"]
        assert client.post(URL, json=body, params={"label": ""}).status_code == 200


def test_the_reply_is_csv_when_the_caller_prefers_that(client):
    register(client, model=numeric_model((False, True)))

    def reply(accept):
        return client.post(URL, json={"rows": [[2, 0, 0]]}, headers={"Accept": accept}).text

    for accept in ("TEXT/CSV", "application/json;q=0.5, text/csv", "text/html, text/csv; q=0.9"):
        (row,) = csv.DictReader(io.StringIO(reply(accept)))
        assert float(row[f"probability_{row['label']}"]) > 0.5
    for accept in ("*/*", "text/csv;q=0.1, application/json", "application/json, text/csv"):
        assert json.loads(reply(accept))["labels"] == [True]


def test_rows_far_from_the_training_data_are_marked_and_counted(client):
    register(client)
    rows = np.vstack([np.full((3, 3), 0.1), [[0, 0, 0], [50, 50, 50], [1e15, 0, 0]]])

    reply = client.post(URL, json={"rows": rows.tolist()}).json()

    assert reply["unfamiliar"] == [False] * 3 + [True] * 3
    assert metric(client, "kernelshift_unfamiliar_rows_total", model="m", version="1") == 3
    assert metric(client, "kernelshift_predicted_rows_total", model="m") == 6
    assert metric(client, "kernelshift_prediction_seconds_count", model="m") == 1
