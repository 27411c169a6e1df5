"""MLflow's `POST /invocations`, and KServe's `:predict`, which has the same JSON."""

from typing import Any

import numpy as np
from starlette.responses import Response

from kernelshift.errors import InvalidInput
from kernelshift.model import Answers
from kernelshift.tables import ReadOptions
from kernelshift_server.errors import TooLarge, UnsupportedMedia
from kernelshift_server.http.strict_json import MAX_CONTAINERS
from kernelshift_server.serving.cache import Served
from kernelshift_server.serving.json_arrays import json_reply, read_object
from kernelshift_server.serving.scoring import Rows
from kernelshift_server.serving.wire import (
    Call,
    Headers,
    as_rows,
    media_type,
    rows_from_columns,
    rows_from_file,
)
from kernelshift_server.settings import Settings

RELEASE = "3.19.0"
FILE_TYPES = ("text/csv", "application/vnd.apache.parquet")


def decode(body: bytes, headers: Headers, served: Served, settings: Settings) -> Call:
    kind = media_type(headers)
    if kind in FILE_TYPES:
        rows = rows_from_file(body, served, settings, ReadOptions(), content_type=kind)
        return Call(rows, _reply)
    if kind not in ("application/json", ""):
        raise UnsupportedMedia(f"Content-Type must be application/json or in {list(FILE_TYPES)}.")
    return decode_json(body, headers, served, settings)


def decode_json(body: bytes, headers: Headers, served: Served, settings: Settings) -> Call:
    document = read_object(body, served, settings, nan_is_missing=True)
    forms = _FORMS.keys() & document.keys()
    if len(forms) != 1:
        raise InvalidInput(f"The body must have exactly one of the fields {list(_FORMS)}.")
    (form,) = forms
    return Call(_FORMS[form](served, document[form]), _reply)


def _reply(prediction: Answers) -> Response:
    return json_reply({"predictions": prediction[0]})  # The labels, or the values.


def _from_split(served: Served, frame: Any) -> Rows:
    if not isinstance(frame, dict) or frame.keys() - {"columns", "index"} != {"data"}:
        raise InvalidInput("dataframe_split must have `data`, and may have `columns` and `index`.")
    rows, names = _from_instances(served, frame["data"]), frame.get("columns")
    if names is None or names == served.column_names or _are_positions(served, names):
        return rows
    if not isinstance(names, list) or not _all_of_width(rows, len(names)):
        raise InvalidInput("dataframe_split: each row of `data` needs one value for each column.")
    columns = rows.T if isinstance(rows, np.ndarray) else map(list, zip(*rows, strict=True))
    return rows_from_columns(served, names, list(columns)) if len(rows) else rows


def _from_records(served: Served, records: Any) -> Rows:
    rows = as_rows(records, "dataframe_records")
    if len(rows) and isinstance(rows[0], dict) and _are_positions(served, list(rows[0])):
        return [[row.get(key) for key in rows[0]] if isinstance(row, dict) else row for row in rows]
    return rows


def _from_instances(served: Served, instances: Any) -> list[Any] | np.ndarray:
    is_list = isinstance(instances, list | np.ndarray) and len(instances)
    if is_list and not isinstance(instances[0], list | dict | np.ndarray):
        # Bare values: one row, unless the model has one column.
        _check_count(len(instances) if served.width == 1 else 1)
        values = list(instances)
        return [[value] for value in values] if served.width == 1 else [values]
    if is_list and _holds_columns(instances[0]) and all(map(_holds_columns, instances)):
        _check_count(sum(max(map(len, instance.values())) for instance in instances))
        return [row for instance in instances for row in _rows_of_columns(instance)]
    return as_rows(instances, "The data")


def _check_count(rows: int) -> None:
    """Each is about to become an array or an object, so the limit on those holds."""
    if rows > MAX_CONTAINERS:
        raise TooLarge(f"A JSON body may hold {MAX_CONTAINERS:,} rows. Send more as a file.")


def _holds_columns(instance: Any) -> bool:
    """KServe's servers take a data frame as an instance with a list for each column."""
    return isinstance(instance, dict) and set(map(type, instance.values())) == {list}


def _rows_of_columns(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    if len(set(map(len, columns.values()))) > 1:
        raise InvalidInput("An instance's columns differ in length. Send a value for each row.")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _from_inputs(served: Served, inputs: Any) -> Rows:
    if not isinstance(inputs, dict):
        return _from_instances(served, inputs)
    columns = [v if isinstance(v, list | np.ndarray) else [v] for v in inputs.values()]
    if len(columns) == 1 and len(columns[0]) and isinstance(columns[0][0], list | np.ndarray):
        return _from_instances(served, columns[0])  # One named tensor.
    return rows_from_columns(served, list(inputs), columns)


def _are_positions(served: Served, names: Any) -> bool:
    """pandas calls a bare array's columns 0, 1, 2. A model may have such names itself, though."""
    positions = [str(position) for position in range(len(served.column_names))]
    is_counted = isinstance(names, list) and list(map(str, names)) == positions
    return is_counted and set(positions).isdisjoint(served.column_names)


def _all_of_width(rows: Any, width: int) -> bool:
    if isinstance(rows, np.ndarray):
        return rows.shape[1] == width
    return all(isinstance(row, list) and len(row) == width for row in rows)


_FORMS = {
    "dataframe_split": _from_split,
    "dataframe_records": _from_records,
    "instances": _from_instances,
    "inputs": _from_inputs,
}
