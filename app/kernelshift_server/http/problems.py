"""Errors as HTTP replies: RFC 9457 problem documents, or the form that a protocol prescribes."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

import orjson
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from kernelshift.errors import InvalidInput
from kernelshift.tables import LimitExceeded
from kernelshift_server.errors import ServiceError
from kernelshift_server.platform.logs import log_failure

PROBLEM_JSON = "application/problem+json"
MAX_DETAIL = 4_000  # Characters. A message can quote the caller's names and values.

_MLFLOW_CODES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "RESOURCE_DOES_NOT_EXIST",
    429: "REQUEST_LIMIT_EXCEEDED",
    500: "INTERNAL_ERROR",
    503: "TEMPORARILY_UNAVAILABLE",
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str = Field(examples=["Not Found"])
    status: int = Field(examples=[404])
    detail: str = Field(description="The cause and the remedy.")
    request_id: str = Field(description="Finds the request in the service's log.")


class OpenInferenceError(BaseModel):
    error: str


class MlflowError(BaseModel):
    error_code: str
    message: str


def error_schema(path: str) -> tuple[type[BaseModel], str]:
    """The form and media type of errors under a path."""
    if path == "/v2" or path.startswith("/v2/") or path.endswith(":predict"):
        return OpenInferenceError, "application/json"
    if path.startswith("/mlflow/") or path in ("/invocations", "/ping"):
        return MlflowError, "application/json"
    return Problem, PROBLEM_JSON


def error_response(error: Exception, *, path: str, request_id: str) -> Response:
    status, detail = _explain(error)
    if len(detail) > MAX_DETAIL:
        detail = f"{detail[: MAX_DETAIL // 2]} ... {detail[-MAX_DETAIL // 2 :]}"
    if status == 500:
        log_failure(error)

    schema, media_type = error_schema(path)
    if schema is not Problem and status == 422:
        status = 400
    fields = {
        "title": HTTPStatus(status).phrase,
        "status": status,
        "request_id": request_id,
        "error_code": _MLFLOW_CODES.get(status, "BAD_REQUEST"),
        **dict.fromkeys(["detail", "error", "message"], detail),
    }
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if status in (429, 503):
        headers["Retry-After"] = "1"
    return Response(orjson.dumps(schema(**fields).model_dump()), status, headers, media_type)


def describe_invalid_fields(errors: Sequence[Any]) -> str:
    """Pydantic's errors in one line. Values are left out, as they can be rows of data."""
    places = [".".join(map(str, error["loc"])).removeprefix("body.") for error in errors[:5]]
    lines = [f"{place}: {error['msg']}" for place, error in zip(places, errors, strict=False)]
    more = f" (and {len(errors) - 5} more)" if len(errors) > 5 else ""
    return "; ".join(lines) + more + "."


def _explain(error: Exception) -> tuple[int, str]:
    match error:
        case ServiceError():
            return error.status, str(error)
        case LimitExceeded():
            return 413, str(error)
        case InvalidInput():
            return 422, str(error)
        case RequestValidationError():
            return 422, describe_invalid_fields(error.errors())
        case HTTPException(status_code=404):
            return 404, "There is no such route. /docs lists them."
        case HTTPException():
            return error.status_code, str(error.detail)
        case ClientDisconnect():
            return 400, "The connection closed before the whole body arrived."
    return 500, "The service failed. Its log has the cause under this request's id."
