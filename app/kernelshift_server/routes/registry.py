"""Models, their versions and their aliases."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import func, select
from sqlalchemy.orm import Session, selectinload, with_expression

from kernelshift.evaluate.derive import derive
from kernelshift.model import save
from kernelshift.params import DecisionParams
from kernelshift.tables.cells import BadCell
from kernelshift_server.datasets.uploads import received_file
from kernelshift_server.evaluations.schemas import AnyEvaluation, EvaluationRequest, KeptEvaluation
from kernelshift_server.evaluations.service import evaluate
from kernelshift_server.evaluations.tables import Evaluation
from kernelshift_server.http.openapi import FILE
from kernelshift_server.http.paging import Page, Paging, Search, paginate, searched
from kernelshift_server.http.routing import CurrentCaller, api_router, body_limit, heavy, needs
from kernelshift_server.jobs.service import training_of
from kernelshift_server.platform.db import after_commit
from kernelshift_server.registry import service, weights
from kernelshift_server.registry.refs import AliasName, ModelName, RefInPath
from kernelshift_server.registry.schemas import (
    AliasMoveRead,
    AliasUpdate,
    DeriveRequest,
    ModelRead,
    SetAside,
    ShadowRead,
    VersionDetails,
    VersionRead,
    VersionUpdate,
)
from kernelshift_server.registry.tables import AliasMove, RegisteredModel, ShadowCount, Version
from kernelshift_server.routes import AppSettings, Db, Models, Store, file_reply

router = api_router("Registry", prefix="/v1/models")

MODEL_FILE_TYPE = "application/octet-stream"


async def _changing_session(db: Db, models: Models) -> Session:
    after_commit(db, models.refresh)
    return db


ChangingDb = Annotated[Session, Depends(_changing_session, scope="function")]
"""This process serves the change before it replies; the others within a second."""


@router.get("", dependencies=[needs("read")])
def list_models(db: Db, paging: Paging, search: Search = "") -> Page[ModelRead]:
    """By name."""
    latest = select(func.max(Version.number)).where(Version.model == RegisteredModel.name)
    query = select(RegisteredModel).where(latest.scalar_subquery().is_not(None))
    query = searched(query, RegisteredModel.name, search).options(
        with_expression(RegisteredModel.latest_number, latest.scalar_subquery()),
        selectinload(RegisteredModel.aliases),
    )
    by = [RegisteredModel.name]
    return paginate(db, query, paging, by=by, read=ModelRead.of, descending=False)


@router.get("/{name}/versions", dependencies=[needs("read")])
def list_versions(name: ModelName, db: Db, paging: Paging) -> Page[VersionRead]:
    """Newest first."""
    service.require_model(db, name)
    query = select(Version).filter_by(model=name).options(selectinload(Version.aliases))
    return paginate(db, query, paging, by=[Version.number], read=VersionRead.of)


@router.post(
    "/{name}/versions",
    status_code=201,
    dependencies=[needs("write"), heavy, body_limit("max_model_bytes")],
    openapi_extra={"requestBody": {"required": True, "content": {MODEL_FILE_TYPE: FILE}}},
)
async def upload_version(
    name: ModelName,
    request: Request,
    db: ChangingDb,
    storage: Store,
    settings: AppSettings,
    caller: CurrentCaller,
    promote: bool = False,
    force: bool = False,
) -> VersionRead:
    """Register a model file, as `kernelshift.save` writes it. It is checked before it is kept."""

    def register(path: Path) -> VersionRead:
        path = path.rename(path.with_name("model.ksm"))
        model = service.accept_file(db, storage, settings, path)
        version = service.add_version(
            db, storage, name=name, model=model, path=path, by=caller.name
        )
        if promote:
            service.promote(db, version, by=caller.name, force=force)
        return VersionRead.of(version)

    async with received_file(request, storage) as file:
        return await run_in_threadpool(register, file.path)


@router.get("/{ref}", dependencies=[needs("read")])
def get_version(ref: RefInPath, db: Db, caller: CurrentCaller) -> VersionDetails:
    """With the scope `data`, the report also has the identifiers of the rows worth labelling."""
    version = service.resolve(db, ref)
    details = VersionDetails.of(version, with_identifiers=caller.may("data"))
    if request := training_of(db, version):
        details.set_aside = SetAside.model_validate(request)
    return details


@router.patch("/{ref}", dependencies=[needs("write")])
def update_version(ref: RefInPath, body: VersionUpdate, db: Db) -> VersionRead:
    """Change tags and description. All else about a version is fixed."""
    return VersionRead.of(service.update_version(db, ref, body))


@router.delete("/{ref}", status_code=204, dependencies=[needs("write")])
def delete_version(ref: RefInPath, db: ChangingDb, storage: Store) -> None:
    """Delete a version that no alias points at. Its number is never used again."""
    service.delete_version(db, storage, ref)


@router.get(
    "/{ref}/artifact",
    dependencies=[needs("data"), heavy],
    response_class=Response,
    responses={200: {"content": {MODEL_FILE_TYPE: FILE}}},
)
def download_version(ref: RefInPath, db: Db, storage: Store) -> Response:
    """The model file, for `kernelshift.load`. It holds training rows."""
    version = service.resolve(db, ref)
    with ExitStack() as stack:
        path = stack.enter_context(storage.fetch(version.file))
        if version.weights:
            own = weights.fetch_weights(storage, version.weights)
            path = stack.enter_context(weights.with_weights(storage, path, own))
        return file_reply(path, f"{version.model}-{version.number}.ksm", MODEL_FILE_TYPE)


@router.post("/{ref}/evaluate", dependencies=[needs("read"), heavy])
def evaluate_version(
    ref: RefInPath,
    body: EvaluationRequest,
    db: Db,
    storage: Store,
    models: Models,
    caller: CurrentCaller,
) -> AnyEvaluation:
    """Score a labelled dataset. Rows that the version was trained on are counted and left out."""
    if body.by:
        caller.require("data")
    try:
        return evaluate(db, storage, models, ref, body)
    except BadCell as error:
        raise (error if caller.may("data") else error.without_value()) from None


@router.get("/{ref}/evaluations", dependencies=[needs("read")])
def list_evaluations(
    ref: RefInPath, db: Db, paging: Paging, caller: CurrentCaller
) -> Page[KeptEvaluation]:
    """The version's evaluations, newest first."""
    version = service.resolve(db, ref)
    query = select(Evaluation).filter_by(model=version.model, number=version.number)
    read = partial(KeptEvaluation.of, with_groups=caller.may("data"))
    return paginate(db, query, paging, by=[Evaluation.id], read=read)


@router.post("/{ref}/derive", status_code=201, dependencies=[needs("write"), heavy])
def derive_version(
    ref: RefInPath,
    body: DeriveRequest,
    db: ChangingDb,
    storage: Store,
    models: Models,
    caller: CurrentCaller,
) -> VersionRead:
    """Make a new version with another threshold or new class shares, without training."""
    parent = service.resolve(db, ref)
    change = DecisionParams.checked(body.model_dump(exclude={"promote", "force"}))
    model = derive(models.get(parent.ref).model, change)
    with storage.scratch() as folder:
        save(model, path := folder / "model.ksm", with_weights=False)
        version = service.add_version(
            db, storage, name=parent.model, model=model, path=path, by=caller.name
        )
    version.datasets, version.derived_from = parent.datasets, parent.number
    version.training = training_of(db, parent)
    if body.promote:
        service.promote(db, version, by=caller.name, force=body.force)
    return VersionRead.of(version)


@router.put("/{name}/aliases/{alias}", dependencies=[needs("write")])
def put_alias(
    name: ModelName, alias: AliasName, body: AliasUpdate, db: ChangingDb, caller: CurrentCaller
) -> VersionRead:
    """Point an alias at a version. The alias `shadow` also scores production's traffic."""
    version = service.set_alias(
        db, name=name, alias=alias, number=body.version, by=caller.name, force=body.force
    )
    return VersionRead.of(version)


@router.delete("/{name}/aliases/{alias}", status_code=204, dependencies=[needs("write")])
def delete_alias(name: ModelName, alias: AliasName, db: ChangingDb, caller: CurrentCaller) -> None:
    service.delete_alias(db, name=name, alias=alias, by=caller.name)


@router.post("/{name}/aliases/{alias}/rollback", dependencies=[needs("write")])
def roll_back_alias(
    name: ModelName, alias: AliasName, db: ChangingDb, caller: CurrentCaller, force: bool = False
) -> VersionRead:
    """Move an alias back to where it was before. Each call goes one move further back."""
    version = service.roll_back_alias(db, name=name, alias=alias, by=caller.name, force=force)
    return VersionRead.of(version)


@router.get("/{name}/history", dependencies=[needs("read")])
def list_alias_moves(
    name: ModelName, db: Db, paging: Paging, alias: AliasName | None = None
) -> Page[AliasMoveRead]:
    """Who moved which alias when, newest first."""
    service.require_model(db, name)
    query = select(AliasMove).filter_by(model=name, **({"alias": alias} if alias else {}))
    return paginate(db, query, paging, by=[AliasMove.id], read=AliasMoveRead.model_validate)


@router.get("/{name}/shadow", dependencies=[needs("read")])
def list_shadow_counts(name: ModelName, db: Db, paging: Paging) -> Page[ShadowRead]:
    """How often each shadow version's answer differed from production's on live rows."""
    service.require_model(db, name)
    query = select(ShadowCount).filter_by(model=name)
    by = [ShadowCount.shadow, ShadowCount.production]
    return paginate(db, query, paging, by=by, read=ShadowRead.model_validate)
