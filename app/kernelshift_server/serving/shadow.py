"""A model's `shadow` alias scores what production answered, after the fact, and is compared."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np
from prometheus_client.core import CounterMetricFamily, Metric
from sqlalchemy import select
from sqlalchemy.orm import Session

from kernelshift.arrays import sample_indices
from kernelshift.errors import InvalidInput
from kernelshift.model import Answers, ValuePrediction
from kernelshift.tables import Encoded, align_labels
from kernelshift_server.errors import ServiceError, Unavailable
from kernelshift_server.platform.db import Database, insert
from kernelshift_server.registry.refs import PRODUCTION, SHADOW
from kernelshift_server.registry.tables import ShadowCount
from kernelshift_server.serving.cache import ModelCache, Served
from kernelshift_server.serving.scoring import ScoredBlock, joined, part_of

INTERVAL_SECONDS = 0.5
# What may wait for one interval, which bounds both the memory and the time that shadows take.
MAX_REQUESTS = 2_000
MAX_CELLS = 2_000_000
MAX_ENCODING_COST = 25_000_000_000  # Only a sentence model reaches this.
OUTCOMES = ("compared", "disagreed", "dropped", "failed")

Listener = Callable[[ScoredBlock, Served, Answers], None]
Pair = tuple[str, int, int]  # Model, production version, shadow version.


class Shadows:
    def __init__(self, models: ModelCache, database: Database, listener: Listener) -> None:
        """The `listener` hears what the shadow answers to the rows of each block."""
        self._listener = listener
        self._models, self._database = models, database
        self._lock = threading.Lock()
        self._waiting: list[tuple[Pair, ScoredBlock]] = []
        self._cells = 0
        self._counts: defaultdict[Pair, Counter[str]] = defaultdict(Counter)

    def offer(self, scored: ScoredBlock) -> None:
        """Keep a scored block for its model's shadow. This mostly runs on the event loop."""
        name = scored.served.name
        shadow = self._models.target(f"{name}@{SHADOW}")
        if shadow is None or scored.alias != PRODUCTION:
            return
        pair = (name, scored.served.number, shadow.number)
        with self._lock:
            dropped = scored.skipped
            if self._cells < MAX_CELLS and len(self._waiting) < MAX_REQUESTS:
                # A row that the shadow refuses then fails only its own request.
                self._waiting += [(pair, block) for block in scored.requests()]
                self._cells += scored.encoded.X.size
            else:
                dropped += len(scored.rows)
            self._counts[pair]["dropped"] += dropped

    def compare_waiting(self) -> None:
        with self._lock:
            waiting, self._waiting, self._cells = self._waiting, [], 0
        by_pair = defaultdict(list)
        for pair, scored in waiting:
            by_pair[pair].append(scored)
        self._add({pair: self._compare(pair, blocks) for pair, blocks in by_pair.items()})
        self._store()

    def _compare(self, pair: Pair, blocks: list[ScoredBlock]) -> Counter[str]:
        name, _, number = pair
        total = sum(len(block.rows) for block in blocks)
        try:
            shadow = self._models.get(f"{name}:{number}")
        except ServiceError:
            return Counter(dropped=total)
        # Arrays follow production's columns, so other columns have to be matched by name.
        same_columns = shadow.column_names == blocks[0].served.column_names
        room, dropped = max(MAX_ENCODING_COST // (shadow.model.encoder.cost + 1), 1), 0
        if total > room:
            blocks, total, dropped = _sampled(blocks, room), room, total - room
        encoded, answers = [], []
        for block in blocks:
            with suppress(InvalidInput):
                rows = block.rows if same_columns else block.table()
                encoded.append(shadow.model.encoder.encode(rows))
                answers.append(block)
        if not encoded or shadow.model.task != blocks[0].served.model.task:
            return Counter(failed=total, dropped=dropped)
        own = shadow.model.infer(Encoded.stacked(encoded))
        theirs, end = joined([block.prediction for block in answers]), 0
        for block in answers:
            self._listener(block, shadow, part_of(own, slice(end, end := end + len(block.rows))))
        if isinstance(theirs, ValuePrediction):
            differs = (own[0] < theirs.intervals[:, 0]) | (own[0] > theirs.intervals[:, 1])
        else:
            differs = own[0].astype(object) != align_labels(theirs.labels, shadow.model.classes)
        return Counter(
            compared=len(differs),
            disagreed=int(differs.sum()),
            failed=total - len(differs),
            dropped=dropped,
        )

    def _add(self, counts: dict[Pair, Counter[str]]) -> None:
        with self._lock:
            for pair, count in counts.items():
                self._counts[pair].update(count)

    def _store(self) -> None:
        with self._lock:
            counts, self._counts = self._counts, defaultdict(Counter)
        if not counts:
            return
        try:
            with self._database.transaction() as db:
                for pair in sorted(counts):  # One order, so that processes cannot deadlock.
                    _add_to_stored(db, pair, counts[pair])
        except Unavailable:
            self._add(counts)


def _sampled(blocks: list[ScoredBlock], count: int) -> list[ScoredBlock]:
    """The blocks with a random `count` of all their rows."""
    starts = np.cumsum([0, *(len(block.rows) for block in blocks)])
    kept = sample_indices(starts[-1], count, np.random.default_rng())
    parts = zip(blocks, np.split(kept, kept.searchsorted(starts[1:-1])), starts, strict=False)
    return [block.sample(rows - start) for block, rows, start in parts if len(rows)]


def _add_to_stored(db: Session, pair: Pair, count: Counter[str]) -> None:
    key = dict(zip(("model", "production", "shadow"), pair, strict=True))
    statement = insert(db, ShadowCount).values(**key, **{name: count[name] for name in OUTCOMES})
    sums = {name: getattr(ShadowCount, name) + count[name] for name in OUTCOMES}
    db.execute(statement.on_conflict_do_update(index_elements=list(key), set_=sums))


def collect(db: Session) -> Iterable[Metric]:
    labels = ["model", "production", "shadow", "outcome"]
    rows = CounterMetricFamily("kernelshift_shadow_rows", "Rows offered to shadows.", labels=labels)
    for count in db.scalars(select(ShadowCount)):
        for outcome in OUTCOMES:
            values = [count.model, str(count.production), str(count.shadow), outcome]
            rows.add_metric(values, getattr(count, outcome))
    return [rows]
