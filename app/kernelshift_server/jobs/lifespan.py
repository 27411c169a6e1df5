"""What a server does for jobs in the background."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from fastapi import FastAPI

from kernelshift_server.background import repeating
from kernelshift_server.cleanup import INTERVAL_SECONDS, cleaning_up
from kernelshift_server.jobs import leases
from kernelshift_server.jobs.broker import Broker
from kernelshift_server.jobs.service import expire_jobs, job_submitted
from kernelshift_server.jobs.supervisor import supervising


@asynccontextmanager
async def background_work(app: FastAPI) -> AsyncIterator[None]:
    """Sets `app.state.broker`, which is None on the embedded default."""
    settings, database, storage = app.state.settings, app.state.database, app.state.storage

    def recover_lost_jobs() -> None:
        with database.transaction() as db:
            leases.recover(db)

    def expire_old_jobs() -> None:
        with database.transaction() as db:
            expire_jobs(db, settings)

    with ExitStack() as tasks:
        app.state.broker = None
        if settings.broker_url:
            app.state.broker = broker = Broker(settings, database)
            tasks.enter_context(repeating(broker.announce, seconds=1, bell=job_submitted))
        else:
            tasks.enter_context(supervising(settings, database, bell=job_submitted))
        tasks.enter_context(repeating(recover_lost_jobs, seconds=settings.job_lease_seconds / 6))
        tasks.enter_context(repeating(expire_old_jobs, seconds=INTERVAL_SECONDS))
        tasks.enter_context(cleaning_up(database, storage))
        yield
