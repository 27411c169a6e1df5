"""The training process. Its parent sends the settings, then a lease for each job to run.

It answers with the job's progress and then its end. `process.py` is the parent's side.
"""

import json
import logging
import os
import pkgutil
import signal
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from kernelshift_server.platform.startup import collector_paused

logger = logging.getLogger(__name__)

NICENESS = 10
PROGRESS_SECONDS = 0.1


class Parent:
    """This process lives only as long as the other end of the pipe."""

    def __init__(self, pipe: Connection) -> None:
        self.orders: SimpleQueue[Any] = SimpleQueue()
        self._pipe, self._sending = pipe, threading.Lock()
        self._stage, self._reported_at = "", 0.0
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, **message: Any) -> None:
        with self._sending:
            self._pipe.send_bytes(json.dumps(message).encode())

    def report(self, stage: str, fraction: float) -> None:
        if stage != self._stage or time.monotonic() - self._reported_at >= PROGRESS_SECONDS:
            self._stage, self._reported_at = stage, time.monotonic()
            self.send(stage=stage, fraction=float(fraction))

    def _listen(self) -> None:
        try:
            while True:
                self.orders.put(json.loads(self._pipe.recv_bytes()))
        finally:
            os._exit(0)


def main() -> None:
    # On Linux a priority belongs to a thread, and only threads started later inherit it. So this
    # comes before the large imports, which start BLAS's.
    os.setpriority(os.PRIO_PROCESS, 0, max(NICENESS, os.getpriority(os.PRIO_PROCESS, 0)))
    # Ctrl-C and systemd signal every process. Dying of it would count as the job's crash.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    parent = Parent(Connection(int(sys.argv[1])))

    with collector_paused():
        from kernelshift import progress
        from kernelshift_server.jobs.attempt import run_attempt
        from kernelshift_server.jobs.kinds import KINDS
        from kernelshift_server.jobs.leases import Lease
        from kernelshift_server.jobs.warm_up import warm_up_steps
        from kernelshift_server.platform.db import Database
        from kernelshift_server.platform.logs import configure_logging
        from kernelshift_server.platform.storage import Storage
        from kernelshift_server.settings import Settings

        for function in KINDS.values():
            pkgutil.resolve_name(function)

    settings = Settings(**parent.orders.get())
    configure_logging(settings.log_level)
    database = Database(settings)
    storage = Storage(settings, database)
    steps = [database.check, storage.check, *warm_up_steps()]
    while True:
        while steps and parent.orders.empty():
            _try(steps.pop(0))
        lease = Lease(*parent.orders.get())
        parent.send(stage="starting", fraction=0.0)
        with progress.listening(parent.report):
            end = run_attempt(lease, settings, database, storage)
        parent.send(**end._asdict())


def _try(step: Callable[[], object]) -> None:
    try:
        step()
    except Exception:
        logger.warning("A warm-up step failed", exc_info=True)


if __name__ == "__main__":
    main()
