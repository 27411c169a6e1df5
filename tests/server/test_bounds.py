"""No request causes work out of proportion to its size."""

import re

import pytest

from kernelshift_server.http.bounds import MAX_VALUES, ROWS
from tests.server.fuzz import TARGETS, fuzz
from tests.server.hostile import REFUSED, parquet, shared
from tests.server.models import register

BOUNDS = {"string": "maxLength", "array": "maxItems", "object": "maxProperties"}
# Their decoders read the rows themselves. `hostile.py` has their cases.
ROWS_ONLY = ("predict", "infer", "invocations", "explain", "outcomes")


def places(schema, named, nest=lambda value: value, place=""):
    """Each part of a body's schema but rows, with a function that puts a value in its place."""
    schema = named[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    if "enum" not in schema and schema.get("type") in BOUNDS:
        yield place.lstrip("."), schema, nest
    for option in schema.get("anyOf", ()):
        yield from places(option, named, nest, place)
    if schema.get("items"):
        yield from places(schema["items"], named, lambda value: nest([value]), f"{place}.0")
    members = dict(schema.get("properties", {}))
    if isinstance(schema.get("additionalProperties"), dict):
        members["any"] = schema["additionalProperties"]
    for key in members.keys() - {ROWS}:
        inner = lambda value, key=key: nest({key: value})  # noqa: E731
        yield from places(members[key], named, inner, f"{place}.{key}")


@pytest.fixture
def body_parts(client):
    document, parts = client.get("/openapi.json").json(), []
    for pattern, operations in document["paths"].items():
        path = pattern.replace("{", "").replace("}", "")
        for method, operation in operations.items():
            body = operation.get("requestBody", {}).get("content", {}).get("application/json")
            if body and not path.endswith(ROWS_ONLY):
                for place, schema, nest in places(
                    body["schema"], document["components"]["schemas"]
                ):
                    parts.append((method, path, place, schema, nest))
    assert len(parts) > 40
    return parts


def test_every_string_list_and_object_of_a_body_is_refused_past_its_stated_bound(
    client, body_parts
):
    for method, path, place, schema, nest in body_parts:
        size = schema[BOUNDS[schema["type"]]] + 1
        value = {
            "string": lambda size: "x" * size,
            "array": lambda size: ["x"] * size,
            "object": lambda size: dict.fromkeys(map(str, range(size)), "x"),
        }[schema["type"]](size)

        reply = client.request(method, path, json=nest(value))

        assert reply.status_code == 422, (path, place)
        # Within a union, pydantic also names the type that it tried.
        named = ".*".join((place or "body").split("."))
        is_of_objects = "$ref" in schema.get("items", ())  # Then its first entry is wrong too.
        cause = "" if is_of_objects else "[^;]*(limit|at most|up to|pattern)"
        assert re.search(named + cause, reply.text), (path, place)


def test_every_list_stops_at_its_first_wrong_entry(client, body_parts):
    """If this fails for a new field, make it a `Listed`."""
    lists = [part for part in body_parts if part[3].get("items")]
    assert lists
    for method, path, place, _, nest in lists:
        detail = client.request(method, path, json=nest([[], []])).json()["detail"]
        assert f"{place}.1" not in detail, (path, place)


def test_many_small_parts_are_bounded_together_and_an_error_stays_short(client):
    many = {f"p{i}": [0] * 1_000 for i in range(MAX_VALUES // 1_000 + 1)}
    assert "values" in client.post("/v1/jobs", json={"params": many}).json()["detail"]

    unknown = client.post("/v1/jobs", json={"model": "m", "sources": ["a"], "x" * 90_000: 1})
    assert "Extra inputs" in unknown.json()["detail"]
    assert len(unknown.content) < 5_000


@pytest.mark.slow
def test_hostile_requests_are_refused_by_their_cause(client):
    register(client)
    for name, case in REFUSED.items():
        reply = client.post(case.path, content=case.body())
        assert (reply.status_code, case.cause in reply.text) == (case.status, True), name


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("target", TARGETS)
def test_damaged_input_is_read_or_refused(target):
    outcomes, faults = fuzz(target, rounds=400)

    assert not faults, faults[0]
    assert min(outcomes["accepted"], outcomes["refused"]) > 20


def test_a_preview_of_long_text_has_fewer_rows(client):
    content = parquet({"a": shared("x" * 100_000, 1_000)})
    id = client.post("/v1/datasets?name=d.parquet", content=content).json()["id"]

    assert 20 < len(client.get(f"/v1/datasets/{id}/rows?limit=1000").json()["rows"]) < 300
