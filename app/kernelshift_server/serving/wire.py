"""What the protocols share: their common shape, and rows from what they decode."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from starlette.responses import Response

from kernelshift.errors import InvalidInput
from kernelshift.model import Answers
from kernelshift.tables import ReadOptions, as_table, read_table
from kernelshift_server.datasets.service import limits
from kernelshift_server.serving.cache import Served
from kernelshift_server.serving.scoring import Rows
from kernelshift_server.settings import Settings

Headers = dict[bytes, bytes]


class Call(NamedTuple):
    """A decoded request: its rows, and how to word the answer."""

    rows: Rows
    reply: Callable[[Answers], Response]


class DatasetCall(NamedTuple):
    dataset_id: str
    as_csv: bool
    watch: bool
    """Whether the rows are live ones, for monitors and shadows to see."""


Decoder = Callable[[bytes, Headers, Served, Settings], Call | DatasetCall]


def as_rows(value: Any, field: str) -> list[Any] | np.ndarray:
    """A field that must hold a list of rows."""
    if isinstance(value, np.ndarray) and value.ndim == 2:
        return value
    if isinstance(value, list) and len(value) > 1 and {list, dict} <= set(map(type, value)):
        raise InvalidInput(f"{field} has both arrays and objects. Send all rows in one form.")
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
    encoder = served.model.encoder
    is_named = not served.takes_numbers and by_name.keys() >= encoder.spans.keys()
    if is_named and len(columns[0]) == 1:  # A record is quicker to read, and can join a pool.
        return [{name: _only_value(column) for name, column in by_name.items()}]
    return as_table(by_name, columns=encoder.file_columns)


def _only_value(column: Any) -> Any:
    return column.tolist()[0] if isinstance(column, np.ndarray) else column[0]


def rows_from_file(
    body: bytes, served: Served, settings: Settings, options: ReadOptions, **origin: Any
) -> Rows:
    columns = served.model.encoder.file_columns
    return read_table(body, options, columns=columns, limits=limits(settings), **origin)


def _is_numeric(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in "fiu"


def media_type(headers: Headers) -> str:
    return _without_parameters(headers.get(b"content-type", b""))


@lru_cache(maxsize=32)
def _without_parameters(content_type: bytes) -> str:
    return content_type.partition(b";")[0].strip().lower().decode("latin-1")
