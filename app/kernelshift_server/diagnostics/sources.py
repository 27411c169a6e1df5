"""Turns a request's samples into matrices with the same outputs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sqlalchemy.orm import Session

from kernelshift.arrays import Matrix, sample_indices
from kernelshift.errors import InvalidInput
from kernelshift.model import Model
from kernelshift.shift.samples import encode_together, without_columns
from kernelshift.tables import Encoded, Encoder, Table, as_table, feature_columns
from kernelshift.tables.cells import BadCell
from kernelshift.tables.codings.category import Category
from kernelshift.tables.codings.number import Number
from kernelshift.tables.codings.text import Text
from kernelshift.tables.columns import match_names
from kernelshift.tables.stored import sample_stored
from kernelshift_server.datasets.service import get_dataset
from kernelshift_server.datasets.tables import Dataset
from kernelshift_server.diagnostics.schemas import MatrixRequest, MMDRequest, Sample
from kernelshift_server.errors import TooLarge
from kernelshift_server.platform.storage import Storage
from kernelshift_server.registry.service import resolve
from kernelshift_server.settings import Settings

ModelLoader = Callable[[str], Model]


@dataclass(frozen=True)
class Source:
    """A sample that is known to exist. A model's is named by its version's number."""

    sample: Sample
    name: str
    dataset: Dataset | None = None


@dataclass(frozen=True)
class Loaded:
    rows: Encoded | None = None
    """The rows as the model encodes them without a sentence model, if one is among the samples."""
    raw: Table | list[Any] | None = None
    positions: np.ndarray | None = None
    """The positions in the dataset of the rows that were read."""
    model: Model | None = None


def find_sources(
    db: Session, request: MMDRequest | MatrixRequest, settings: Settings
) -> list[Source]:
    """Check all that can be checked without reading stored rows: a refusal beats a failed job."""
    sources = [_find(db, sample, index, settings) for index, sample in enumerate(request.samples)]
    datasets = [source.dataset for source in sources if source.dataset]
    if len(datasets) == len(sources):
        *others, last = [dataset.columns for dataset in datasets]
        feature_columns(others, last, [dataset.label for dataset in datasets], request.ignore)
    return sources


def _find(db: Session, sample: Sample, index: int, settings: Settings) -> Source:
    if sample.dataset is not None:
        dataset = get_dataset(db, sample.dataset)
        return Source(sample, dataset.name, dataset)
    if sample.model is not None:
        ref = resolve(db, sample.model).ref
        name = f"{ref} {sample.domain}" if sample.domain else ref
        return Source(sample.model_copy(update={"model": ref}), name)
    rows = sample.rows or []
    if len(rows) < 2:
        raise InvalidInput(f"Each sample needs at least 2 rows, but one has {len(rows)}.")
    if len(rows) > settings.max_rows or row_width(rows) > settings.max_columns:
        raise TooLarge(
            f"A sample has {len(rows):,} rows of {row_width(rows):,} values. The limits are "
            f"{settings.max_rows:,} rows and {settings.max_columns:,} columns."
        )
    return Source(sample, f"sample {index + 1}")


def row_width(rows: list[Any]) -> int:
    return len(rows[0]) if isinstance(rows[0], list | dict) else 1


def load_sources(
    sources: Sequence[Source],
    storage: Storage,
    load_model: ModelLoader,
    *,
    at_most: int,
    ignore: Sequence[str],
    seed: int,
) -> tuple[Encoder, list[Matrix], list[Loaded]]:
    """The samples' matrices without the ignored columns, their encoder, and what was read."""
    rng = np.random.default_rng(seed)
    parts = [_read(source, storage, load_model, at_most, rng) for source in sources]
    models = [part.model for part in parts if part.model]
    if models:
        encoder = models[0].encoder.by_words
        if not all(_encode_alike(encoder, model.encoder.by_words) for model in models[1:]):
            raise InvalidInput(
                "These versions encode their columns differently, so their stored rows cannot be "
                "compared with each other. Compare their datasets instead."
            )
        parts = [part if part.model else _encoded(part, encoder) for part in parts]
        matrices = [part.rows.X for part in parts if part.rows]
        return *without_columns(encoder, matrices, ignore), parts
    # Sent rows are read first, so that an error in them may quote the value.
    if stored := next((part.raw for part in parts if isinstance(part.raw, Table)), None):
        parts = [replace(part, raw=_as_stored(part.raw, stored, ignore)) for part in parts]
    with _hiding_cells(stored is not None):
        encoder, encoded = encode_together([part.raw for part in parts], ignore, once=True)
    return encoder, [rows.X for rows in encoded], parts


def _read(
    source: Source,
    storage: Storage,
    load_model: ModelLoader,
    at_most: int,
    rng: np.random.Generator,
) -> Loaded:
    if source.sample.model is not None:
        model = load_model(source.sample.model)
        rows = model.reference.rows(source.sample.domain)
        return Loaded(replace(rows, X=model.encoder.without_meaning(rows.X)), model=model)
    if source.dataset is None:
        return Loaded(raw=source.sample.rows)
    positions = sample_indices(source.dataset.rows, at_most, rng)
    with storage.fetch(source.dataset.file) as path:
        table, positions = sample_stored(path, positions)
    return Loaded(raw=table, positions=positions)


def _as_stored(rows: Any, stored: Table, ignore: Sequence[str]) -> Table:
    """Arrays may hold all of the dataset's columns, or leave out the ignored ones."""
    if isinstance(rows, Table):
        return rows
    known = match_names(ignore, [column.name for column in stored.columns])
    kept = feature_columns([stored.columns], None, ignore=known)
    if kept[0].width:
        block = Encoder.fit(stored, for_model=False)
        return Table.of_matrix(block.transform(rows))
    whole = isinstance(rows[0], list) and len(rows[0]) == len(stored.columns)
    return as_table(rows, columns=stored.columns if whole else kept)


def _encoded(part: Loaded, encoder: Encoder) -> Loaded:
    with _hiding_cells(isinstance(part.raw, Table)):
        return replace(part, rows=encoder.encode(part.raw))


def _encode_alike(first: Encoder, second: Encoder) -> bool:
    def alike(a: Any, b: Any) -> bool:
        if isinstance(a, Number) and isinstance(b, Number):
            return (a.centre, a.scale, a.bounds) == (b.centre, b.scale, b.bounds)
        if isinstance(a, Text) and isinstance(b, Text):
            return a.terms == b.terms
        if isinstance(a, Category) and isinstance(b, Category):
            return a.levels == b.levels
        return type(a) is type(b) and a == b

    return first.spans == second.spans and all(map(alike, first.codings, second.codings))


@contextmanager
def _hiding_cells(stored: bool) -> Iterator[None]:
    """An error must not quote a stored value to a key that may not see rows."""
    try:
        yield
    except BadCell as error:
        if not stored:
            raise
        raise InvalidInput(
            f"The dataset's column {error.column!r} holds values that do not fit that column in "
            "the other sample. Upload it again with `kinds`, or leave it out with `ignore`."
        ) from None
