"""The one job function: claim a job, have a training process run it, and watch over it.

The embedded supervisor and the Celery worker both call `Runner.run_waiting_jobs`.
"""

import logging
import threading
import time

from kernelshift_server.errors import Unavailable
from kernelshift_server.jobs import leases
from kernelshift_server.jobs.leases import End, Lease
from kernelshift_server.jobs.process import TrainingProcess
from kernelshift_server.platform.db import Database
from kernelshift_server.settings import GIB, MIB, Settings

logger = logging.getLogger(__name__)

BUDGET_CHECK_SECONDS = 0.05
RENEW_SECONDS = 0.4  # A renewal also publishes progress and notices a cancellation.
# Memory that a large job has freed often stays with its process, which is then replaced.
IDLE_MEMORY_BYTES = GIB
# Warming up takes seconds of CPU. Unless a job waits, it should neither slow the server's start
# nor take the core that a cancellation has just freed.
WARM_UP_AFTER_START_SECONDS = 0.5
WARM_UP_AFTER_KILL_SECONDS = 5


class Runner:
    """Runs one job at a time, on the calling thread, until `stopping` is set."""

    def __init__(
        self, settings: Settings, database: Database, *, name: str, stopping: threading.Event
    ) -> None:
        self.settings, self.database, self.name, self.stopping = settings, database, name, stopping
        self._process: TrainingProcess | None = None
        self._warm_at = time.monotonic() + WARM_UP_AFTER_START_SECONDS
        self._lock = threading.Lock()  # Celery's worker calls `keep_warm` from another thread.

    def keep_warm(self) -> None:
        """Call this now and then, so that the next job finds a process ready."""
        if time.monotonic() >= self._warm_at and self._lock.acquire(blocking=False):
            try:
                self._live_process()
            finally:
                self._lock.release()

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process = None
            self._warm_at = time.monotonic() + WARM_UP_AFTER_KILL_SECONDS

    def run_waiting_jobs(self) -> None:
        with self._lock:
            while not self.stopping.is_set() and (lease := self._claim()):
                logger.info("Job %s: attempt %d starts", *lease)
                try:
                    process = self._live_process()
                    process.begin(lease)
                    end = self._watch(lease, process)
                except BaseException:
                    self.close()
                    raise
                logger.info("Job %s: %s", lease.job_id, end.how)  # The reason could quote a row.
                self._record(lease, end)
                if process.memory() > min(IDLE_MEMORY_BYTES, self.settings.job_memory_bytes):
                    self.close()

    def _claim(self) -> Lease | None:
        with self.database.transaction() as db:
            return leases.claim(db, runner=self.name, seconds=self.settings.job_lease_seconds)

    def _live_process(self) -> TrainingProcess:
        if self._process is None or not self._process.is_alive():
            self.close()
            self._process = TrainingProcess(self.settings)
            # One that cannot even start is not started again in a tight loop.
            self._warm_at = time.monotonic() + WARM_UP_AFTER_KILL_SECONDS
        return self._process

    def _watch(self, lease: Lease, process: TrainingProcess) -> End:
        """Wait for the attempt's end, killing the process where that is the way to end it."""
        renewed = time.monotonic()
        while not self.stopping.is_set():
            if end := process.wait_for_end(BUDGET_CHECK_SECONDS):
                return end
            if reason := self._over_budget(process):
                return self._kill(End("failed", reason))
            if time.monotonic() - renewed >= RENEW_SECONDS:
                renewed = time.monotonic()
                if not self._renew(lease, process):
                    # It was cancelled or taken over, unless our process has only just finished it.
                    return process.wait_for_end(RENEW_SECONDS) or self._kill(End("discarded"))
        return self._kill(End("interrupted"))

    def _kill(self, end: End) -> End:
        self.close()
        return end

    def _over_budget(self, process: TrainingProcess) -> str | None:
        if process.began_at is None:
            return None
        if process.memory() > self.settings.job_memory_bytes:
            return (
                f"The job passed its memory budget of {self.settings.job_memory_bytes // MIB:,} "
                "MiB. Use fewer rows or columns, or raise KERNELSHIFT_JOB_MEMORY_BYTES."
            )
        if time.monotonic() - process.began_at > self.settings.job_seconds:
            return (
                f"The job passed its time budget of {self.settings.job_seconds:g} seconds. "
                "Use fewer rows or a cheaper method, or raise KERNELSHIFT_JOB_SECONDS."
            )
        return None

    def _renew(self, lease: Lease, process: TrainingProcess) -> bool:
        seconds = self.settings.job_lease_seconds
        try:
            with self.database.transaction() as db:
                return leases.renew(
                    db, lease, seconds=seconds, stage=process.stage, progress=process.progress
                )
        except Unavailable:
            return True  # Training goes on through an outage; the final write decides.

    def _record(self, lease: Lease, end: End) -> None:
        """Outwait an outage. If we must stop first, the lease runs out instead."""
        while True:
            try:
                with self.database.transaction() as db:
                    return leases.record_end(db, lease, end)
            except Unavailable:
                if self.stopping.wait(1):
                    return None
