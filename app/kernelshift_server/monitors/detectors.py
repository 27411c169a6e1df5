"""Calibrated monitors in memory, and the stored form of what they remember."""

import copy
import io
from functools import lru_cache

import numpy as np

from kernelshift.shift import DriftMonitor
from kernelshift.shift.dependence import Lags
from kernelshift.shift.monitor import Memory
from kernelshift.shift.reference import MAX_REFERENCE_ROWS
from kernelshift_server.datasets.service import get_dataset, load_table
from kernelshift_server.db import Database
from kernelshift_server.monitors.tables import Monitor
from kernelshift_server.registry.refs import parse_ref
from kernelshift_server.serving.cache import ModelCache
from kernelshift_server.storage import Storage

MAX_MONITORS = 200


class Detectors:
    """Calibration is seeded, so every process arrives at the same detector by itself."""

    def __init__(self, database: Database, storage: Storage, models: ModelCache) -> None:
        self._database, self._storage, self._models = database, storage, models
        self._calibrated = lru_cache(MAX_MONITORS)(self._calibrate)

    def fresh(self, monitor: Monitor, version: int | None) -> DriftMonitor:
        """One that has seen no rows. The first call for a reference takes about a second."""
        ref = monitor.model and f"{parse_ref(monitor.model).model}:{version}"
        settings = monitor.window, monitor.expected_run_length, tuple(monitor.ignore)
        return copy.copy(self._calibrated(ref, monitor.dataset, *settings))

    def _calibrate(
        self,
        ref: str | None,
        dataset_id: str | None,
        window: int | None,
        run_length: int,
        ignore: tuple[str, ...],
    ) -> DriftMonitor:
        if ref:
            return DriftMonitor(self._models.get(ref).model, window, run_length, ignore=ignore)
        with self._database.transaction() as db:
            dataset = get_dataset(db, dataset_id or "")
        table = load_table(self._storage, dataset, MAX_REFERENCE_ROWS)
        return DriftMonitor(table, window, run_length, ignore=ignore)


def pack_memory(detector: DriftMonitor) -> bytes:
    memory, file = detector.memory, io.BytesIO()
    lags = np.array([memory.lags.sums, memory.lags.counts])
    np.savez(file, seen=memory.seen, recent=memory.recent, lags=lags)
    return file.getvalue()


def resume(detector: DriftMonitor, packed: bytes | None) -> None:
    """A memory that does not fit, as after a release that watches other outputs, is let go."""
    if packed is None:
        return
    with np.load(io.BytesIO(packed)) as arrays:
        memory = Memory(int(arrays["seen"]), arrays["recent"], Lags(*arrays["lags"]))
    empty = detector.memory
    if (memory.recent.shape[1], memory.lags.sums.shape) == (
        empty.recent.shape[1],
        empty.lags.sums.shape,
    ):
        detector.resume(memory)
