"""The registry as serving sees it: all refs in memory, and as many loaded models as fit."""

import itertools
import logging
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from kernelshift.model import Model, Prediction, ValuePrediction
from kernelshift.tables.sentences.runtime import NoSentenceModel
from kernelshift_server.errors import Unavailable
from kernelshift_server.platform.db import Database
from kernelshift_server.platform.storage import DamagedFile, Storage
from kernelshift_server.registry.refs import LATEST, PRODUCTION
from kernelshift_server.registry.service import resolve
from kernelshift_server.registry.tables import Alias, RegisteredModel, Version
from kernelshift_server.registry.weights import load_stored

REFRESH_SECONDS = 0.2  # A moved alias must reach every process within a second.

logger = logging.getLogger(__name__)


class Target(NamedTuple):
    """What a ref stands for."""

    name: str
    number: int
    file: str
    weights: str | None


class Served:
    """A loaded version. A request holds one from start to end, so versions never mix."""

    def __init__(self, name: str, number: int, model: Model) -> None:
        self.name, self.number, self.model = name, number, model
        self.nbytes, self.cost = model.nbytes, model.cost
        self.column_names = [column.name for column in model.encoder.columns]
        self.width = sum(column.width or 1 for column in model.encoder.columns)
        self.takes_numbers = all(column.kind == "number" for column in model.encoder.columns)
        self.answer_width = len(model.classes) or 2
        self.outputs = (Prediction if model.classes else ValuePrediction)._fields
        self.last_use = 0


class ModelCache:
    """`peek` takes no lock: writers replace whole dicts, and never change one that it reads."""

    def __init__(self, database: Database, storage: Storage, max_bytes: int) -> None:
        self._database, self._storage, self._max_bytes = database, storage, max_bytes
        self._targets: dict[str, Target] = {}
        self._revisions: dict[str, int] = {}
        self._loaded: dict[Target, Served] = {}
        self._clock = itertools.count(1)
        self._refreshing, self._changing = threading.Lock(), threading.Lock()
        self._loading: dict[Target, threading.Lock] = {}
        self._preloader = ThreadPoolExecutor(1, thread_name_prefix="preload")

    def target(self, ref: str) -> Target | None:
        return self._targets.get(ref)

    def numbers(self, name: str) -> list[int]:
        return sorted({target.number for target in self._targets.values() if target.name == name})

    def peek(self, ref: str) -> Served | None:
        """The version, if it is in memory. Never blocks."""
        target = self._targets.get(ref)
        served = self._loaded.get(target) if target else None
        if served:
            served.last_use = next(self._clock)
        return served

    def get(self, ref: str) -> Served:
        """The version, loaded first if need be."""
        if target := self._targets.get(ref):
            with suppress(DamagedFile):  # It may be a version deleted since the last refresh.
                return self._load(target)
        self.refresh()
        with self._database.transaction() as db:
            version = resolve(db, ref)
        return self._load(Target(version.model, version.number, version.file, version.weights))

    def refresh(self) -> None:
        """Take in the registry's changes. While the database is down, what we know stands."""
        with _holding(self._refreshing), self._database.transaction() as db:
            total = db.scalar(select(func.sum(RegisteredModel.revision))) or 0
            if total == sum(self._revisions.values()):
                return
            rows = db.execute(select(RegisteredModel.name, RegisteredModel.revision))
            revisions = {row.name: row.revision for row in rows}
            changed = {name for name in revisions if revisions[name] != self._revisions.get(name)}
            unchanged = revisions.keys() - changed
            before = self._targets
            kept = {ref: target for ref, target in before.items() if target.name in unchanged}
            self._targets = kept | _read_targets(db, changed if self._revisions else None)
            self._revisions = revisions
            in_use = [ref for ref, target in before.items() if target in self._loaded]
            self._trim()
        for ref in in_use:
            if (target := self._targets.get(ref)) and target not in self._loaded:
                self._preloader.submit(self._load, target)  # If it fails, so will a request's.

    def _load(self, target: Target) -> Served:
        served = self._loaded.get(target)
        if served is None:
            with self._loading.setdefault(target, threading.Lock()):
                served = self._loaded.get(target) or self._read(target)
            self._loading.pop(target, None)
        served.last_use = next(self._clock)
        return served

    def _read(self, target: Target) -> Served:
        model = load_stored(self._storage, target.file, target.weights)
        if meaning := model.encoder.meaning:
            with suppress(NoSentenceModel):  # Shift tests and monitors do without it.
                meaning.check()  # This starts the sentence model, so that no request has to.
        served = Served(target.name, target.number, model)
        served.last_use = next(self._clock)
        self._trim({target: served})
        logger.info("Loaded %s:%d, %d bytes", target.name, target.number, served.nbytes)
        return served

    def _trim(self, new: dict[Target, Served] | None = None) -> None:
        """Keep the most recently used versions that still exist and fit, and at least one."""
        with self._changing:
            candidates = (self._loaded | (new or {})).items()
            kept: dict[Target, Served] = {}
            room = self._max_bytes
            for target, served in sorted(candidates, key=lambda item: -item[1].last_use):
                exists = f"{target.name}:{target.number}" in self._targets
                if exists and (served.nbytes <= room or not kept):
                    kept[target] = served
                    room -= served.nbytes
            self._loaded = kept


def _read_targets(db: Session, names: set[str] | None) -> dict[str, Target]:
    """Every ref of these models, or of all. One statement, so it sees one moment."""
    query = select(Version.model, Version.number, Version.file, Version.weights, Alias.name)
    if names is not None:
        query = query.where(Version.model.in_(names))
    targets = {}
    rows = db.execute(query.outerjoin(Version.aliases).order_by(Version.number))
    for name, number, file, weights, alias in rows:
        refs = [f"{name}:{number}", f"{name}@{LATEST}"]
        if alias:
            refs.append(f"{name}@{alias}")
        if alias == PRODUCTION:
            refs.append(name)
        targets.update(dict.fromkeys(refs, Target(name, number, file, weights)))
    return targets


@contextmanager
def _holding(lock: threading.Lock) -> Iterator[None]:
    """Threads must not pile up behind one that a silent database holds."""
    if not lock.acquire(timeout=5):
        raise Unavailable("The database is not answering. Retry shortly.")
    try:
        yield
    finally:
        lock.release()
