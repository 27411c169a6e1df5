"""Store datasets and load them again."""

import re
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from sqlalchemy.orm import Session

from kernelshift.arrays import sample_indices
from kernelshift.errors import InvalidInput
from kernelshift.tables import Column, Limits, ReadOptions, Table, read_blocks, read_table
from kernelshift.tables.reading import TEXT_FORMATS, find_format
from kernelshift.tables.relabel import LabelJoin, join_column
from kernelshift.tables.stored import (
    read_stored,
    sample_stored,
    stored_blocks,
    text_bytes,
    write_stored,
)
from kernelshift_server.datasets.positions import POSITION, PositionJoin
from kernelshift_server.datasets.tables import COLUMNS, Dataset
from kernelshift_server.datasets.uploads import ReceivedFile
from kernelshift_server.errors import NotFound
from kernelshift_server.platform.db import lock
from kernelshift_server.platform.disk import HashedFile
from kernelshift_server.platform.storage import Storage, checksum
from kernelshift_server.settings import MIB, Settings

PREVIEW_TEXT_BYTES = 8 * MIB


def limits(settings: Settings, max_bytes: int | None = None) -> Limits:
    """The limits on a file in a request's body. An upload passes its larger `max_bytes`."""
    return Limits(
        rows=settings.max_rows,
        columns=settings.max_columns,
        sparse_columns=settings.max_sparse_columns,
        classes=settings.max_classes,
        bytes=max_bytes or settings.max_body_bytes,
    )


def get_dataset(db: Session, dataset_id: str, *, locked: bool = False) -> Dataset:
    dataset = None
    if re.fullmatch("[0-9a-f]+", dataset_id):
        dataset = lock(db, Dataset, dataset_id) if locked else db.get(Dataset, dataset_id)
    if dataset is None:
        raise NotFound(f"No dataset has the id {dataset_id[:80]!r}. GET /v1/datasets lists them.")
    return dataset


def create_dataset(db: Session, storage: Storage, *, name: str, blocks: Iterable[Table]) -> Dataset:
    with storage.scratch() as folder:
        path = folder / "table.parquet"
        with HashedFile(path, durable=storage.is_local) as file:
            summary = write_stored(file, blocks)
        key = storage.add(db, "datasets", path, sha256=file.sha256.hexdigest())
    dataset = Dataset(
        name=name,
        rows=summary.rows,
        column_list=COLUMNS.dump_python(summary.columns, mode="json", exclude_defaults=True),
        label=summary.label,
        classes=list(summary.classes),
        is_numeric=summary.is_numeric,
        notes=list(summary.notes),
        sha256=checksum(key),
        file=key,
    )
    db.add(dataset)
    db.flush()
    return dataset


def import_file(
    db: Session,
    storage: Storage,
    file: ReceivedFile,
    *,
    name: str | None,
    options: ReadOptions,
    limits: Limits,
) -> Dataset:
    """Text is parsed while it still arrives; the other formats are read from their end."""
    file_format = options.format or find_format([file.name, name], file.content_type)
    streams = file_format in TEXT_FORMATS
    if not streams:
        file.wait()
    options = replace(options, format=file_format)
    blocks = read_blocks(file.open if streams else file.path, options, limits=limits)
    dataset = create_dataset(db, storage, name=name or file.name or "dataset", blocks=blocks)
    dataset.sha256 = file.sha256()
    return dataset


def read_late_labels(
    dataset: Dataset, file: ReceivedFile, *, on: str | None, options: ReadOptions, limits: Limits
) -> LabelJoin:
    is_by_position = on == POSITION and not dataset.columns[0].width
    on = POSITION if is_by_position else join_column(dataset.columns, on)
    if not (label := options.label or dataset.label):
        raise InvalidInput("Name the file's label column with `label`.")
    labels = read_table(
        file.path,
        replace(options, label=label),
        name=file.name,
        content_type=file.content_type,
        columns=[Column(on, "category")],
        limits=limits,
    )
    return PositionJoin(labels, on) if is_by_position else LabelJoin(labels, on)


def relabel(
    db: Session,
    storage: Storage,
    dataset: Dataset,
    add_labels: Callable[[Iterable[Table]], Iterable[Table]],
    name: str | None,
    limits: Limits,
) -> Dataset:
    """A new dataset of the same rows."""
    with closing(load_blocks(storage, dataset)) as blocks:
        labelled = limits.checked(add_labels(blocks))
        return create_dataset(db, storage, name=name or dataset.name, blocks=labelled)


def first_rows(storage: Storage, dataset: Dataset, count: int) -> list[dict[str, Any]]:
    """Fewer if they hold much text."""
    rows: list[dict[str, Any]] = []
    text = 0
    with closing(load_blocks(storage, dataset)) as blocks:
        for block in blocks:
            head = block.take(slice(count - len(rows)))
            rows, text = rows + head.records(count), text + text_bytes(head)
            if len(rows) == count or text > PREVIEW_TEXT_BYTES:
                break
    return rows


def load_table(
    storage: Storage, dataset: Dataset, at_most: int | None = None, seed: int = 0
) -> Table:
    """All rows, or a random sample of `at_most` in their order."""
    with storage.fetch(dataset.file) as path:
        if at_most is None:
            return read_stored(path)
        rows = sample_indices(dataset.rows, at_most, np.random.default_rng(seed))
        return sample_stored(path, rows)[0]


def load_blocks(storage: Storage, dataset: Dataset) -> Generator[Table, None, None]:
    with storage.fetch(dataset.file) as path:
        yield from stored_blocks(path)


def delete_dataset(db: Session, storage: Storage, dataset: Dataset) -> None:
    storage.remove(db, dataset.file)
    db.delete(dataset)
