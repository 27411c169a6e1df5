"""The protocols by their written rules. `test_real_clients` checks them with the real thing."""

import json
import struct
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from kernelshift.tables import as_table
from kernelshift.training import train
from tests.server.models import (
    COLUMNS,
    csv_text,
    mixed_model,
    named,
    numbers,
    numeric_model,
    records,
    register,
    upload,
)

INFER, INVOCATIONS = "/v2/models/m/infer", "/mlflow/m/invocations"


def tensor(name, values, datatype="FP64", **changes):
    values = np.asarray(values)
    described = {"name": name, "shape": list(values.shape), "datatype": datatype}
    return described | {"data": values.ravel().tolist()} | changes


@pytest.mark.parametrize("count", [1, 4, 600])
def test_open_inference_takes_a_matrix_or_columns(client, count):
    register(client)
    X = numbers(count, seed=1)
    for inputs in [
        [tensor("anything", X)],
        [tensor("a", X, data=X.tolist())],
        [tensor(name, X[:, [i]]) for i, name in reversed(list(enumerate(COLUMNS)))],
        [tensor(name.upper(), X[:, i]) for i, name in enumerate(COLUMNS)],
    ]:
        reply = client.post(INFER, content=json.dumps({"id": "7", "inputs": inputs})).json()

        assert (reply["id"], reply["model_name"], reply["model_version"]) == ("7", "m", "1")
        outputs = {output["name"]: output for output in reply["outputs"]}
        assert outputs["labels"]["data"] == numeric_model().predict(X).tolist()
        assert outputs["probabilities"]["shape"] == [count, 2]
        assert_allclose(outputs["probabilities"]["data"], numeric_model().predict_proba(X).ravel())


def test_binary_and_json_tensors_mix_in_both_directions(client):
    register(client, model=mixed_model())
    table = pa.Table.from_pylist(records(5, seed=1))
    colours = b"".join(
        struct.pack("<I", len(c.encode())) + c.encode() for c in table["colour"].to_pylist()
    )
    lengths = table["length"].to_numpy().tobytes()

    def binary(name, datatype, data):
        size = {"binary_data_size": len(data)}
        return {"name": name, "shape": [5], "datatype": datatype, "parameters": size}

    inputs = [
        binary("colour", "BYTES", colours),
        tensor("id", table["id"].to_pylist(), "BYTES"),
        binary("length", "FP64", lengths),
    ]
    outputs = [{"name": "predict"}, {"name": "scores", "parameters": {"binary_data": True}}]
    header = json.dumps({"inputs": inputs, "outputs": outputs}).encode()
    framing = {"Inference-Header-Content-Length": str(len(header))}

    reply = client.post(INFER, content=header + colours + lengths, headers=framing)

    split = int(reply.headers["Inference-Header-Content-Length"])
    labels, scores = json.loads(reply.content[:split])["outputs"]
    assert labels["data"] == mixed_model().predict(table).tolist()
    assert scores["parameters"] == {"binary_data_size": 40}
    assert_allclose(np.frombuffer(reply.content[split:]), mixed_model().decision_function(table))
    for damaged in (colours + lengths[:-8], colours + lengths + b"x", b"\xff" * 4 + colours[4:]):
        assert client.post(INFER, content=header + damaged, headers=framing).status_code == 400


def test_open_inference_errors_and_metadata(client):
    register(client, model=numeric_model((-1, 0, 1)))
    X = numbers(2)
    for request in [
        {},
        {"inputs": [tensor("x", X, shape=[3, 3])]},
        {"inputs": [tensor("x", X, data=X.T.tolist())]},
        {"inputs": [tensor("x", X, data=[[1, 2], [3, 4, 5, 6]])]},
        {"inputs": [tensor("x", X, "FP128")]},
        {"inputs": [tensor("x", X[:, :2])]},
        {"inputs": [tensor("a", X[:, 0]), tensor("b", X[:, 1])]},
        {"inputs": [tensor("a", [1]), tensor("b", [1]), tensor("c", [1, 2])]},
        {"inputs": [tensor("x", X)], "outputs": [{"name": "other"}]},
    ]:
        reply = client.post(INFER, json=request)
        assert (reply.status_code, list(reply.json())) == (400, ["error"]), request

    metadata = client.get("/v2/models/m/versions/1").json()
    assert metadata["inputs"] == [{"name": "input", "datatype": "FP64", "shape": [-1, 3]}]
    assert metadata["outputs"][0] == {"name": "labels", "datatype": "INT64", "shape": [-1]}
    assert client.get("/v2/models/m/versions/production/ready").json()["ready"]
    assert client.get("/v2/models/m/versions/2/ready").status_code == 404


@pytest.mark.parametrize("count", [1, 600])
def test_mlflow_takes_all_its_input_forms(client, count):
    register(client)
    X = numbers(count, seed=1)
    objects = pa.table(named(X)).to_pylist()
    bodies = [
        {"dataframe_split": {"data": X.tolist()}},
        {"dataframe_split": {"data": X.tolist(), "columns": [0, 1, 2], "index": [0] * count}},
        {"dataframe_split": {"data": X[:, ::-1].tolist(), "columns": COLUMNS[::-1]}},
        {"dataframe_records": objects, "params": {}},
        {"dataframe_records": [dict(enumerate(row)) for row in X.tolist()]},
        {"instances": X.tolist()},
        {"instances": objects},
        {"inputs": X.tolist()},
        {"inputs": named(X)},
        {"inputs": {"tensor": X.tolist()}},
        *([{"inputs": X[0].tolist()}, {"inputs": objects[0]}] if count == 1 else []),
    ]
    as_csv = {"content": csv_text(named(X)), "headers": {"Content-Type": "text/csv"}}

    for request in [as_csv, *({"json": body} for body in bodies)]:
        reply = client.post(INVOCATIONS, **request)

        assert reply.json() == {"predictions": numeric_model().predict(X).tolist()}


def test_mlflow_errors_have_its_form(client):
    register(client)
    row = [[1, 2, 3]]
    for body in [
        row,
        {},
        {"inputs": row, "instances": row},
        {"dataframe_split": {"data": row, "other": 1}},
        {"dataframe_split": {"data": row, "columns": ["a", "b"]}},
        {"dataframe_split": {"data": [[1, 2, 3, 4]], "columns": ["a", "b", "c", "c"]}},
    ]:
        reply = client.post(INVOCATIONS, json=body)
        assert (reply.status_code, reply.json()["error_code"]) == (400, "BAD_REQUEST"), body

    assert client.post(INVOCATIONS, headers={"Content-Type": "text/html"}).status_code == 415
    assert client.get("/mlflow/m/ping").text == "\n"
    assert client.get("/mlflow/other/ping").status_code == 404


def test_nan_is_a_missing_value_where_real_clients_send_it(client):
    register(client, model=mixed_model())
    row = {"id": 'NaN "NaN', "length": float("nan"), "colour": "red"}
    columns = [tensor(k, [v], "FP64" if k == "length" else "BYTES") for k, v in row.items()]
    expected = mixed_model().predict([row | {"length": None}]).tolist()

    mlflow = client.post(INVOCATIONS, content=json.dumps({"dataframe_records": [row]}))
    inference = client.post(INFER, content=json.dumps({"inputs": columns}))

    assert mlflow.json()["predictions"] == inference.json()["outputs"][0]["data"] == expected
    infinite = json.dumps({"instances": [row | {"length": float("inf")}]})
    assert client.post(INVOCATIONS, content=infinite).status_code == 400


def test_no_mixture_of_odd_values_is_a_server_error(client):
    register(client, "numeric")
    register(client, "mixed", mixed_model())
    odd = st.sampled_from(
        [0, 1.5, -1e300, 2**70, True, None, "", "1", "x", "\0", [], [1], {}, {"a": 1}]
    )
    names = st.sampled_from([COLUMNS, ["id", "length", "colour"], ["a", "A", "id"], [0, 1, 2]])
    datatypes = st.sampled_from(["FP32", "INT8", "BOOL", "BYTES"])

    @given(
        st.lists(st.lists(odd, min_size=3, max_size=3), min_size=1, max_size=2), names, datatypes
    )
    def check(rows, names, datatype):
        objects = [dict(zip(names, row, strict=True)) for row in rows]
        columns = dict(zip(names, zip(*rows, strict=True), strict=True))
        matrix = {"name": "x", "datatype": datatype, "shape": [len(rows), 3], "data": rows}
        inputs = [matrix | {"name": n, "shape": [len(v)], "data": v} for n, v in columns.items()]
        for model in ("numeric", "mixed"):
            for path, body in [
                ("/v1/models/{}/predict", {"rows": rows}),
                ("/v1/models/{}/predict", {"rows": objects + rows[0][:1] * (datatype == "BOOL")}),
                ("/v2/models/{}/infer", {"inputs": [matrix]}),
                ("/v2/models/{}/infer", {"inputs": inputs}),
                ("/mlflow/{}/invocations", {"dataframe_split": {"columns": names, "data": rows}}),
                ("/mlflow/{}/invocations", {"inputs": columns}),
                ("/mlflow/{}/invocations", {"inputs": objects[0]}),
                ("/mlflow/{}/invocations", {"instances": rows[0]}),
            ]:
                assert client.post(path.format(model), json=body).status_code < 500, body

    check()


def test_a_column_of_values_is_not_read_as_one_row(client):
    register(client)

    as_column, as_vector = (
        client.post(INFER, json={"inputs": [tensor("x", values)]})
        for values in ([[1], [2], [3]], [1, 2, 3])
    )

    assert (as_column.status_code, as_vector.status_code) == (400, 200)
    assert "has 1 values, but the model takes 3" in as_column.text


def test_booleans_codes_and_dates_that_became_numbers_give_the_same_answer(client):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"paid": rng.random(90) < 0.5, "zip": rng.choice(["0100", "0200"], 90)})
    frame["day"] = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(300, size=90), "D")
    model = train("svm", {}, [as_table(frame.assign(y=frame.paid == (frame.zip == "0100")), "y")])
    register(client, model=model)
    milliseconds = frame.day.dt.as_unit("ms").astype(int)
    sent = frame.astype({"paid": int, "zip": float}).assign(day=milliseconds)
    native = partial(client.post, "/v1/models/m/predict")

    replies = [
        native(json={"rows": sent.to_dict("records")}),
        native(content=sent.to_csv(index=False)),
        native(content=sent.to_parquet(), params={"format": "parquet"}),
        native(json={"dataset": upload(client, sent.to_dict("list"))}),
    ]
    tensors = [[tensor("x", sent)], [tensor(name, sent[name]) for name in sent]]

    for reply in replies:
        assert_allclose(reply.json()["probabilities"], model.predict_proba(frame))
    for inputs in tensors:
        outputs = client.post(INFER, json={"inputs": inputs}).json()["outputs"]
        assert_allclose(outputs[2]["data"], model.predict_proba(frame).ravel())
    split = client.post(INVOCATIONS, json={"dataframe_split": sent.to_dict("split")}).json()
    assert split["predictions"] == model.predict(frame).tolist()


@pytest.mark.parametrize("length", [0.5, None])
@pytest.mark.parametrize("colour", ["red", "green", None])
def test_one_row_of_columns_is_answered_as_it_is_among_others(client, length, colour):
    register(client, model=mixed_model())

    def outputs(rows):
        inputs = [
            {"name": "length", "shape": [rows], "datatype": "FP32", "data": [length] * rows},
            {"name": "colour", "shape": [rows, 1], "datatype": "BYTES", "data": [colour] * rows},
        ]
        reply = client.post("/v2/models/m/infer", json={"inputs": inputs}).json()
        return [output["data"][0] for output in reply["outputs"]]

    assert outputs(1) == pytest.approx(outputs(2))
