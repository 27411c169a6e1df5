"""Inside a training process: run each job that the parent sends, and say how it went."""

import logging
import pkgutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from kernelshift import progress
from kernelshift.errors import InvalidInput
from kernelshift_server.db import Database
from kernelshift_server.errors import ServiceError, Unavailable
from kernelshift_server.jobs import leases
from kernelshift_server.jobs.kinds import KINDS, Work
from kernelshift_server.jobs.leases import Lease
from kernelshift_server.jobs.warm_up import warm_up_steps
from kernelshift_server.operations.logs import configure_logging
from kernelshift_server.settings import Settings
from kernelshift_server.storage import Storage

logger = logging.getLogger(__name__)

Message = dict[str, Any]
PROGRESS_SECONDS = 0.1


class LeaseLost(Exception):
    pass


def serve(orders: SimpleQueue[Message], send: Callable[[Message], None]) -> None:
    """The first order is the settings, and each later one a job."""
    settings = Settings(**orders.get())
    configure_logging(settings.log_level)
    database, storage = Database(settings), Storage(settings)
    steps = [database.check, storage.check, *warm_up_steps()]
    while True:
        while steps and orders.empty():
            try:
                steps.pop(0)()
            except Exception:
                logger.warning("A warm-up step failed", exc_info=True)
        order = orders.get()
        with progress.listening(_throttled(send)):
            last = run_attempt(order, settings, database, storage)
        send(last)


def run_attempt(
    order: Message, settings: Settings, database: Database, storage: Storage
) -> Message:
    """Commit what the job made together with its success. Any other end the parent records."""
    lease = Lease(**order["lease"])
    try:
        run = pkgutil.resolve_name(KINDS[order["kind"]])
        progress.report("starting", 0.0)
        with _fenced(database, lease) as outcome:
            result = run(Work(lease.job_id, settings, storage, database, outcome), order["spec"])
            if not leases.succeed(outcome, lease, result):
                raise LeaseLost
    except LeaseLost:
        logger.warning(
            "Job %s was cancelled or taken over; its late result is dropped", lease.job_id
        )
        return {"event": "discarded"}
    except Unavailable as outage:
        return {"event": "postponed", "reason": str(outage)}
    except (InvalidInput, ServiceError) as refusal:
        return {"event": "failed", "reason": str(refusal)}
    except MemoryError:
        return {
            "event": "failed",
            "reason": "The job ran out of memory. Use fewer rows or columns.",
        }
    except Exception as error:
        logger.exception("Job %s failed", lease.job_id)
        # Its text could quote stored rows, which a reader of jobs may have no right to see.
        reason = f"An internal error ({type(error).__name__}). The server's log has the details."
        return {"event": "failed", "reason": reason}
    return {"event": "succeeded"}


@contextmanager
def _fenced(database: Database, lease: Lease) -> Iterator[Session]:
    try:
        with database.transaction() as outcome:
            yield outcome
    except IntegrityError:
        # A late attempt can collide with what its successor stored, before it reaches the fence.
        with database.transaction() as db:
            if not leases.is_held(db, lease):
                raise LeaseLost from None
        raise


def _throttled(send: Callable[[Message], None]) -> progress.Listener:
    last_stage, last_time = "", 0.0

    def listener(stage: str, fraction: float) -> None:
        nonlocal last_stage, last_time
        if stage != last_stage or time.monotonic() - last_time >= PROGRESS_SECONDS:
            last_stage, last_time = stage, time.monotonic()
            send({"event": "progress", "stage": stage, "fraction": float(fraction)})

    return listener
