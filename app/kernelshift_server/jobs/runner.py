"""The one job function: claim a job, have a training process run it, and watch over it.

The embedded supervisor and the Celery worker both call `Runner.run_waiting_jobs`.
"""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from kernelshift_server.db import Database
from kernelshift_server.errors import Unavailable
from kernelshift_server.jobs import leases
from kernelshift_server.jobs.leases import Lease
from kernelshift_server.jobs.process import ProcessDied, TrainingProcess
from kernelshift_server.jobs.tables import Job
from kernelshift_server.settings import GIB, MIB, Settings

logger = logging.getLogger(__name__)

BUDGET_CHECK_SECONDS = 0.05
RENEW_SECONDS = 0.4  # A renewal also publishes progress and notices a cancellation.
MAX_RETRY_DELAY_SECONDS = 60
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
            while not self.stopping.is_set() and (job := self._claim()):
                logger.info("Job %s: attempt %d starts", job.id, job.attempts)
                try:
                    process = self._live_process()
                    self._run_job(job, process)
                except BaseException:
                    self.close()
                    raise
                if process.memory() > min(IDLE_MEMORY_BYTES, self.settings.job_memory_bytes):
                    self.close()

    def _claim(self) -> Job | None:
        with self.database.transaction() as db:
            if not leases.count_runnable(db):  # Looking takes no write lock.
                return None
            return leases.claim(db, runner=self.name, seconds=self.settings.job_lease_seconds)

    def _live_process(self) -> TrainingProcess:
        if self._process is None or not self._process.is_alive():
            self.close()
            self._process = TrainingProcess(self.settings)
            # One that cannot even start is not started again in a tight loop.
            self._warm_at = time.monotonic() + WARM_UP_AFTER_KILL_SECONDS
        return self._process

    def _run_job(self, job: Job, process: TrainingProcess) -> None:
        lease = Lease(job.id, job.attempts)
        process.send({"lease": asdict(lease), "kind": job.kind, "spec": job.spec})
        try:
            last = self._watch(lease, process)
        except ProcessDied as death:
            last = {"event": "crashed" if process.has_begun else "lost", "reason": str(death)}
        logger.info("Job %s: %s", job.id, last["event"])  # The reason could quote a row.
        match last["event"]:
            case "failed":
                self._record(leases.fail, lease, last["reason"])
            case "crashed":
                self._record(leases.record_crash, lease, last["reason"])
            case "lost":
                self._record(leases.record_loss, lease)
            case "postponed":
                delay = min(2 ** (lease.attempt - 1), MAX_RETRY_DELAY_SECONDS)
                self._record(leases.requeue, lease, stage=f"waiting: {last['reason']}", delay=delay)
            case "interrupted":
                self._record(leases.requeue, lease)

    def _watch(self, lease: Lease, process: TrainingProcess) -> dict[str, Any]:
        """Wait for the attempt's last event, killing the process where that is the way to end."""
        renewed = time.monotonic()
        started = None  # A process that is still starting has not begun to spend the job's time.
        stage, progress = "starting", 0.0
        while not self.stopping.is_set():
            if message := process.receive(BUDGET_CHECK_SECONDS):
                if message["event"] != "progress":
                    return message
                started = started or time.monotonic()
                stage, progress = message["stage"], max(progress, message["fraction"])
            if started and (reason := self._over_budget(process, time.monotonic() - started)):
                self.close()
                return {"event": "failed", "reason": reason}
            if time.monotonic() - renewed >= RENEW_SECONDS:
                renewed = time.monotonic()
                if not self._renew(lease, stage, progress):
                    return self._abandon(process)
        self.close()
        return {"event": "interrupted"}

    def _over_budget(self, process: TrainingProcess, seconds: float) -> str | None:
        if process.memory() > self.settings.job_memory_bytes:
            return (
                f"The job passed its memory budget of {self.settings.job_memory_bytes // MIB:,} "
                "MiB. Use fewer rows or columns, or raise KERNELSHIFT_JOB_MEMORY_BYTES."
            )
        if seconds > self.settings.job_seconds:
            return (
                f"The job passed its time budget of {self.settings.job_seconds:g} seconds. "
                "Use fewer rows or a cheaper method, or raise KERNELSHIFT_JOB_SECONDS."
            )
        return None

    def _renew(self, lease: Lease, stage: str, progress: float) -> bool:
        seconds = self.settings.job_lease_seconds
        try:
            with self.database.transaction() as db:
                return leases.renew(db, lease, seconds=seconds, stage=stage, progress=progress)
        except Unavailable:
            return True  # Training goes on through an outage; the final write decides.

    def _abandon(self, process: TrainingProcess) -> dict[str, Any]:
        """The job was cancelled or taken over, unless our process has only just finished it."""
        deadline = time.monotonic() + RENEW_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            message = process.receive(left)
            if message and message["event"] != "progress":
                return message
        self.close()
        return {"event": "discarded"}

    def _record(self, change: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        """Outwait an outage. If we must stop first, the lease runs out instead."""
        while True:
            try:
                with self.database.transaction() as db:
                    return change(db, *args, **kwargs)
            except Unavailable:
                if self.stopping.wait(1):
                    return None
