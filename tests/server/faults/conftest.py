"""The service as real processes, on either set-up, with handles to do them harm."""

from contextlib import suppress

import psutil
import pytest

from kernelshift_server.jobs.process import TRAINER
from kernelshift_server.platform.cleanup import collect_orphans
from kernelshift_server.platform.db import Database
from kernelshift_server.platform.storage import Storage, stored_keys
from kernelshift_server.settings import Settings
from tests.server.backends import Worker, stored_files
from tests.server.process import Server, wait_until
from tests.server.training import finish, get_job, hard_job, quick_job, submit


class Deployment:
    """`runners` are the processes that own training processes: workers, or else the server."""

    def __init__(self, folder, components):
        self.folder, self.components = folder, components
        self.settings = components.new_installation() if components else {}
        own = Settings(data_dir=folder / "data", **self.settings)
        self.database = Database(own)
        self.storage = Storage(own, self.database)
        self.servers, self.workers = [], []

    def start(self, *arguments, at_once=1, **settings):
        """`at_once` is how many jobs can run together."""
        self.settings |= {"job_processes": at_once, "job_threads": 1} | settings
        for _ in range(at_once if self.components else 0):
            self.add_worker()
        self.server = self.add_server(*arguments)
        self.http = self.server.http
        return self

    def add_server(self, *arguments):
        name = f"server-{len(self.servers)}"
        self.servers.append(Server(self.folder / f"{name}.log", *arguments, **self._own(name)))
        return self.servers[-1].start()

    def add_worker(self):
        name = f"worker-{len(self.workers)}"
        self.workers.append(Worker(self.folder / f"{name}.log", **self._own(name)))
        return self.workers[-1].start()

    def _own(self, name):
        """On scale-out, no two processes share a disk."""
        return self.settings | {"data_dir": self.folder / (name if self.components else "data")}

    @property
    def runners(self):
        return self.workers or self.servers

    def trainers(self):
        found = []
        for runner in self.runners:
            with suppress(psutil.NoSuchProcess):
                for child in psutil.Process(runner.process.pid).children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        # A program that a trainer starts is, for a moment, a copy of it.
                        if TRAINER in child.cmdline() and TRAINER not in child.parent().cmdline():
                            found.append(child)
        return found

    def start_training(self, rows, *arguments, **settings):
        """Start, and get a hard job of so many rows under way. Returns it and its process."""
        http = self.start(*arguments, **settings).http
        job = submit(http, hard_job(http, rows))
        return job, self.wait_for_training(job)

    def assert_next_job_runs(self):
        """It makes the first version, so nothing earlier left one."""
        assert finish(self.http, submit(self.http, quick_job(self.http)))["result"]["version"] == 1

    def wait_for_training(self, job_id, attempt=1):
        """The only training process, once it is well into that attempt."""

        def is_training():
            job = get_job(self.http, job_id)
            assert job["state"] in ("queued", "running"), job
            return job["attempts"] == attempt and job["progress"] > 0

        wait_until(is_training)
        (trainer,) = self.trainers()
        return trainer

    def assert_nothing_half_stored(self, *, after_kills=False):
        """The store holds the files that rows name, and no others."""
        if after_kills:
            collect_orphans(self.database, self.storage, older_than=-2)
        with self.database.transaction() as db:
            named = stored_keys(db.connection())
        # A transaction's note goes a moment after its commit.
        wait_until(lambda: stored_files(self.storage) == named, 20)
        if not after_kills:
            wait_until(lambda: not list(self.folder.glob("*/scratch/*")), 20)

    def close(self):
        for process in (*self.workers, *self.servers):
            process.close()
            print(f"--- {process.log.name}\n{process.log.read_text()[-4000:]}")
        self.database.close()
        if self.components:
            self.components.start()  # Whatever a failed test left stopped.


@pytest.fixture
def deployment(tmp_path, components):
    service = Deployment(tmp_path, components)
    yield service
    service.close()
