"""Prometheus metrics. Counts add up over a server's processes; states come from the database."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample
from sqlalchemy.orm import Session

from kernelshift_server.errors import Unavailable
from kernelshift_server.platform.db import Database

StoredMetrics = Callable[[Session], Iterable[Metric]]
Exists = Callable[[str], object]
"""Whether a ref names a version."""

SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)
IDLE_SECONDS = 3600
_VERSION_LABELS = ("version", "production", "shadow")


class Metrics:
    def __init__(self, database: Database, stored: Sequence[StoredMetrics], exists: Exists) -> None:
        registry = CollectorRegistry()
        registry.register(_StoredCollector(database, stored))
        self._exists, self._in_use = exists, _InUse(registry, exists)
        self._own: CollectorRegistry | None = registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:  # `serve --workers` sets it.
            MultiProcessCollector(registry)
            self._own = None

        def counter(name: str, meaning: str, *labels: str) -> _Series:
            return _Series(Counter(f"kernelshift_{name}", meaning, labels, registry=self._own))

        self._requests = counter("http_requests", "Requests answered.", "route", "status")
        self._rows = counter("predicted_rows", "Rows scored.", "model", "version")
        self._unfamiliar = counter(
            "unfamiliar_rows", "Scored rows unlike the training data.", "model", "version"
        )
        latency = Histogram(
            "kernelshift_prediction_seconds",
            "From a prediction request's arrival until its reply is ready.",
            ["model"],
            buckets=SECONDS,
            registry=self._own,
        )
        self._latency = _Series(latency)

    def count_request(self, route: str, status: int) -> None:
        self._requests[route, status].inc()

    def count_rows(self, model: str, version: int, unfamiliar: np.ndarray) -> None:
        """`unfamiliar` has a mark for each row."""
        self._rows[model, version].inc(len(unfamiliar))
        counter = self._unfamiliar[model, version]  # Asked for even if 0, so that it is listed.
        if marked := int(np.count_nonzero(unfamiliar)):
            counter.inc(marked)

    def time_prediction(self, model: str, seconds: float) -> None:
        self._latency[model,].observe(seconds)

    def render(self) -> bytes:
        return generate_latest(self._in_use)

    def forget_deleted(self) -> None:
        """Free their counts. The library cannot take any out of the files of several processes."""
        for series in (self._rows, self._unfamiliar, self._latency) if self._own else ():
            for labels in list(series):
                if not _all_exist(self._exists, *labels):
                    series.metric.remove(*labels)
                    del series[labels]


class _Series(dict[tuple[Any, ...], Any]):
    """A metric's series by their labels, which is quicker than asking it each time."""

    def __init__(self, metric: Counter | Histogram) -> None:
        self.metric = metric

    def __missing__(self, labels: tuple[Any, ...]) -> Any:
        return self.setdefault(labels, self.metric.labels(*labels))


class _InUse(Collector):
    """Leaves out the counts of versions that are deleted, or that scrapes have long seen idle."""

    def __init__(self, source: CollectorRegistry, exists: Exists) -> None:
        self._source, self._exists = source, exists
        self._changes: dict[tuple[str, ...], tuple[float, float]] = {}

    def collect(self) -> Iterable[Metric]:
        families, now = list(self._source.collect()), time.monotonic()
        counts = [family for family in families if family.type in ("counter", "histogram")]
        totals: defaultdict[tuple[str, ...], float] = defaultdict(float)
        for sample in (sample for family in counts for sample in family.samples):
            totals[_subject(sample)] += sample.value
        changes = {}
        for subject, total in totals.items():
            if subject and _all_exist(self._exists, *subject):
                last = self._changes.get(subject)
                changes[subject] = last if last and last[0] == total else (total, now)
        self._changes = changes
        shown = {(), *(each for each, (_, at) in changes.items() if now - at <= IDLE_SECONDS)}
        for family in counts:
            family.samples = [sample for sample in family.samples if _subject(sample) in shown]
        return families


def _subject(sample: Sample) -> tuple[str, ...]:
    """The model and the versions that a count is about, if any."""
    if "model" not in sample.labels:
        return ()
    return tuple(
        sample.labels[name] for name in ("model", *_VERSION_LABELS) if name in sample.labels
    )


def _all_exist(exists: Exists, model: str, *versions: object) -> bool:
    return all(map(exists, [f"{model}:{number}" for number in versions] or [f"{model}@latest"]))


class _StoredCollector(Collector):
    def __init__(self, database: Database, sources: Sequence[StoredMetrics]) -> None:
        self._database, self._sources = database, sources

    def collect(self) -> Iterable[Metric]:
        try:
            with self._database.transaction() as db:
                metrics, is_up = [metric for source in self._sources for metric in source(db)], 1
        except Unavailable:
            metrics, is_up = [], 0
        yield GaugeMetricFamily("kernelshift_database_up", "Whether the database answers.", is_up)
        yield from metrics
