"""One attempt at a job, inside the training process."""

import logging
import pkgutil

from sqlalchemy.exc import IntegrityError

from kernelshift.errors import InvalidInput
from kernelshift.tables.cells import BadCell
from kernelshift_server.errors import ServiceError, Unavailable
from kernelshift_server.jobs import leases
from kernelshift_server.jobs.kinds import KINDS, Work
from kernelshift_server.jobs.leases import End, Lease, LeaseLost
from kernelshift_server.platform.db import Database
from kernelshift_server.platform.storage import Storage
from kernelshift_server.settings import Settings

logger = logging.getLogger(__name__)


def run_attempt(lease: Lease, settings: Settings, database: Database, storage: Storage) -> End:
    """Commit what the job made together with its success. Any other end the runner records."""
    try:
        _run(lease, settings, database, storage)
    except LeaseLost:
        logger.warning(
            "Job %s was cancelled or taken over; its late result is dropped", lease.job_id
        )
        return End("discarded")
    except Unavailable as outage:
        return End("postponed", str(outage))
    except BadCell as refusal:  # A reader of jobs may have no right to see stored rows.
        return End("failed", str(refusal.without_value()))
    except (InvalidInput, ServiceError) as refusal:
        return End("failed", str(refusal))
    except MemoryError:
        return End("failed", "The job ran out of memory. Use fewer rows or columns.")
    except Exception as error:
        logger.exception("Job %s failed", lease.job_id)
        # Its text could quote stored rows, which a reader of jobs may have no right to see.
        name = type(error).__name__
        return End("failed", f"An internal error ({name}). The server's log has the details.")
    return End("succeeded")


def _run(lease: Lease, settings: Settings, database: Database, storage: Storage) -> None:
    with database.transaction() as db:
        job = leases.held_job(db, lease)
        run, spec = pkgutil.resolve_name(KINDS[job.kind]), job.spec
    try:
        with database.transaction() as outcome:
            result = run(Work(job.id, settings, storage, database, outcome), spec)
            leases.succeed(outcome, lease, result)
    except IntegrityError:
        # A late attempt can collide with what its successor stored, before it reaches `succeed`.
        with database.transaction() as db:
            leases.held_job(db, lease)
        raise
