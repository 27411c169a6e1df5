"""The parts of one server process, how they are wired, and what they do in the background."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import partial

from sqlalchemy.orm import Session

from kernelshift.parallel import single_threaded_blas
from kernelshift_server.auth import keyring
from kernelshift_server.diagnostics.jobs import expire_details
from kernelshift_server.errors import Unavailable
from kernelshift_server.http.slots import Slots
from kernelshift_server.jobs import leases
from kernelshift_server.jobs import metrics as job_metrics
from kernelshift_server.jobs.broker import Broker
from kernelshift_server.jobs.service import expire_jobs, job_submitted
from kernelshift_server.jobs.supervisor import supervising
from kernelshift_server.monitors import expiry, following, judge, recording, watcher, webhook
from kernelshift_server.monitors import metrics as monitor_metrics
from kernelshift_server.monitors.log import Log
from kernelshift_server.monitors.promises import Promises
from kernelshift_server.monitors.retraining import Retrainer
from kernelshift_server.platform import cleanup, heap
from kernelshift_server.platform.background import repeating
from kernelshift_server.platform.db import Database
from kernelshift_server.platform.metrics import Metrics
from kernelshift_server.platform.migrate import migrate
from kernelshift_server.platform.readiness import Readiness
from kernelshift_server.platform.storage import Storage
from kernelshift_server.serving import cache, shadow
from kernelshift_server.serving.folder import model_files
from kernelshift_server.serving.predictor import Predictor
from kernelshift_server.settings import Settings

HEAVY_SLOTS_FOR_OTHERS = 2


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = database = Database(settings)
        self.storage = storage = Storage(settings, database)
        self.readiness = Readiness({"database": database.check, "file store": storage.check})
        self.keys = keyring.KeyRing(database, settings)
        stored_metrics = (job_metrics.collect, monitor_metrics.collect, shadow.collect)
        self.models = cache.ModelCache(database, storage, settings.model_cache_bytes)
        self.metrics = Metrics(database, stored_metrics, self.models.target)
        self.from_files = list(model_files(settings.models_dir)) if settings.models_dir else []
        """The names of the models that `serve --models` serves."""
        self.log, self.promises = Log(database, storage), Promises(database, storage, self.models)
        self.recorder = recording.Recorder(database, self.models, self.log, self.promises)
        self.retrainer = Retrainer(settings, database, storage, self.models, self.log)
        self.judge = judge.Judge(settings, database, self.log, self.promises, self.retrainer)
        self.shadows = shadow.Shadows(self.models, database, self.recorder.offer)
        self.watcher = watcher.Watcher(
            settings, database, storage, self.models, self.promises, self.recorder, self.retrainer
        )
        listeners = (self.shadows.offer, self.watcher.offer, self.recorder.offer)
        self.predictor = Predictor(
            settings, database, storage, self.models, self.metrics, listeners
        )
        slots = max(1, settings.max_heavy_requests - HEAVY_SLOTS_FOR_OTHERS)
        self.diagnostic_slots = Slots(slots, "diagnostics")

    @contextmanager
    def running(self) -> Iterator[None]:
        """Bring the database up to date, and do the background work until the block ends."""
        with closing(self.database), ExitStack() as tasks:
            migrate(self.database)
            self.keys.refresh()
            # Spinning BLAS threads would take a core for every small product.
            tasks.enter_context(single_threaded_blas())
            # Rows that still wait at the end are taken to their shadows and monitors.
            tasks.callback(self._drain)
            for name in self.from_files:
                self.models.get(name)  # The process is ready once they are loaded.
            self.watcher.work()  # Know the monitors before the first prediction.
            self.recorder.refresh()
            for task in (*self._job_tasks(), *self._serving_tasks(), *self._upkeep()):
                tasks.enter_context(task)
            logging.getLogger(__name__).info("Ready")
            yield

    def _job_tasks(self) -> Iterator[AbstractContextManager[None]]:
        if self.settings.broker_url:
            broker = Broker(self.settings, self.database)
            self.readiness.checks["broker"] = broker.check
            yield repeating(broker.announce, seconds=1, bell=job_submitted)
        else:
            yield supervising(self.settings, self.database, bell=job_submitted)
        yield self._in_transactions(leases.recover, self.settings.job_lease_seconds / 6)

    def _serving_tasks(self) -> Iterator[AbstractContextManager[None]]:
        yield repeating(self.keys.refresh, seconds=keyring.REFRESH_SECONDS)
        yield repeating(self.models.refresh, seconds=cache.REFRESH_SECONDS)
        yield repeating(self.shadows.compare_waiting, seconds=shadow.INTERVAL_SECONDS)
        yield repeating(self.watcher.work, seconds=watcher.INTERVAL_SECONDS)
        yield repeating(self.recorder.work, seconds=recording.INTERVAL_SECONDS)
        yield repeating(self.judge.work, seconds=judge.INTERVAL_SECONDS)
        follow = partial(following.follow, self.settings, self.database, self.storage, self.models)
        yield repeating(follow, seconds=following.INTERVAL_SECONDS)
        if self.settings.webhook_url:
            post = partial(webhook.deliver_next, self.database, self.settings)
            yield repeating(post, seconds=webhook.INTERVAL_SECONDS, bell=webhook.scheduled)

    def _upkeep(self) -> Iterator[AbstractContextManager[None]]:
        settings, seconds = self.settings, cleanup.INTERVAL_SECONDS
        yield cleanup.cleaning_up(self.database, self.storage)
        yield repeating(heap.trim_heap, seconds=heap.TRIM_SECONDS)
        yield repeating(self.metrics.forget_deleted, seconds=seconds)
        yield self._in_transactions(partial(expire_jobs, settings=settings), seconds)
        yield self._in_transactions(partial(expire_details, settings=settings), seconds)
        expire = partial(expiry.expire_rows, self.database, self.storage, settings)
        yield repeating(expire, seconds=min(seconds, settings.monitor_retention_seconds / 4))

    def _in_transactions(
        self, task: Callable[[Session], None], seconds: float
    ) -> AbstractContextManager[None]:
        def run() -> None:
            with self.database.transaction() as db:
                task(db)

        return repeating(run, seconds=seconds)

    def _drain(self) -> None:
        self.shadows.compare_waiting()
        self.recorder.write()
        with suppress(Unavailable):
            self.watcher.work(last=True)
