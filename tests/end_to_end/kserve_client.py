"""Run by `test_kubernetes`, in an environment that has KServe's package and not kernelshift."""

import asyncio
import json
import re
import sys

import httpx
import kserve.models
import kubernetes.client.models
import numpy as np
import pandas as pd
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig
from kserve.utils.numpy_codec import from_np_dtype
from numpy.testing import assert_allclose, assert_array_equal, assert_raises_regex

CASE = json.load(sys.stdin)
URL, X, FRAME = CASE["url"], np.array(CASE["X"]), pd.DataFrame(CASE["records"])
NUMERIC, MIXED = CASE["numeric"], CASE["mixed"]


def key():
    return {"Authorization": f"Bearer {CASE['key']}"}


def check_fields(value, kind):
    """Every field must be one that KServe's generated types have."""
    if listed := re.fullmatch(r"list\[(.*)\]", kind):
        for entry in value:
            check_fields(entry, listed[1])
    elif kind.startswith("V1"):
        model = getattr(kserve.models, kind, None) or getattr(kubernetes.client.models, kind)
        kinds = {name: model.openapi_types[field] for field, name in model.attribute_map.items()}
        for name, member in value.items():
            check_fields(member, kinds[name])


def tensor(name, values, binary):
    result = InferInput(name, list(values.shape), from_np_dtype(values.dtype))
    result.set_data_from_numpy(values, binary_data=binary)
    return result


async def version_1():
    async with InferenceRESTClient() as client:  # This protocol is its default.
        for name, instances, expected in [
            ("numeric", CASE["X"], NUMERIC),
            ("mixed", CASE["records"], MIXED),
            ("mixed", [FRAME.to_dict("list")], MIXED),
        ]:
            reply = await client.infer(URL, {"instances": instances}, name, headers=key())
            assert reply == {"predictions": expected["labels"]}
        assert await client.is_model_ready(URL, "numeric", headers=key())
        with assert_raises_regex(httpx.HTTPStatusError, "Send an API key"):
            await client.infer(URL, {"instances": CASE["X"]}, "numeric")


async def version_2():
    async with InferenceRESTClient(RESTConfig(protocol="v2")) as client:
        assert await client.is_server_live(URL)
        assert await client.is_server_ready(URL)
        assert await client.is_model_ready(URL, "numeric")
        assert not await client.is_model_ready(URL, "other", headers=key())
        for binary in (True, False):
            request = InferRequest("numeric", [tensor("input-0", X, binary)])
            reply = await client.infer(URL, request, "numeric", headers=key())
            assert_array_equal(reply.get_output_by_name("labels").as_numpy(), NUMERIC["labels"])
            probabilities = reply.get_output_by_name("probabilities").as_numpy()
            assert_allclose(probabilities, NUMERIC["probabilities"])

            columns = [tensor(name, FRAME[name].to_numpy(), binary) for name in FRAME]
            reply = await client.infer(URL, InferRequest("mixed", columns), "mixed", headers=key())
            assert reply.get_output_by_name("labels").data == MIXED["labels"]


for manifest in CASE["manifests"]:
    version = manifest["apiVersion"].rpartition("/")[2].capitalize()
    check_fields(manifest, version + manifest["kind"])
asyncio.run(version_1())
asyncio.run(version_2())
