"""Paths, data frames and matrices as the bodies of requests."""

import io
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal, TypedDict

import orjson

if TYPE_CHECKING:
    import pyarrow as pa

Data = Any
"""A path, an open binary file, a data frame, a dict of columns, a list of rows, or a matrix."""

LABEL = "label"
"""What labels that come apart from their rows are called."""


class ReadOptions(TypedDict, total=False):
    """How to read a file. Each option overrides what is otherwise inferred."""

    format: str
    kinds: Mapping[str, str]
    date_format: str
    missing: Sequence[str]
    decimal: Literal[".", ","]
    separator: str
    encoding: str
    header_row: int
    sheet: str
    keep: Sequence[str]
    """More columns for a prediction to repeat beside the identifiers."""


def check_options(options: ReadOptions) -> None:
    """They come as any keyword arguments, so a mistyped one would pass unseen."""
    if unknown := sorted(options.keys() - ReadOptions.__optional_keys__):
        known = ", ".join(ReadOptions.__annotations__)
        raise TypeError(f"Unknown arguments: {', '.join(unknown)}. A file's options are {known}.")


def query_of(options: ReadOptions) -> dict[str, Any]:
    check_options(options)
    query: dict[str, Any] = dict(options)
    if "kinds" in options:
        query["kinds"] = orjson.dumps(dict(options["kinds"])).decode()
    return query


def is_file(data: Data) -> bool:
    return isinstance(data, str | os.PathLike | io.IOBase)


def is_rows(data: Data) -> bool:
    """Whether JSON holds it as it is: a list of rows, or a dense matrix."""
    return isinstance(data, list | tuple) or hasattr(type(data), "__array_interface__")


def as_names(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def name_of(data: Data) -> str:
    if not is_file(data):
        return "data"
    path = data if isinstance(data, str | os.PathLike) else str(getattr(data, "name", "data"))
    return Path(path).name.encode(errors="replace").decode()


@contextmanager
def as_file(
    data: Data, label: str | None = None, labels: Any = None
) -> Iterator[dict[str, tuple[str, IO[bytes] | bytes, str]]]:
    """The `files` of a request. The file's name tells the service its format."""

    def part(name: str, content: IO[bytes] | bytes) -> dict[str, Any]:
        return {"file": (name, content, "application/octet-stream")}

    def of_stream(stream: IO[bytes]) -> dict[str, Any]:
        # A pipe can be read only once, and a busy service is asked again.
        return part(name_of(data), stream if stream.seekable() else stream.read())

    if is_file(data) and labels is not None:
        raise TypeError("A file's labels are one of its columns. Name it with `label`.")
    if isinstance(data, str | os.PathLike):
        with Path(data).open("rb") as stream:
            yield of_stream(stream)
    elif is_file(data):
        yield of_stream(data)
    elif hasattr(type(data), "tocsr"):
        yield part("data.svmlight", _svmlight(data, labels))
    else:
        yield part("data.arrow", _serialised(_arrow_table(data, label or LABEL, labels)))


def as_records(data: Data, options: ReadOptions) -> list[dict[str, Any]]:
    """A frame or a path as JSON rows, for a route that takes no file."""
    if not isinstance(data, str | os.PathLike):
        return _arrow_table(data).to_pylist()
    from pydantic import TypeAdapter, ValidationError

    from kernelshift import tables
    from kernelshift.errors import InvalidInput

    given = options | {"separator": "\t"} if options.get("separator") == "tab" else options
    try:
        checked = TypeAdapter(tables.ReadOptions).validate_python(given)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InvalidInput(f"{fault['loc'][0]}: {fault['msg']}.") from None
    table = tables.read_table(Path(data).read_bytes(), checked, name=name_of(data))
    if table.data is None:
        raise InvalidInput("A sparse file cannot be sent as rows. Use a table with a header.")
    return table.records(len(table))


def _arrow_table(data: Data, label: str = LABEL, labels: Any = None) -> "pa.Table":
    import pyarrow as pa

    from kernelshift.errors import InvalidInput
    from kernelshift.tables.convert import as_cells
    from kernelshift.tables.frames import named_columns

    columns = named_columns(data) + ([] if labels is None else [(label, labels)])
    cells = [as_cells(str(name), values) for name, values in columns]
    if len(lengths := set(map(len, cells))) > 1:
        raise InvalidInput(f"The columns and labels differ in length: {sorted(lengths)}.")
    return pa.table(cells, [str(name) for name, _ in columns])


def _serialised(table: "pa.Table") -> bytes:
    import pyarrow as pa

    with io.BytesIO() as sink:
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table, max_chunksize=2**16)
        return sink.getvalue()


def _svmlight(matrix: Any, labels: Any) -> bytes:
    import numpy as np
    from scipy import sparse
    from sklearn.datasets import dump_svmlight_file

    from kernelshift.errors import InvalidInput

    labels = np.zeros(matrix.shape[0]) if labels is None else np.asarray(labels)
    if labels.dtype.kind not in "iuf" or labels.shape != matrix.shape[:1]:
        raise InvalidInput("A sparse matrix travels as svmlight: its labels are a number a row.")
    with io.BytesIO() as sink:
        dump_svmlight_file(sparse.csr_matrix(matrix), labels, sink, zero_based=True)
        return sink.getvalue()
