"""The protocols' routes. Most predictions reach the same predictor through `shortcut`."""

from functools import partial
from typing import Annotated, Any

from fastapi import Depends, Path, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse

from kernelshift_server.datasets.service import get_dataset, load_table
from kernelshift_server.datasets.uploads import FileOptions, received_file
from kernelshift_server.http.openapi import documented_body
from kernelshift_server.http.routing import api_router, exchange_of, heavy, needs
from kernelshift_server.registry.refs import RefInPath
from kernelshift_server.routes import AppServices, Models, Store
from kernelshift_server.serving import explaining, mlflow, native, open_inference, shortcut
from kernelshift_server.serving.open_inference import ModelMetadata, ModelReady, ServerMetadata
from kernelshift_server.serving.predictor import Predictor
from kernelshift_server.serving.schemas import (
    DatasetRequest,
    ExplanationRead,
    InvocationsRead,
    InvocationsRequest,
    PredictionRead,
    RowsRequest,
    ValuesRead,
)
from kernelshift_server.serving.wire import DatasetCall, Decoder, media_type

TABLE_TYPES = (
    "text/csv",
    "application/vnd.apache.parquet",
    "application/vnd.apache.arrow.stream",
    "application/vnd.apache.arrow.file",
)


async def _predictor(services: AppServices) -> Predictor:
    return services.predictor


async def _ref_with_version(
    ref: RefInPath,
    version: Annotated[str, Path(description="A number or an alias.", examples=["1"])],
) -> str:
    return shortcut.versioned(ref, version)


ThePredictor = Annotated[Predictor, Depends(_predictor)]
VersionedRef = Annotated[str, Depends(_ref_with_version)]
PREDICT = [needs("predict")]

router = api_router("Prediction", prefix="")


@router.post(
    shortcut.NATIVE,
    dependencies=PREDICT,
    response_model=PredictionRead | ValuesRead,
    responses={200: {"content": {native.CSV: {"schema": {"type": "string"}}}}},
    openapi_extra=documented_body(RowsRequest | DatasetRequest, *TABLE_TYPES),
)
async def predict(
    ref: RefInPath, request: Request, options: FileOptions, predictor: ThePredictor, storage: Store
) -> Response:
    """Score JSON rows, a stored dataset or a table file. `Accept: text/csv` returns a table."""
    body, decode = await _native_body(request, options, storage)
    return await predictor.answer(exchange_of(request), ref, body, decode)


@router.post(
    "/v1/models/{ref}/explain",
    dependencies=[*PREDICT, heavy],
    response_model=ExplanationRead,
    responses={200: {"content": {native.CSV: {"schema": {"type": "string"}}}}},
    openapi_extra=documented_body(RowsRequest | DatasetRequest, *TABLE_TYPES),
)
async def explain(
    ref: RefInPath, request: Request, options: FileOptions, services: AppServices
) -> Response:
    """What each column adds to each row's score, as Shapley values. Takes what `predict` does."""
    exchange, served = exchange_of(request), await services.predictor.served(ref)
    body, decode = await _native_body(request, options, services.storage)

    as_csv = native.prefers_csv(exchange.headers.get(b"accept", b""))

    def reply() -> Response:
        call = decode(body, exchange.headers, served, services.settings)
        if not isinstance(call, DatasetCall):
            return explaining.explained(served, call.rows, as_csv)
        exchange.caller.require("data")
        with services.database.transaction() as db:
            dataset = get_dataset(db, call.dataset_id)
        explaining.check_count(served, dataset.rows)
        return explaining.explained(served, load_table(services.storage, dataset), as_csv)

    return await run_in_threadpool(reply)


async def _native_body(
    request: Request, options: FileOptions, storage: Store
) -> tuple[bytes, Decoder]:
    exchange, decode = exchange_of(request), partial(native.decode, options=options)
    if media_type(exchange.headers) != native.FORM:
        return await exchange.body(), decode
    async with received_file(request, storage) as file:
        decode = partial(decode, name=file.name, kind=file.content_type or "")
        return await run_in_threadpool(file.path.read_bytes), decode


async def _answer(request: Request, predictor: Predictor, ref: str, decode: Decoder) -> Response:
    exchange = exchange_of(request)
    return await predictor.answer(exchange, ref, await exchange.body(), decode)


inference = api_router("Open Inference Protocol", prefix="")
INFER: dict[str, Any] = {
    "dependencies": PREDICT,
    "response_model": open_inference.InferReply,
    "openapi_extra": documented_body(open_inference.InferRequest, "application/octet-stream"),
}


@inference.get("/v2", dependencies=PREDICT)
async def server_metadata(request: Request) -> ServerMetadata:
    extensions = ["binary_tensor_data"]
    return ServerMetadata(name="kernelshift", version=request.app.version, extensions=extensions)


@inference.get("/v2/health/live")
async def server_live() -> dict[str, bool]:
    return {"live": True}


@inference.get("/v2/health/ready")
async def server_ready() -> dict[str, bool]:
    """It can infer: a process answers only once the models from files are loaded."""
    return {"live": True, "ready": True}


@inference.get("/v2/models/{ref}", dependencies=PREDICT)
async def model_metadata(ref: RefInPath, predictor: ThePredictor, models: Models) -> ModelMetadata:
    served = await predictor.served(ref)
    return open_inference.metadata(served, models.numbers(served.name))


@inference.get("/v2/models/{ref}/versions/{version}", dependencies=PREDICT)
async def version_metadata(
    ref: VersionedRef, predictor: ThePredictor, models: Models
) -> ModelMetadata:
    return await model_metadata(ref, predictor, models)


@inference.get("/v2/models/{ref}/ready", dependencies=PREDICT)
async def model_ready(ref: RefInPath, predictor: ThePredictor) -> ModelReady:
    """Loads the model if need be."""
    return ModelReady(name=(await predictor.served(ref)).name, ready=True)


@inference.get("/v2/models/{ref}/versions/{version}/ready", dependencies=PREDICT)
async def version_ready(ref: VersionedRef, predictor: ThePredictor) -> ModelReady:
    return await model_ready(ref, predictor)


@inference.post(shortcut.INFER, **INFER)
async def infer(ref: RefInPath, request: Request, predictor: ThePredictor) -> Response:
    """One matrix, or one input for each column, in JSON or as binary tensors."""
    return await _answer(request, predictor, ref, open_inference.decode)


@inference.post(shortcut.INFER_VERSION, **INFER)
async def infer_with_version(
    ref: VersionedRef, request: Request, predictor: ThePredictor
) -> Response:
    return await _answer(request, predictor, ref, open_inference.decode)


scoring_server = api_router("MLflow", prefix="", dependencies=PREDICT)


@scoring_server.post(
    shortcut.INVOCATIONS,
    response_model=InvocationsRead,
    openapi_extra=documented_body(InvocationsRequest, *mlflow.FILE_TYPES),
)
async def invocations(ref: RefInPath, request: Request, predictor: ThePredictor) -> Response:
    """Labels or values for rows in any of the forms that MLflow's scoring server takes."""
    return await _answer(request, predictor, ref, mlflow.decode)


@scoring_server.get("/mlflow/{ref}/ping", response_class=PlainTextResponse)
@scoring_server.get("/mlflow/{ref}/health", response_class=PlainTextResponse)
async def ping(ref: RefInPath, predictor: ThePredictor) -> str:
    """Loads the model if need be."""
    await predictor.served(ref)
    return "\n"


@scoring_server.get("/mlflow/{ref}/version", response_class=PlainTextResponse)
async def protocol_version(ref: RefInPath) -> str:
    """The MLflow release whose scoring server this one follows."""
    return mlflow.RELEASE


unnamed = api_router("MLflow", prefix="")


@unnamed.post(
    shortcut.SOLE_INVOCATIONS,
    dependencies=PREDICT,
    response_model=InvocationsRead,
    openapi_extra=documented_body(InvocationsRequest, *mlflow.FILE_TYPES),
)
async def sole_invocations(request: Request, services: AppServices) -> Response:
    """For a server whose `--models` folder holds one model."""
    return await invocations(shortcut.sole_model(services.from_files), request, services.predictor)


@unnamed.get("/ping", response_class=PlainTextResponse)
async def sole_ping(services: AppServices) -> str:
    """For a server whose `--models` folder holds one model."""
    return await ping(shortcut.sole_model(services.from_files), services.predictor)


kserve = api_router("KServe", prefix="", dependencies=PREDICT)


@kserve.post(
    shortcut.KSERVE,
    response_model=InvocationsRead,
    openapi_extra=documented_body(InvocationsRequest),
)
async def kserve_predict(ref: RefInPath, request: Request, predictor: ThePredictor) -> Response:
    """KServe's V1 protocol: `instances` in, `predictions` out."""
    return await _answer(request, predictor, ref, mlflow.decode_json)


ROUTERS = (router, inference, scoring_server, unnamed, kserve)
