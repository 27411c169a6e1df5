"""What the protocols share: their common shape, and JSON to and from arrays."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import orjson
import simdjson
from starlette.responses import Response

from kernelshift.errors import InvalidInput
from kernelshift.model import Prediction
from kernelshift.tables import ReadOptions, as_table, read_table
from kernelshift_server.datasets.service import limits
from kernelshift_server.http.strict_json import parse_json
from kernelshift_server.serving.cache import Served
from kernelshift_server.serving.scoring import Rows
from kernelshift_server.settings import Settings

Headers = dict[bytes, bytes]


class Call(NamedTuple):
    """A decoded request: its rows, and how to word the answer."""

    rows: Rows
    reply: Callable[[Prediction], Response]


class DatasetCall(NamedTuple):
    dataset_id: str
    as_csv: bool


Decoder = Callable[[bytes, Headers, Served, Settings], Call | DatasetCall]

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
    document = None
    if len(body) > _DIRECT_ARRAY_BYTES and served.takes_numbers:
        document = _read_with_arrays(body)
    if document is None:
        if nan_is_missing and b"NaN" in body:
            body = _STRING_OR_NAN.sub(lambda found: found[1] or b"null", body)
        document = parse_json(body, settings.max_json_depth)
    if not isinstance(document, dict):
        raise InvalidInput("The body must be a JSON object. /docs has examples.")
    return document


def _read_with_arrays(body: bytes) -> Any:
    """Makes no Python object for a number in the rows. None for anything but regular numbers,
    which leaves the wording of errors to the general parser.
    """
    arrays_seen = 0

    def convert(value: Any, key: str, depth: int) -> Any:
        nonlocal arrays_seen
        if not isinstance(value, simdjson.Array | simdjson.Object):
            return value
        if isinstance(value, simdjson.Object):
            if depth > 3 or len(value) > 8 or len(set(value)) < len(value):
                raise ValueError
            return {name: convert(value[name], name, depth + 1) for name in value}
        arrays_seen += 1
        if len(value) and isinstance(value[0], simdjson.Object):
            if len(value) > 4:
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

    try:
        document = convert(simdjson.Parser().parse(body), "", 0)
    except (ValueError, TypeError, IndexError, RuntimeError):
        return None
    # `as_buffer` flattens any nesting, so make sure that there was none that we did not see.
    brackets = np.count_nonzero(np.frombuffer(body, np.uint8) == ord("["))
    return document if brackets == arrays_seen else None


def as_rows(value: Any, field: str) -> list[Any] | np.ndarray:
    """A field that must hold a list of rows."""
    if isinstance(value, np.ndarray) and value.ndim == 2:
        return value
    if isinstance(value, list) and (not value or isinstance(value[0], list | dict)):
        return value
    raise InvalidInput(
        f"{field} must be a list of rows, each an array or an object, such as [[1.2, 3.4]]."
    )


def rows_from_columns(served: Served, names: Sequence[Any], columns: Sequence[Any]) -> Rows:
    by_name = dict(zip(map(str, names), columns, strict=True))
    if len(by_name) < len(columns):
        raise InvalidInput("Two columns of the request have the same name. Send each once.")
    if len(set(map(len, columns))) > 1:
        raise InvalidInput("The request's columns differ in length. Send a value for each row.")
    wanted: list[Any] = [by_name.get(name) for name in served.column_names]
    if served.takes_numbers and all(_is_numeric(column) for column in wanted):
        return np.column_stack(wanted)
    return as_table(by_name, columns=served.model.encoder.file_columns)


def rows_from_file(
    body: bytes, served: Served, settings: Settings, options: ReadOptions, **origin: Any
) -> Rows:
    columns = served.model.encoder.file_columns
    return read_table(body, options, columns=columns, limits=limits(settings), **origin)


def _is_numeric(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in "fiu"


def dump_json(value: Any) -> bytes:
    return orjson.dumps(value, _as_list, orjson.OPT_SERIALIZE_NUMPY)


def _as_list(array: np.ndarray) -> list[Any]:
    """For the arrays that orjson does not write by itself: strings, objects and strided ones."""
    return array.tolist()


def json_reply(value: Any) -> Response:
    return Response(dump_json(value), media_type="application/json")


def media_type(headers: Headers) -> str:
    return headers.get(b"content-type", b"").partition(b";")[0].strip().lower().decode("latin-1")
