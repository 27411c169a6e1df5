"""The embedded default: threads of one server process run the jobs.

Of the HTTP processes that share a data folder, the one that holds a file lock does so. The system
frees the lock when its holder dies, so whoever takes it next need not wait for leases to run out.
"""

import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

from kernelshift_server.jobs import leases
from kernelshift_server.jobs.runner import Runner
from kernelshift_server.platform.background import repeating
from kernelshift_server.platform.db import Database
from kernelshift_server.platform.disk import locked
from kernelshift_server.settings import Settings

POLL_SECONDS = 0.2  # Polling finds the jobs that another process accepted.


@contextmanager
def supervising(settings: Settings, database: Database, bell: threading.Event) -> Iterator[None]:
    name = f"{socket.gethostname()}:{settings.data_dir.resolve()}"
    lock = settings.data_dir / "jobs.lock"
    lock.mkdir(mode=0o700, exist_ok=True)
    stopping = threading.Event()

    def take_charge() -> None:
        with suppress(BlockingIOError), locked(lock, wait=False), ExitStack() as runners:
            with database.transaction() as db:
                leases.recover(db, dead_runner=name)
            for _ in range(settings.job_processes):
                runner = Runner(settings, database, name=name, stopping=stopping)
                runners.enter_context(closing(runner))
                work = partial(_work, runner)
                runners.enter_context(repeating(work, seconds=POLL_SECONDS, bell=bell))
            stopping.wait()

    with repeating(take_charge, seconds=POLL_SECONDS):
        try:
            yield
        finally:
            stopping.set()


def _work(runner: Runner) -> None:
    runner.run_waiting_jobs()
    if not runner.settings.models_dir:  # A server of model files seldom trains.
        runner.keep_warm()
