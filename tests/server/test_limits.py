import gzip
import json
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelshift.errors import InvalidInput
from kernelshift_server.http import strict_json
from kernelshift_server.http.strict_json import parse_json
from kernelshift_server.routes import registry as registry_routes
from tests.server.models import named, numbers, register, upload

PREDICT = "/v1/models/m/predict"
JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize("path", [PREDICT, "/v2/models/m/infer", "/v1/jobs"])
def test_a_body_is_limited_as_declared_as_streamed_and_as_inflated(make_client, path):
    client = make_client(max_body_bytes=10_000)
    large = b" " * 5_000_000
    zipped = JSON | {"Content-Encoding": "gzip"}

    replies = [
        client.post(path, content=large, headers=JSON),
        client.post(path, content=iter([large]), headers=JSON),
        client.post(path, content=gzip.compress(large), headers=zipped),
    ]

    assert [reply.status_code for reply in replies] == [413] * 3
    assert "KERNELSHIFT_MAX_BODY_BYTES" in replies[0].text


def test_content_encodings(client):
    register(client)
    body = json.dumps({"rows": [[1, 2, 3]]}).encode() + b" " * 3_000_000

    def status(content, encoding):
        headers = JSON | {"Content-Encoding": encoding}
        return client.post(PREDICT, content=content, headers=headers).status_code

    assert status(gzip.compress(body), "gzip") == status(zlib.compress(body), "deflate") == 200
    assert status(gzip.compress(body)[:-9], "gzip") == status(body, "gzip") == 400
    assert status(gzip.compress(body) * 2, "gzip") == 400
    assert status(body, "br") == 415


def test_rows_are_limited(make_client):
    client = make_client(max_rows=5)
    register(client)

    assert client.post(PREDICT, json={"rows": [[1, 2, 3]] * 5}).status_code == 200
    assert client.post(PREDICT, json={"rows": [[1, 2, 3]] * 6}).status_code == 413


def test_ordinary_routes_read_strict_json(client):
    for body, cause in [
        ('{"seed": NaN}', "NaN"),
        ("[" * 100_000, "levels"),
        ("[" * 3_000_000, "levels"),
        ('{"ignore": [' + '"a", ' * 500_000 + '"\\u0000"]}', "NUL"),
        ('{"model": "a\\u0000"}', "NUL"),
        ('{"model": "m", "sources": ["x"], "sed": 1}', "sed"),
    ]:
        reply = client.post("/v1/jobs", content=body)
        assert reply.status_code == 422
        assert cause in reply.json()["detail"]


def depth(value):
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


tricky = st.text('[]{}"\\a', max_size=6)


@pytest.mark.parametrize("sizes", [{"_SCAN_BYTES": 2**18}, {"_SCAN_BYTES": 5, "_SHORT_BYTES": 0}])
@given(st.recursive(tricky, lambda inner: st.lists(inner) | st.dictionaries(tricky, inner)))
def test_nesting_is_measured_exactly_whatever_strings_hold(sizes, value):
    body = json.dumps([value]).encode()

    with patch.multiple(strict_json, **sizes):
        assert parse_json(body, depth([value])) == [value]
        with pytest.raises(InvalidInput, match="levels"):
            parse_json(body, depth([value]) - 1)


def test_heavy_requests_past_the_limit_are_refused_and_small_ones_go_on(make_client, monkeypatch):
    client = make_client(max_heavy_requests=1)
    register(client)
    body = {
        "dataset": upload(client, named(numbers(seed=1)) | {"y": ["no", "yes"] * 60}, label="y")
    }
    started, finish, evaluate = threading.Event(), threading.Event(), registry_routes.evaluate

    def slow_evaluate(*arguments):
        started.set()
        finish.wait(30)
        return evaluate(*arguments)

    monkeypatch.setattr(registry_routes, "evaluate", slow_evaluate)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(client.post, "/v1/models/m/evaluate", json=body)
        started.wait(30)
        refused = [
            client.post("/v1/models/m/evaluate", json=body),
            client.post(PREDICT, json=body),
            client.post(PREDICT, content=b" " * 5_000_000),
        ]
        small = client.post(PREDICT, json={"rows": [[1, 2, 3]]})
        finish.set()

    assert [(r.status_code, r.headers["Retry-After"]) for r in refused] == [(429, "1")] * 3
    assert small.status_code == first.result().status_code == 200
    assert client.post(PREDICT, json=body).status_code == 200
