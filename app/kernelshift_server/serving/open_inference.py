"""The Open Inference Protocol (KServe, Seldon, Triton) with its binary tensor extension."""

import math
import struct
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, Literal, NotRequired

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError, with_config
from starlette.responses import Response
from typing_extensions import TypedDict

from kernelshift.errors import InvalidInput
from kernelshift.model import Answers
from kernelshift_server.errors import TooLarge
from kernelshift_server.http.bounds import MAX_CHARACTERS, Listed
from kernelshift_server.http.problems import describe_invalid_fields
from kernelshift_server.serving.cache import Served
from kernelshift_server.serving.json_arrays import dump_json, json_reply, read_object
from kernelshift_server.serving.scoring import Rows
from kernelshift_server.serving.wire import Call, Headers, rows_from_columns
from kernelshift_server.settings import Settings

HEADER_LENGTH = b"inference-header-content-length"

_DTYPES = {
    "BOOL": np.dtype("?"),
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
}
_DATATYPES = {dtype: name for name, dtype in _DTYPES.items()}
# Beside our own names, those that clients of MLServer's scikit-learn runtime ask for.
_OTHER_NAMES = {"labels": "predict", "values": "predict", "probabilities": "predict_proba"}

Size = Annotated[int, Field(ge=0, lt=2**40)]
Text = Annotated[str, Field(max_length=MAX_CHARACTERS)]


class InputParameters(TypedDict, total=False):
    binary_data_size: Size
    # MLServer's others, such as base64, would be misread as plain text.
    content_type: Literal["np", "pd", "str", "datetime"] | None


class InputTensor(TypedDict):
    name: Text
    shape: Annotated[Listed[Size], Field(max_length=8)]
    datatype: Text
    parameters: NotRequired[InputParameters | None]
    data: NotRequired[Any]


class RequestedOutput(TypedDict):
    name: Text
    parameters: NotRequired[dict[str, Any] | None]


_EXAMPLE: Any = {"inputs": [{"name": "x", "shape": [1, 2], "datatype": "FP64", "data": [1.2, 3.4]}]}


@with_config(json_schema_extra={"examples": [_EXAMPLE]})
class InferRequest(TypedDict):
    id: NotRequired[Text | None]
    parameters: NotRequired[dict[str, Any] | None]
    inputs: Annotated[Listed[InputTensor], Field(min_length=1)]
    outputs: NotRequired[Annotated[Listed[RequestedOutput], Field(max_length=16)] | None]


class TensorMetadata(TypedDict):
    name: str
    datatype: str
    shape: list[int]


class OutputTensor(TensorMetadata):
    parameters: NotRequired[dict[str, Any]]
    data: NotRequired[Any]


class InferReply(TypedDict):
    model_name: str
    model_version: str
    id: NotRequired[str]
    outputs: list[OutputTensor]


class ModelMetadata(TypedDict):
    name: str
    versions: list[str]
    platform: Literal["kernelshift"]
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]
    columns: list[str]
    classes: list[Any]


class ModelReady(TypedDict):
    name: str
    ready: bool


class ServerMetadata(TypedDict):
    name: str
    version: str
    extensions: list[str]


_validate_request = TypeAdapter(InferRequest).validator.validate_python


def decode(body: bytes, headers: Headers, served: Served, settings: Settings) -> Call:
    binary = memoryview(b"")
    if (length := headers.get(HEADER_LENGTH)) is not None:
        if not (length.isdigit() and len(length) < 20 and int(length) <= len(body)):
            raise InvalidInput("Inference-Header-Content-Length must be the JSON part's length.")
        body, binary = body[: int(length)], memoryview(body)[int(length) :]
    document = read_object(body, served, settings, nan_is_missing=True)
    if isinstance(inputs := document.get("inputs"), list) and len(inputs) > settings.max_columns:
        raise TooLarge(f"The request has more than the limit of {settings.max_columns:,} inputs.")
    try:
        request: InferRequest = _validate_request(document)
    except ValidationError as error:
        raise InvalidInput(describe_invalid_fields(error.errors())) from None

    tensors = []
    for tensor in request["inputs"]:
        size = (tensor.get("parameters") or {}).get("binary_data_size")
        tensors.append(_read_tensor(tensor, None if size is None else binary[:size]))
        binary = binary[size or 0 :]
    if binary:
        raise InvalidInput(f"The body has {len(binary)} bytes more than its inputs declare.")
    names = [tensor["name"] for tensor in request["inputs"]]
    reply = partial(_reply, served, request.get("id"), _wanted_outputs(request, served))
    return Call(_rows(served, names, tensors), reply)


def _read_tensor(tensor: InputTensor, binary: memoryview | None) -> np.ndarray:
    name, datatype, shape = tensor["name"], tensor["datatype"], tensor["shape"]
    if datatype not in _DTYPES and datatype != "BYTES":
        raise InvalidInput(f"Input {name!r}: the datatype must be BYTES or in {list(_DTYPES)}.")
    try:
        if binary is None:
            values = _from_json(tensor.get("data"), datatype)
        elif datatype == "BYTES":
            values = np.array(_unpack_strings(binary), object)
        else:
            values = np.frombuffer(binary, _DTYPES[datatype])
    except (ValueError, TypeError, OverflowError, struct.error):
        raise InvalidInput(f"Input {name!r}: the data is no regular array of {datatype}.") from None
    is_transposed = values.ndim > 1 and values.size and len(values) != _length(shape)
    if values.size != math.prod(shape) or is_transposed or not values.size:
        raise InvalidInput(
            f"Input {name!r} declares the shape {shape}, and its data has {list(values.shape)}. "
            "They must agree, with at least one row."
        )
    return values.reshape(shape)


def _length(shape: Sequence[int]) -> int:
    """A tensor's first dimension. A scalar counts as one row."""
    return shape[0] if shape else 1


def _from_json(data: Any, datatype: str) -> np.ndarray:
    """Numbers keep the digits that were sent, whatever width is declared. Null is missing."""
    if not isinstance(data, list | np.ndarray):
        raise TypeError
    if datatype.startswith("FP"):
        return np.asarray(data, np.float64)
    if datatype == "BYTES":
        return np.array(data, object)
    # Left to itself, numpy would pad every value to the length of the longest text.
    has_text = isinstance(data, list) and str in map(type, np.array(data, object).flat)
    values = np.asarray(data, np.float64 if has_text else None)
    return values if values.dtype.kind in "biuf" else np.asarray(data, np.float64)


def _unpack_strings(binary: memoryview) -> list[str]:
    strings, end = [], 0
    while end < len(binary):
        start = end + 4
        end = start + struct.unpack_from("<I", binary, end)[0]
        strings.append(str(binary[start:end], "utf-8"))
    if end > len(binary):
        raise ValueError
    return strings


def _rows(served: Served, names: list[str], tensors: list[np.ndarray]) -> Rows:
    """A lone matrix under any name, or one tensor for each column."""
    first = tensors[0]
    is_column = first.size == _length(first.shape)
    if len(tensors) == 1 and not (is_column and names[0] in served.column_names):
        # A vector is one row, unless the model has one column.
        is_row = first.ndim < 2 and served.width > 1
        matrix = first.reshape(1 if is_row else _length(first.shape), -1)
        return matrix.tolist() if matrix.dtype == object else matrix
    for name, tensor in zip(names, tensors, strict=True):
        if tensor.size != _length(tensor.shape):
            raise InvalidInput(f"Input {name!r} must be one column: shape [rows] or [rows, 1].")
    return rows_from_columns(served, names, [tensor.ravel() for tensor in tensors])


def _wanted_outputs(request: InferRequest, served: Served) -> dict[str, tuple[str, bool]]:
    """By each output's name: its field of the answers, and whether it goes in binary."""
    binary = bool((request.get("parameters") or {}).get("binary_data_output"))
    if not (outputs := request.get("outputs")):
        return {name: (name, binary) for name in served.outputs}
    fields = {name: own for own in served.outputs for name in (own, _OTHER_NAMES.get(own, own))}
    wanted = {}
    for output in outputs:
        if (name := output["name"]) not in fields:
            raise InvalidInput(f"There is no output {name!r}: ask for {list(fields)}.")
        in_binary = (output.get("parameters") or {}).get("binary_data", binary)
        wanted[name] = fields[name], bool(in_binary)
    return wanted


def _reply(
    served: Served, id: str | None, wanted: dict[str, tuple[str, bool]], prediction: Answers
) -> Response:
    outputs, payloads = [], []
    for name, (field, in_binary) in wanted.items():
        values = _typed(getattr(prediction, field))
        datatype = _DATATYPES.get(values.dtype, "BYTES")
        output: dict[str, Any] = {"name": name, "datatype": datatype, "shape": values.shape}
        if in_binary:
            payloads.append(_pack_strings(values) if datatype == "BYTES" else values.tobytes())
            output["parameters"] = {"binary_data_size": len(payloads[-1])}
        else:
            output["data"] = values.ravel()
            if datatype == "BYTES":
                output["parameters"] = {"content_type": "str"}  # MLServer's codecs go by it.
        outputs.append(output)
    reply = {"model_name": served.name, "model_version": str(served.number), "outputs": outputs}
    if id is not None:
        reply["id"] = id
    if not payloads:
        return json_reply(reply)
    header = dump_json(reply)
    lengths = {HEADER_LENGTH.decode(): str(len(header))}
    return Response(b"".join([header, *payloads]), 200, lengths, "application/octet-stream")


def _typed(values: np.ndarray) -> np.ndarray:
    return np.array(values.tolist()) if values.dtype == object else values


def _pack_strings(values: np.ndarray) -> bytes:
    encoded = (str(value).encode() for value in values.tolist())
    return b"".join(struct.pack("<I", len(value)) + value for value in encoded)


def metadata(served: Served, versions: list[int]) -> ModelMetadata:
    model, columns = served.model, served.model.encoder.columns
    inputs = [
        TensorMetadata(
            name=c.name, datatype="FP64" if c.kind == "number" else "BYTES", shape=[-1, 1]
        )
        for c in columns
    ]
    if served.takes_numbers:
        inputs = [TensorMetadata(name="input", datatype="FP64", shape=[-1, served.width])]
    example = model.infer(model.reference.source[:1])
    outputs = [
        TensorMetadata(
            name=name,
            datatype=_DATATYPES.get(_typed(values).dtype, "BYTES"),
            shape=[-1, *values.shape[1:]],
        )
        for name, values in example._asdict().items()
    ]
    return ModelMetadata(
        name=served.name,
        versions=[str(number) for number in versions],
        platform="kernelshift",
        inputs=inputs,
        outputs=outputs,
        columns=served.column_names,
        classes=list(model.classes),
    )
