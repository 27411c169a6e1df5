"""Answers wait here, off the request path, until a thread writes them to their monitors' logs."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from sqlalchemy import select

from kernelshift.evaluate.promise import Said
from kernelshift.model import Answers, Prediction, ValuePrediction
from kernelshift.tables import Table, concat
from kernelshift.tables.cells import as_text
from kernelshift.tables.columns import match_names
from kernelshift.tables.relabel import as_identifiers
from kernelshift_server.errors import NotFound, ServiceError
from kernelshift_server.monitors.collecting import as_sent
from kernelshift_server.monitors.live import Piece, Waiting
from kernelshift_server.monitors.log import INPUT, Log, entries
from kernelshift_server.monitors.promises import Promises
from kernelshift_server.monitors.tables import Monitor, SegmentKind
from kernelshift_server.platform.db import Database, lock
from kernelshift_server.serving.cache import ModelCache, Served
from kernelshift_server.serving.scoring import Rows, ScoredBlock

INTERVAL_SECONDS = 0.5
# While requests keep coming, writing takes at most this share of a core.
CPU_SHARE = 0.02
MAX_WAITING_ROWS = 1_000_000
REQUEST_VALUES = 100
"""A request weighs as much as so many values in the buffer, whatever its rows."""

logger = logging.getLogger(__name__)


class Stream(NamedTuple):
    """Answers that go into one file."""

    monitor_id: str
    kind: SegmentKind
    served: Served | None
    """None for the user's own model."""
    has_inputs: bool


class Recorder:
    def __init__(
        self, database: Database, models: ModelCache, log: Log, promises: Promises
    ) -> None:
        self._database, self._models, self._log, self._promises = database, models, log, promises
        self._logging: dict[str, list[tuple[str, str, str, bool]]] = {}
        self._waiting: defaultdict[Stream, Waiting] = defaultdict(Waiting)
        self._lock, self._writing, self._listing = (threading.Lock() for _ in range(3))
        self._rng = np.random.default_rng()
        self._is_busy, self._rested_at = False, 0.0

    def refresh(self) -> None:
        """Learn which monitors have a log."""
        query = select(Monitor).where(Monitor.identifier.is_not(None), Monitor.model.is_not(None))
        found = defaultdict(list)
        with self._listing, self._database.transaction() as db:
            for each in db.scalars(query):
                found[each.model_name].append((each.id, each.model, each.identifier, each.retrain))
            self._logging = dict(found)  # type: ignore[arg-type]

    def offer(
        self, scored: ScoredBlock, shadow: Served | None = None, answers: Answers | None = None
    ) -> None:
        """Keep a block's answers, or its `shadow`'s. This mostly runs on the event loop."""
        served, rows = scored.served, scored.rows
        for monitor_id, ref, identifier, retrains in self._logging.get(served.name, ()):
            if (target := self._models.target(ref)) is None or target.number != served.number:
                continue
            inputs = rows if retrains and not shadow else None
            width = 1 + REQUEST_VALUES // len(rows) + (served.width if inputs is not None else 0)
            # The collector soon stops tracking tuples of plain values, but never a list.
            identifiers = tuple(_identifiers(served, rows, identifier))
            piece = width, scored.times(), identifiers, inputs, *(answers or scored.prediction)
            kind: SegmentKind = "shadow" if shadow else "answers"
            stream = Stream(monitor_id, kind, shadow or served, has_inputs=inputs is not None)
            self._keep(stream, piece, 0 if shadow else scored.skipped)

    def offer_own(self, monitor: Monitor, rows: Table) -> None:
        """Keep the answers that came with these rows."""
        said, now = self._promises.own(monitor).said(rows), time.time_ns()
        identifiers = _identifiers(None, rows, str(monitor.identifier))
        width = 1 + REQUEST_VALUES // len(rows)
        piece = width, np.arange(now, now + len(rows)), identifiers, None, *said
        self._keep(Stream(monitor.id, "answers", None, has_inputs=False), piece, 0)

    def _keep(self, stream: Stream, piece: Piece, skipped: int) -> None:
        with self._lock:
            self._waiting[stream].offer(piece, skipped, MAX_WAITING_ROWS, self._rng)
            self._is_busy = True

    def work(self) -> None:
        """Write what waits, unless requests keep coming and it is time to rest."""
        self.refresh()
        was_busy, self._is_busy = self._is_busy, False
        if not was_busy or time.monotonic() >= self._rested_at:
            started = time.thread_time()
            self.write()
            self._rested_at = time.monotonic() + (time.thread_time() - started) / CPU_SHARE

    def write(self) -> None:
        """Write all that waits. What cannot be written, as in an outage, goes on waiting."""
        with self._writing:
            with self._lock:
                taken, self._waiting = self._waiting, defaultdict(Waiting)
            for stream, waiting in taken.items():
                try:
                    self._write(stream, waiting)
                except NotFound:
                    continue
                except ServiceError as error:
                    logger.warning("A monitor's log waits: %s", error)
                    with self._lock:
                        self._waiting[stream].join(waiting, MAX_WAITING_ROWS, self._rng)

    def _write(self, stream: Stream, waiting: Waiting) -> None:
        rows = self._rows(stream, waiting.pieces) if waiting.pieces else pa.table({})
        with self._database.transaction() as db:
            version = stream.served.number if stream.served else None
            new = []
            if len(rows):
                new.append(self._log.store(db, stream.monitor_id, stream.kind, version, rows))
            if (monitor := lock(db, Monitor, stream.monitor_id)) is None:
                raise NotFound("The monitor has been deleted.")
            db.add_all(new)
            if stream.kind == "answers":
                monitor.skipped += waiting.dropped
                monitor.unidentified += waiting.rows - len(rows)
            # Outcomes may be waiting for these very answers, or have joined earlier ones meanwhile.
            last_told = (monitor.performance or {}).get("awaits_until", 0)
            is_judged = monitor.judged_revision == monitor.log_revision
            if new and (new[0].first_at <= last_told or not is_judged):
                monitor.log_revision += 1

    def _rows(self, stream: Stream, pieces: Sequence[Piece]) -> pa.Table:
        _, times, identifiers, inputs, *fields = zip(*pieces, strict=True)
        whole: Any = [None if parts[0] is None else np.concatenate(parts) for parts in fields]
        if (served := stream.served) is None:
            said = Said(*whole)
        else:
            kind = Prediction if served.model.classes else ValuePrediction
            said = self._promises.of_served(served).said(kind(*whole))
        more = {"expected_loss": said.expected_loss}
        if said.intervals is not None:
            more |= {"low": said.intervals[:, 0], "high": said.intervals[:, 1]}
        if served and stream.has_inputs:
            encoder = served.model.encoder
            tables = [as_sent(rows, encoder) for rows in _chained(inputs)]
            sent: Any = concat(tables, encoder.columns).data
            more |= {INPUT + name: sent[name] for name in sent.column_names}
        cells = as_identifiers(_as_text(list(chain.from_iterable(identifiers))))
        rows = entries(cells, np.concatenate(times), said.answers, **more)
        return rows.filter(cells.is_valid()) if cells.null_count else rows


def _identifiers(served: Served | None, rows: Rows, name: str) -> list[Any]:
    """Each row's identifier as it was sent, or None."""
    if isinstance(rows, Table):
        found = match_names([name], [column.name for column in rows.columns])
        return rows.cells(name).to_pylist() if found else [None] * len(rows)
    if isinstance(rows[0], dict):
        try:
            return [row[name] for row in rows]
        except KeyError:
            spelled = match_names([name], dict.fromkeys(chain.from_iterable(rows))).get(name)
            return [row.get(spelled) for row in rows]
    if served is None or name not in served.column_names:
        return [None] * len(rows)
    position = served.column_names.index(name)
    return [row[position] for row in rows]


def _as_text(values: list[Any]) -> pa.Array:
    with suppress(pa.ArrowException, UnicodeError):
        return pa.array(values, pa.string())
    return pa.array([as_text(value).encode(errors="replace") for value in values], pa.string())


def _chained(requests: Sequence[Rows]) -> Iterator[Rows]:
    """Requests in a row that have the same form, as one. Reading each alone would be slow."""

    def form(rows: Rows) -> type:
        return Table if isinstance(rows, Table) else type(rows[0])

    for kind, alike in groupby(requests, form):
        run: list[Any] = list(alike)
        yield from run if kind is Table else [list(chain.from_iterable(run))]
