"""Prometheus metrics. Counts add up over a server's processes; states come from the database."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from sqlalchemy.orm import Session

from kernelshift_server.errors import Unavailable
from kernelshift_server.platform.db import Database

StoredMetrics = Callable[[Session], Iterable[Metric]]

SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)


class Metrics:
    def __init__(self, database: Database, stored: Sequence[StoredMetrics]) -> None:
        self._registry = CollectorRegistry()
        self._registry.register(_StoredCollector(database, stored))
        own: CollectorRegistry | None = self._registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:  # `serve --workers` sets it.
            MultiProcessCollector(self._registry)
            own = None

        def counter(name: str, meaning: str, *labels: str) -> Callable[..., Counter]:
            return cache(Counter(f"kernelshift_{name}", meaning, labels, registry=own).labels)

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
            registry=own,
        )
        self._latency = cache(latency.labels)

    def count_request(self, route: str, status: int) -> None:
        self._requests(route, status).inc()

    def count_rows(self, model: str, version: int, unfamiliar: np.ndarray) -> None:
        """`unfamiliar` has a mark for each row."""
        self._rows(model, version).inc(len(unfamiliar))
        counter = self._unfamiliar(model, version)  # Asked for even if 0, so that it is listed.
        if marked := int(np.count_nonzero(unfamiliar)):
            counter.inc(marked)

    def time_prediction(self, model: str, seconds: float) -> None:
        self._latency(model).observe(seconds)

    def render(self) -> bytes:
        return generate_latest(self._registry)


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
