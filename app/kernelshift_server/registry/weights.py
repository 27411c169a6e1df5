"""Sentence models in the store. A version's file lacks its weights, which are kept once for all."""

import shutil
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakValueDictionary

from sqlalchemy import select
from sqlalchemy.orm import Session

from kernelshift.errors import InvalidInput
from kernelshift.model import Model, load
from kernelshift.tables.codings.meaning import Meaning
from kernelshift.tables.sentences import finding
from kernelshift.tables.sentences.finding import SentenceModel
from kernelshift.tables.sentences.weights import Weights, read_weights
from kernelshift_server.platform.db import insert
from kernelshift_server.platform.storage import Storage
from kernelshift_server.registry.tables import StoredWeights

_fetched: WeakValueDictionary[str, Weights] = WeakValueDictionary()
_fetching = threading.Lock()


def load_stored(storage: Storage, file: str, weights: str | None) -> Model:
    """A version's model, from the keys of its file and of its weights."""
    with storage.fetch(file) as path:
        return load(path, weights=fetch_weights(storage, weights) if weights else None)


def fetch_weights(storage: Storage, key: str) -> Weights:
    with _fetching:
        if (weights := _fetched.get(key)) is None:
            with storage.fetch(key) as path, zipfile.ZipFile(path) as archive:
                weights = read_weights(archive)
            assert weights is not None
            _fetched[key] = weights
        return weights


def keep_weights(db: Session, storage: Storage, name: str, weights: Weights) -> str:
    """The key of these weights, which are added to the store unless it has them."""
    stored = select(StoredWeights.file).filter_by(sha256=weights.sha256)
    if key := db.scalar(stored):
        return key
    with storage.scratch() as folder:
        with zipfile.ZipFile(folder / "weights.zip", "w") as archive:
            weights.write(archive)
        key = storage.add(db, "weights", folder / "weights.zip")
    row = insert(db, StoredWeights).values(sha256=weights.sha256, name=name, file=key)
    db.execute(row.on_conflict_do_nothing())
    if (first := db.scalars(stored).one()) != key:  # Another process has just added them too.
        storage.remove(db, key)
    return first


@contextmanager
def with_weights(storage: Storage, path: Path, weights: Weights) -> Iterator[Path]:
    """A copy of a version's file as `kernelshift.save` writes it, to read during the block."""
    with storage.scratch() as folder:
        whole = shutil.copyfile(path, folder / path.name)
        with zipfile.ZipFile(whole, "a") as archive:
            weights.write(archive)
        yield whole


def stored_key(db: Session, setting: str | None) -> str | None:
    """The key of the hub's model that the setting names, if the store has it."""
    name = finding.hub_name(setting)
    wanted = {"sha256": finding.DEFAULT_SHA256} if name == finding.DEFAULT else {"name": name}
    return db.scalar(select(StoredWeights.file).filter_by(**wanted).limit(1))


def operators_model(storage: Storage, setting: str | None, key: str | None) -> SentenceModel:
    """The sentence model that the setting names, given its `stored_key`."""
    if key and (name := finding.hub_name(setting)):
        return SentenceModel(name, fetch_weights(storage, key))
    return finding.find(setting)


def accept_weights(db: Session, storage: Storage, setting: str | None, model: Model) -> None:
    """Keep an uploaded model's weights if they are the operator's. No others are ever run."""
    meaning = model.encoder.meaning
    assert meaning is not None
    name, sha256 = finding.DEFAULT, finding.DEFAULT_SHA256
    if finding.hub_name(setting) != name:
        name, operators = operators_model(storage, setting, stored_key(db, setting))
        sha256 = operators.sha256
    if meaning.weights.sha256 != sha256:
        raise InvalidInput(
            f"The file's sentence model has the hash {meaning.weights.sha256}, and this service "
            f"runs only {name}, whose hash is {sha256}. Train with that one or with `text=words`, "
            f"or ask the operator to name yours in {finding.SETTING}."
        )
    for coding in model.encoder.codings:
        if isinstance(coding, Meaning):
            coding.check()
    keep_weights(db, storage, name, meaning.weights)
