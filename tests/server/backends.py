"""Where the service under test keeps its state.

By default that is the embedded set-up. With TEST_SETUP=scale-out, each service gets a new database
on a real PostgreSQL, a folder on SeaweedFS and a queue on Redis; `scripts/components.py install`
provides the programs.
"""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import PurePosixPath

import pytest
from sqlalchemy import inspect

from kernelshift_server.platform.background import repeating
from kernelshift_server.platform.db import Database
from kernelshift_server.settings import Settings
from scripts.components import BIN, running
from tests.server.process import environment

SCALE_OUT = os.environ.get("TEST_SETUP") == "scale-out"

embedded_only = pytest.mark.skipif(SCALE_OUT, reason="is about the embedded set-up")
scale_out_only = pytest.mark.skipif(not SCALE_OUT, reason="needs TEST_SETUP=scale-out")
needs_components = pytest.mark.skipif(
    not BIN.exists(), reason="needs `scripts/components.py install`"
)


def stored_files(storage):
    """Keys of all files and notes in the store. SeaweedFS also lists folders that were emptied."""
    paths = storage.fs.find(storage.root)
    return {path.removeprefix(f"{storage.root}/") for path in paths if PurePosixPath(path).suffix}


class Worker:
    """`kernelshift worker` as a real process. `start` also restarts."""

    def __init__(self, log, **settings):
        self.log, self.env = log, environment(**settings)
        self.process = None

    def start(self):
        command = [sys.executable, "-m", "kernelshift_server", "worker"]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                command, env=self.env, stdout=log, stderr=log, process_group=0
            )
        return self

    def kill(self):
        """`kill -9` of the main process alone."""
        self.process.kill()
        self.process.wait()

    def close(self):
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


@pytest.fixture(scope="session")
def components():
    """The running `Components`, or None on the embedded set-up."""
    if not SCALE_OUT:
        yield None
        return
    with running() as started, pytest.MonkeyPatch.context() as patch:
        for name, value in started.store.environment.items():
            patch.setenv(name, value)
        yield started


@contextmanager
def new_backend(components, folder):
    """Settings for a service of its own. On scale-out, a worker starts at its first job."""
    if components is None:
        yield {}
        return
    settings = components.new_installation()
    database = Database(Settings(**settings))
    worker = Worker(folder / "worker.log", data_dir=folder / "worker", **settings)

    def start_worker_if_needed():
        with database.engine.connect() as connection:
            is_due = not worker.process and inspect(connection).has_table("jobs")
            if is_due and connection.exec_driver_sql("SELECT count(*) FROM jobs").scalar():
                # A test may have named another sentence model since the worker was made.
                if text_model := os.environ.get("KERNELSHIFT_TEXT_MODEL"):
                    worker.env["KERNELSHIFT_TEXT_MODEL"] = text_model
                worker.start()

    with ExitStack() as stack:
        stack.callback(database.close)
        stack.callback(worker.close)
        stack.enter_context(repeating(start_worker_if_needed, seconds=0.1))
        yield settings


@pytest.fixture
def backend(components, tmp_path):
    with new_backend(components, tmp_path) as settings:
        yield settings
