"""Run by `test_real_clients`, in an environment that has the clients and not kernelshift."""

import asyncio
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import requests
import tritonclient.http as triton
import tritonclient.http.aio as triton_aio
from mlflow.models import convert_input_example_to_serving_input
from mlflow.pyfunc.scoring_server.client import ScoringServerClient
from mlserver import types
from mlserver.codecs import NumpyCodec, PandasCodec, StringCodec
from mlserver.codecs.numpy import NumpyRequestCodec
from numpy.testing import assert_allclose, assert_array_equal
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

CASE = json.loads(Path(sys.argv[2]).read_text())
ADDRESS, KEY = CASE["address"], CASE["key"]
URL = f"http://:{KEY}@{ADDRESS}"  # These clients get nothing but a new URL.
X, FRAME = np.array(CASE["X"]), pd.DataFrame(CASE["records"])
NUMERIC, MIXED = CASE["numeric"], CASE["mixed"]


def key():
    """New each time, as tritonclient adds its own headers to what it is given."""
    return {"Authorization": f"Bearer {KEY}"}


def triton_input(name, values, binary):
    tensor = triton.InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype))
    return tensor.set_data_from_numpy(values, binary_data=binary)


def tritonclient():
    client = triton.InferenceServerClient(ADDRESS)
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("numeric", "1", headers=key())
    assert not client.is_model_ready("numeric", "2", headers=key())
    assert "binary_tensor_data" in client.get_server_metadata(headers=key())["extensions"]
    assert client.get_model_metadata("numeric", headers=key())["inputs"][0]["shape"] == [-1, 3]

    for binary in (True, False):
        for compression in (None, "gzip", "deflate"):
            result = client.infer(
                "numeric",
                [triton_input("input", X.astype(np.float32), binary)],
                request_id="42",
                headers=key(),
                request_compression_algorithm=compression,
                response_compression_algorithm=compression,
            )
            assert result.get_response()["id"] == "42"
            assert_array_equal(result.as_numpy("labels"), NUMERIC["labels"])
            assert_allclose(result.as_numpy("probabilities"), NUMERIC["probabilities"], atol=1e-5)
            assert_array_equal(result.as_numpy("unfamiliar"), NUMERIC["unfamiliar"])

        inputs = [triton_input(name, FRAME[[name]].to_numpy(), binary) for name in FRAME]
        outputs = [triton.InferRequestedOutput("labels", binary_data=binary)]
        result = client.infer("mixed", inputs, "1", outputs, headers=key())
        assert_array_equal(result.as_numpy("labels").astype(str), MIXED["labels"])
        assert result.as_numpy("scores") is None

    with np.testing.assert_raises_regex(InferenceServerException, "no model 'other'"):
        client.infer("other", inputs, headers=key())

    async def asynchronously():
        async with triton_aio.InferenceServerClient(ADDRESS) as client:
            return await client.infer("numeric", [triton_input("x", X, False)], headers=key())

    assert_allclose(asyncio.run(asynchronously()).as_numpy("scores"), NUMERIC["scores"])


def mlserver():
    def infer(model, request):
        reply = requests.post(f"{URL}/v2/models/{model}/infer", json=request.model_dump())
        assert reply.ok, reply.text
        return {o.name: o for o in types.InferenceResponse.model_validate_json(reply.text).outputs}

    outputs = infer("numeric", NumpyRequestCodec.encode_request(X))
    assert_array_equal(NumpyCodec.decode_output(outputs["labels"]), NUMERIC["labels"])
    assert_allclose(NumpyCodec.decode_output(outputs["probabilities"]), NUMERIC["probabilities"])

    request = NumpyRequestCodec.encode_request(X[:1])
    request.outputs = [types.RequestOutput(name="predict_proba")]
    one_row = NumpyCodec.decode_output(infer("numeric", request)["predict_proba"])
    assert_allclose(one_row, NUMERIC["probabilities"][:1])

    outputs = infer("mixed", PandasCodec.encode_request(FRAME, use_bytes=False))
    assert StringCodec.decode_output(outputs["labels"]) == MIXED["labels"]

    metadata = types.MetadataModelResponse(**requests.get(f"{URL}/v2/models/mixed").json())
    assert [tensor.name for tensor in metadata.inputs] == list(FRAME)
    assert types.MetadataServerResponse(**requests.get(f"{URL}/v2").json()).name == "kernelshift"


def mlflow():
    named = pd.DataFrame(X, columns=["a", "b", "c"])
    for model, expected, forms in [
        ("numeric", NUMERIC, [X, pd.DataFrame(X), named[["c", "a", "b"]], dict(named.items())]),
        ("mixed", MIXED, [FRAME]),
    ]:
        client = ScoringServerClient("", 0)
        client.url_prefix = f"{URL}/mlflow/{model}"
        client.ping()
        assert client.get_version().count(".") == 2
        url, expected = f"{client.url_prefix}/invocations", expected["labels"]
        for data in forms:
            if isinstance(data, dict):
                data = {name: values.to_numpy() for name, values in data.items()}
            assert client.invoke(data).get_predictions("ndarray").tolist() == expected
            payload = convert_input_example_to_serving_input(data)
            reply = requests.post(url, payload, headers={"Content-Type": "application/json"})
            assert reply.json() == {"predictions": expected}, reply.text

        frame = named if model == "numeric" else FRAME
        for body, kind in [
            (frame.to_csv(index=False).encode(), "text/csv; charset=utf-8"),
            (frame.to_parquet(), "application/vnd.apache.parquet"),
        ]:
            reply = requests.post(url, body, headers={"Content-Type": kind})
            assert reply.json() == {"predictions": expected}, reply.text


{"tritonclient": tritonclient, "mlserver": mlserver, "mlflow": mlflow}[sys.argv[1]]()
