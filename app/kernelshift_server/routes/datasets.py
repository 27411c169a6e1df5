"""Uploading, reading, labelling and deleting datasets."""

from functools import partial
from typing import Annotated

from fastapi import Query, Request
from sqlalchemy import select
from starlette.concurrency import run_in_threadpool

from kernelshift.errors import InvalidInput
from kernelshift.tables.relabel import label_by_column
from kernelshift_server.datasets import service
from kernelshift_server.datasets.positions import rows_at
from kernelshift_server.datasets.schemas import (
    DatasetDeleted,
    DatasetRead,
    LabelledRead,
    LabelsQuery,
    RowsQuery,
    RowsRead,
    UploadQuery,
)
from kernelshift_server.datasets.tables import Dataset
from kernelshift_server.datasets.uploads import (
    FILE_BODY,
    ReceivedFile,
    arriving_file,
    received_file,
)
from kernelshift_server.errors import Conflict
from kernelshift_server.http.paging import Page, Paging, Search, paginate, searched
from kernelshift_server.http.routing import CurrentCaller, api_router, body_limit, heavy, needs
from kernelshift_server.jobs.service import unfinished_jobs_using
from kernelshift_server.monitors.service import monitors_needing
from kernelshift_server.registry.service import versions_holding
from kernelshift_server.routes import AppSettings, Db, Store

router = api_router("Datasets", prefix="/v1/datasets")

_TAKES_A_FILE = [needs("write"), heavy, body_limit("max_upload_bytes")]


@router.post(
    "", status_code=201, dependencies=_TAKES_A_FILE, openapi_extra={"requestBody": FILE_BODY}
)
async def upload_dataset(
    request: Request,
    query: Annotated[UploadQuery, Query()],
    db: Db,
    storage: Store,
    settings: AppSettings,
) -> DatasetRead:
    """Store a CSV, TSV, Parquet, Arrow, xlsx, JSON Lines or svmlight file. Text may be gzipped."""
    options = query.options()
    async with arriving_file(request, storage) as file:
        dataset = await run_in_threadpool(
            service.import_file,
            db,
            storage,
            file,
            name=query.name,
            options=options,
            limits=service.limits(settings, settings.max_upload_bytes),
        )
    return DatasetRead.of(dataset)


@router.get("", dependencies=[needs("read")])
def list_datasets(
    db: Db, paging: Paging, search: Search = "", labelled: bool | None = None
) -> Page[DatasetRead]:
    """Newest first."""
    query = searched(select(Dataset), Dataset.name, search)
    if labelled is not None:
        query = query.where(Dataset.label.is_not(None) if labelled else Dataset.label.is_(None))
    return paginate(db, query, paging, by=[Dataset.id], read=DatasetRead.of)


@router.get("/{id}", dependencies=[needs("read")])
def get_dataset(id: str, db: Db) -> DatasetRead:
    return DatasetRead.of(service.get_dataset(db, id))


@router.get("/{id}/rows", dependencies=[needs("data"), heavy])
def get_rows(id: str, db: Db, storage: Store, query: Annotated[RowsQuery, Query()]) -> RowsRead:
    """The first rows, or those at the positions `row`, as they were understood."""
    dataset = service.get_dataset(db, id)
    if query.row:
        return RowsRead(rows=rows_at(storage, dataset, query.row, service.PREVIEW_TEXT_BYTES))
    return RowsRead(rows=service.first_rows(storage, dataset, query.limit))


@router.post(
    "/{id}/labels",
    status_code=201,
    dependencies=_TAKES_A_FILE,
    openapi_extra={"requestBody": FILE_BODY},
)
async def label_dataset(
    id: str,
    request: Request,
    query: Annotated[LabelsQuery, Query()],
    db: Db,
    storage: Store,
    settings: AppSettings,
    caller: CurrentCaller,
) -> LabelledRead:
    """Make a new dataset of the same rows, with labels.

    With a file, its labels are joined by an identifier column. Without one, `label` names a column
    of the dataset; as that column's values are then listed as classes, it needs the `data` scope.
    """
    limits = service.limits(settings, settings.max_upload_bytes)

    def label(file: ReceivedFile) -> LabelledRead:
        dataset = service.get_dataset(db, id)
        if file.size:
            join = service.read_late_labels(
                dataset, file, on=query.on, options=query.options(), limits=limits
            )
            labelled = service.relabel(db, storage, dataset, join.apply, query.name, limits)
            return LabelledRead.of(labelled, matched=join.matched, unmatched=join.unmatched)
        if not query.label:
            raise InvalidInput("Send a file of labels, or name one of the columns with `label`.")
        caller.require("data")
        by_column = partial(label_by_column, label=query.label, most_classes=limits.classes)
        return LabelledRead.of(service.relabel(db, storage, dataset, by_column, query.name, limits))

    async with received_file(request, storage) as file:
        file.name = file.name or query.name
        return await run_in_threadpool(label, file)


@router.delete("/{id}", dependencies=[needs("write")])
def delete_dataset(id: str, db: Db, storage: Store) -> DatasetDeleted:
    """Models keep working. To be rid of the rows altogether, delete the versions listed too."""
    dataset = service.get_dataset(db, id, locked=True)
    if jobs := unfinished_jobs_using(db, id):
        raise Conflict(
            f"Unfinished jobs need this dataset: {', '.join(jobs[:20])}. Wait, or cancel them."
        )
    if monitors := monitors_needing(db, id):
        raise Conflict(
            f"Monitors need this dataset: {', '.join(monitors[:20])}. Delete them first."
        )
    service.delete_dataset(db, storage, dataset)
    return DatasetDeleted(id=id, versions=versions_holding(db, id))
