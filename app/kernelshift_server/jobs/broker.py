"""Scale-out: Celery on Redis carries word of waiting jobs from servers to workers.

A message says only "look at the job table". Servers keep as many in the queue as jobs wait, so a
lost one is soon replaced, and a late or doubled one finds nothing to claim.
"""

import logging
import os
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from kernelshift.errors import InvalidInput
from kernelshift_server.errors import Unavailable, require_library
from kernelshift_server.jobs import leases
from kernelshift_server.jobs.runner import Runner
from kernelshift_server.platform.background import repeating
from kernelshift_server.platform.db import Database, installation_id
from kernelshift_server.settings import Settings

logger = logging.getLogger(__name__)

TASK = "kernelshift.run_waiting_jobs"
TIMEOUT_SECONDS = 5
# Kombu's own default accepts any certificate. `ssl_` options in the URL take the place of these.
VERIFIED_TLS = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}


class Broker:
    def __init__(self, settings: Settings, database: Database) -> None:
        assert settings.broker_url
        url = settings.broker_url.get_secret_value()
        if not url.startswith(("redis://", "rediss://", "redis+socket://")):
            raise InvalidInput(  # Celery would take it for the host of an AMQP broker.
                "KERNELSHIFT_BROKER_URL must read redis://:PASSWORD@HOST:PORT/0, or begin with "
                "rediss:// for TLS."
            )
        require_library("celery", "BROKER_URL")
        from celery import Celery

        self.settings, self.database = settings, database
        with database.transaction() as db:
            self.queue = f"kernelshift-{installation_id(db)}"  # Others may share the Redis.
        self.celery = Celery("kernelshift", set_as_current=False)
        self.celery.conf.update(
            # Unlike `broker_url`, these do not yield to another program's CELERY_BROKER_URL.
            broker_read_url=url,
            broker_write_url=url,
            broker_use_ssl=VERIFIED_TLS if url.startswith("rediss:") else False,
            broker_transport_options={
                "socket_connect_timeout": TIMEOUT_SECONDS,
                "socket_timeout": TIMEOUT_SECONDS,
            },
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            task_default_queue=self.queue,
            task_ignore_result=True,
            # Together these keep a busy worker from holding a message that an idle one could use.
            task_acks_late=True,
            worker_prefetch_multiplier=1,
            worker_cancel_long_running_tasks_on_connection_loss=False,
            worker_enable_remote_control=False,
            worker_redirect_stdouts=False,
        )

    def announce(self) -> None:
        """Top the queue up to one message for each job that waits."""
        with self.database.transaction() as db:
            waiting = leases.count_runnable(db)
        if waiting:
            with self._connection() as connection:
                queued = connection.default_channel.queue_declare(self.queue).message_count
                for _ in range(waiting - queued):
                    self.celery.send_task(TASK, connection=connection, retry=False)

    def check(self) -> None:
        """Raise `Unavailable` unless the broker answers."""
        with self._connection():
            pass

    def work(self) -> None:
        """Be a worker until a signal ends it. A job that is running then goes back to the queue."""
        from celery import signals

        name, stopping = f"{socket.gethostname()}:{os.getpid()}", threading.Event()
        runner = Runner(self.settings, self.database, name=name, stopping=stopping)

        @self.celery.task(name=TASK, shared=False)
        def run_waiting_jobs() -> None:
            with suppress(Unavailable):  # The servers will announce the jobs again.
                runner.run_waiting_jobs()

        signals.worker_shutting_down.connect(lambda **_: stopping.set(), weak=False)
        signals.setup_logging.connect(lambda **_: None, weak=False)  # Keep our own format.
        signals.worker_ready.connect(lambda **_: logger.info("The worker is ready"), weak=False)
        # The solo pool is enough, as the work itself happens in the training process.
        worker = self.celery.Worker(
            pool_cls="solo",
            concurrency=1,
            quiet=True,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        )
        with closing(runner), repeating(runner.keep_warm, seconds=0.5):
            worker.start()

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        try:
            with self.celery.connection_for_write() as connection:
                yield connection.ensure_connection(max_retries=0)
        except Exception as error:  # Kombu passes on whatever the transport's client raises.
            logger.warning("The broker is unavailable: %r", error)
            raise Unavailable("The broker is not answering, so jobs wait.") from error
