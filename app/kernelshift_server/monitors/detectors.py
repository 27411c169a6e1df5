"""Calibrated monitors in memory, and the stored form of what they remember."""

import io
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache

import numpy as np

from kernelshift.model import Model
from kernelshift.shift import DriftMonitor
from kernelshift.shift.monitoring.dependence import Lags
from kernelshift.shift.monitoring.faults import Habits
from kernelshift.shift.monitoring.reference import MAX_REFERENCE_ROWS
from kernelshift.shift.monitoring.window import Memory
from kernelshift.tables import Table
from kernelshift_server.datasets.service import get_dataset, load_table
from kernelshift_server.monitors.tables import Monitor
from kernelshift_server.platform.db import Database
from kernelshift_server.platform.storage import Storage
from kernelshift_server.serving.cache import ModelCache

MAX_MONITORS = 200


@dataclass(frozen=True)
class _Wanted:
    """What a monitor watches never changes, so its id and a version identify a calibration."""

    id: str
    version: int | None
    monitor: Monitor = field(compare=False)


class Detectors:
    """Calibration is seeded, so every process arrives at the same detector by itself."""

    def __init__(self, database: Database, storage: Storage, models: ModelCache) -> None:
        self._database, self._storage, self._models = database, storage, models
        self._cached = lru_cache(MAX_MONITORS)(self._calibrate)

    def calibrated(self, monitor: Monitor, version: int | None) -> DriftMonitor:
        """The shared detector; only a `resumed` one may observe. A first call can take a second."""
        return self._cached(_Wanted(monitor.id, version, monitor))

    def _calibrate(self, wanted: _Wanted) -> DriftMonitor:
        monitor, reference = wanted.monitor, self._reference(wanted.monitor, wanted.version)
        ignore = [*monitor.ignore, *filter(None, (monitor.answer, monitor.probability))]
        if isinstance(reference, Table) and monitor.identifier:
            ignore += [c.name for c in reference.columns if c.name == monitor.identifier]
        return DriftMonitor(reference, monitor.window, monitor.expected_run_length, ignore=ignore)

    def _reference(self, monitor: Monitor, version: int | None) -> Model | Table:
        if monitor.dataset is None:
            return self._models.get(f"{monitor.model_name}:{version}").model
        with self._database.transaction() as db:
            dataset = get_dataset(db, monitor.dataset)
        return load_table(self._storage, dataset, MAX_REFERENCE_ROWS)


def packed_memory(detector: DriftMonitor) -> bytes:
    memory, file = detector.memory, io.BytesIO()
    lags = np.array([memory.lags.sums, memory.lags.counts])
    assert memory.unread is not None
    columns = {"unread": memory.unread, **vars(memory.habits)}
    np.savez(file, seen=memory.seen, recent=memory.recent, lags=lags, **columns)
    return file.getvalue()


def resumed(calibrated: DriftMonitor, packed: bytes | None) -> DriftMonitor:
    """A memory that does not fit, as after a release that watches other outputs, is let go."""
    if packed is None:
        return calibrated.resumed()
    with np.load(io.BytesIO(packed)) as arrays:
        memory = Memory(int(arrays["seen"]), arrays["recent"], Lags(*arrays["lags"]))
        if "unread" in arrays:
            habits = Habits(*(arrays[field.name] for field in fields(Habits)))
            memory = replace(memory, unread=arrays["unread"], habits=habits)
    fits = memory.recent.shape[1] == len(calibrated.reference.watched.outputs)
    return calibrated.resumed(memory if fits else None)
