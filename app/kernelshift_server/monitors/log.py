"""A monitor's log of answers and outcomes: Parquet files in the store, each with a `Segment` row.

| Column | Holds |
|---|---|
| `identifier`, `key` | The identifier as text, and its 64-bit fingerprint |
| `at` | The time in nanoseconds, which no two answers share. A shadow's is that of production. |
| `label`, or `value` | The answer or the outcome |
| `expected_loss`; `low`, `high` | Of an answer, what the model expected; of a value, its interval |
| `input.NAME` | With `retrain`, the row that was sent |
"""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from sqlalchemy import select
from sqlalchemy.orm import Session

from kernelshift.evaluate.recognition import text_fingerprints
from kernelshift.tables.cells import as_text
from kernelshift.tables.convert import Cells
from kernelshift_server.errors import Conflict
from kernelshift_server.monitors.tables import Monitor, Segment, SegmentKind
from kernelshift_server.platform.db import Database, lock
from kernelshift_server.platform.storage import DamagedFile, Storage
from kernelshift_server.settings import DAY, MIB

INPUT = "input."
SECOND = 10**9
MERGED_AT_ONCE = 16
"""So many of today's files of about one size are merged. Those of earlier days all are."""
MAX_MERGED_ROWS, MAX_MERGED_BYTES = 1_000_000, 64 * MIB
CACHED_KEYS = 16_000_000

Result = TypeVar("Result")


def entries(identifiers: Cells, at: np.ndarray, labels: np.ndarray, **more: Any) -> pa.Table:
    """Rows of the log. `labels` are floats for a regression, and otherwise text."""
    is_numeric = labels.dtype.kind == "f"
    own = {"value": labels} if is_numeric else {"label": pa.array(labels, pa.string())}
    keys = text_fingerprints(pa.chunked_array([identifiers]))
    return pa.table({"identifier": identifiers, "key": keys, "at": at, **own, **more})


def as_texts(labels: np.ndarray) -> np.ndarray:
    """Classes as the log spells them."""
    values = labels.tolist()
    texts = {label: as_text(label) for label in set(values)}
    return np.array([texts[label] for label in values], object)


class Log:
    def __init__(self, database: Database, storage: Storage) -> None:
        self._database, self._storage = database, storage
        self._keys: OrderedDict[str, np.ndarray] = OrderedDict()
        self._caching = threading.Lock()

    def store(
        self, db: Session, monitor_id: str, kind: SegmentKind, version: int | None, rows: pa.Table
    ) -> Segment:
        """Put the rows in the store. The caller locks the monitor, and adds the segment to `db`."""
        with self._storage.scratch() as folder:
            path = folder / "log.parquet"
            coded = [
                name for name in rows.column_names if name == "label" or name.startswith(INPUT)
            ]
            pq.write_table(
                rows, path, compression="lz4", use_dictionary=coded, write_statistics=False
            )
            size, file = path.stat().st_size, self._storage.add(db, "logs", path)
        times = pc.min_max(rows["at"]).as_py()
        return Segment(
            monitor_id=monitor_id,
            kind=kind,
            version=version,
            metric="mae" if "value" in rows.column_names else "accuracy",
            has_inputs=rows.column_names[-1].startswith(INPUT),
            file=file,
            rows=len(rows),
            size=size,
            expected_loss=0 if kind == "outcomes" else pc.sum(rows["expected_loss"]).as_py(),
            first_at=times["min"],
            last_at=times["max"],
        )

    def segments(self, monitor_id: str) -> list[Segment]:
        query = select(Segment).filter_by(monitor_id=monitor_id).order_by(Segment.first_at)
        with self._database.transaction() as db:
            return list(db.scalars(query))

    def using(self, monitor_id: str, use: Callable[[list[Segment]], Result]) -> Result:
        """What `use` makes of the segments. If they are merged meanwhile, it starts again."""
        segments = self.segments(monitor_id)
        while True:
            try:
                return use(segments)
            except (DamagedFile, FileNotFoundError):
                files, segments = {each.file for each in segments}, self.segments(monitor_id)
                if files <= {each.file for each in segments}:
                    raise

    def read(self, segment: Segment, wanted: Callable[[str], bool] = bool) -> pa.Table:
        """The segment's columns whose names are `wanted`."""
        with self._storage.fetch(segment.file) as path, pq.ParquetFile(path) as file:
            return file.read(list(filter(wanted, file.schema_arrow.names)))

    def has_answers(self, monitor_id: str, keys: np.ndarray) -> np.ndarray:
        """Marks the keys that some logged answer has."""
        distinct, number = np.unique(keys, return_inverse=True)

        def search(segments: list[Segment]) -> np.ndarray:
            found = np.zeros(len(distinct), bool)
            for segment in reversed(segments):
                if segment.kind == "answers" and not found.all():
                    found |= is_among(distinct, self._sorted_keys(segment))
            return found[number]

        return self.using(monitor_id, search)

    def _sorted_keys(self, segment: Segment) -> np.ndarray:
        if (keys := self._keys.get(segment.file)) is None:
            keys = np.sort(self.read(segment, "key".__eq__)["key"].to_numpy())
            with self._caching:
                self._keys[segment.file] = keys
                while len(self._keys) > 10_000 or sum(map(len, self._keys.values())) > CACHED_KEYS:
                    self._keys.popitem(last=False)
        return keys

    def remove(self, db: Session, segments: Sequence[Segment]) -> None:
        for segment in segments:
            self._storage.remove(db, segment.file)
            db.delete(segment)

    def tidy(self, monitor: Monitor, oldest: int, most_rows: int, now: int) -> None:
        """Drop what is too old or too much, merge small files, and shed needless inputs."""
        segments = self.segments(monitor.id)
        answers = [each for each in segments if each.kind != "outcomes"]
        later = np.cumsum([each.rows for each in answers][::-1])[::-1]
        gone = {
            each for each, rows in zip(answers, later, strict=True) if rows - each.rows >= most_rows
        }
        gone |= {each for each in segments if each.last_at < oldest}
        if gone:
            self._replace(monitor, list(gone), None)
        for run in _runs([each for each in segments if each not in gone], now):
            if len(run) > 1 or (run[0].has_inputs and not monitor.retrain):
                with suppress(DamagedFile, FileNotFoundError):  # Another process has merged them.
                    parts = [
                        self.read(each, lambda name: monitor.retrain or not name.startswith(INPUT))
                        for each in run
                    ]
                    merged = pa.concat_tables(parts, promote_options="default")
                    self._replace(monitor, run, merged.combine_chunks())

    def _replace(self, monitor: Monitor, old: list[Segment], rows: pa.Table | None) -> None:
        with suppress(Conflict), self._database.transaction() as db:
            kind, version = old[0].kind, old[0].version
            new = [] if rows is None else [self.store(db, monitor.id, kind, version, rows)]
            locked = lock(db, Monitor, monitor.id)
            present = db.scalars(
                select(Segment).where(Segment.id.in_([each.id for each in old]))
            ).all()
            if locked is None or len(present) < len(old):
                raise Conflict("Another process has changed the log.")
            self.remove(db, present)
            db.add_all(new)
            locked.log_revision += rows is None


def is_among(keys: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    if not len(ordered):
        return np.zeros(len(keys), bool)
    return np.asarray(ordered.take(ordered.searchsorted(keys), mode="clip") == keys)


def _runs(segments: list[Segment], now: int) -> Iterator[list[Segment]]:
    """Groups of segments that should each be one file. No file spans two days."""
    alike, today = defaultdict(list), now // (DAY * SECOND)
    for each in segments:
        day = each.first_at // (DAY * SECOND)
        tier = int(np.log(each.rows) / np.log(MERGED_AT_ONCE)) if day == today else None
        alike[each.kind, each.version, each.has_inputs, day, tier].append(each)
    for (*_, tier), group in alike.items():
        is_due, run = tier is None or len(group) >= MERGED_AT_ONCE, list[Segment]()
        for each in group:
            rows, size = (sum(getattr(s, name) for s in (*run, each)) for name in ("rows", "size"))
            if run and not (is_due and rows <= MAX_MERGED_ROWS and size <= MAX_MERGED_BYTES):
                yield run
                run = []
            run.append(each)
        yield run
