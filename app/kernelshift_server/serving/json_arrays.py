"""JSON to and from numpy arrays, without a Python object for each number."""

import re
from contextlib import suppress
from typing import Any, cast

import numpy as np
import orjson
import simdjson
from starlette.responses import Response

from kernelshift.errors import InvalidInput
from kernelshift_server.http.long_json import parse_in_pieces
from kernelshift_server.http.strict_json import parse_json
from kernelshift_server.serving.cache import Served
from kernelshift_server.settings import Settings

# Below this size, Python lists cost less than walking simdjson's document.
_DIRECT_ARRAY_BYTES = 8192
_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN', re.DOTALL)
_ROW_KEYS = frozenset(["rows", "data", "instances", "inputs"])


def read_object(
    body: bytes, served: Served, settings: Settings, *, nan_is_missing: bool = False
) -> dict[str, Any]:
    """A JSON object. For a model of numbers, its rows may come back as a float64 array.

    NaN is not JSON, but it is how MLflow's client and tritonclient write a missing value.
    """

    def parse(text: bytes, max_depth: int, key: str) -> Any:
        if served.takes_numbers and len(text) > _DIRECT_ARRAY_BYTES:
            # What is not regular numbers, and the wording of errors, is for the general parser.
            with suppress(ValueError, TypeError, IndexError, RuntimeError):
                return _parse_with_arrays(text, key)
        if nan_is_missing and b"NaN" in text:
            text = _STRING_OR_NAN.sub(lambda found: found[1] or b"null", text)
        return parse_json(text, max_depth)

    document = parse_in_pieces(body, settings.max_json_depth, parse)
    if not isinstance(document, dict):
        raise InvalidInput("The body must be a JSON object. /docs has examples.")
    return document


def _parse_with_arrays(text: bytes, key: str) -> Any:
    arrays_seen = 0

    def convert(value: Any, key: str, depth: int) -> Any:
        nonlocal arrays_seen
        if not isinstance(value, simdjson.Array | simdjson.Object):
            return value
        if isinstance(value, simdjson.Object):
            # Of a repeated key, simdjson finds the first value and orjson the last.
            if depth > 3 or len(value) > 8 or len(set(value)) < len(value):
                raise ValueError
            return {name: convert(value[name], name, depth + 1) for name in value}
        arrays_seen += 1
        if len(value) and isinstance(value[0], simdjson.Object):
            if len(value) > 4:  # Not a few tensors, but rows by name.
                raise ValueError
            return [convert(item, "", depth + 1) for item in value]
        if key not in _ROW_KEYS:
            return value.as_list()
        numbers = np.frombuffer(value.as_buffer(of_type="d"))
        if not isinstance(value[0], simdjson.Array):
            return numbers
        arrays_seen += len(value)
        (width,) = set(map(len, cast(Any, value)))
        return numbers.reshape(len(value), width)

    document = convert(simdjson.Parser().parse(text), key, 0)
    # `as_buffer` flattens any nesting, so make sure that there was none that we did not see.
    if np.count_nonzero(np.frombuffer(text, np.uint8) == ord("[")) != arrays_seen:
        raise ValueError
    return document


def dump_json(value: Any) -> bytes:
    # By itself, orjson writes no array of strings or objects, and no strided one.
    return orjson.dumps(value, np.ndarray.tolist, orjson.OPT_SERIALIZE_NUMPY)


def json_reply(value: Any) -> Response:
    return Response(dump_json(value), media_type="application/json")
