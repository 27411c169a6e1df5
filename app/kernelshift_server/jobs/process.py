"""A training process as its parent sees it. `kernelshift_server.trainer` is the other side."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any

import psutil
from pydantic import SecretStr

from kernelshift_server.settings import Settings

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class ProcessDied(Exception):
    pass


class TrainingProcess:
    """Starts warming up at once, then runs one job after another until it is killed."""

    def __init__(self, settings: Settings) -> None:
        self._pipe, other_end = multiprocessing.Pipe()
        threads = dict.fromkeys(THREAD_VARIABLES, str(settings.job_threads))
        with other_end:
            # -P: a file in the working folder must not stand in for a module.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "kernelshift_server.trainer", str(other_end.fileno())],
                pass_fds=[other_end.fileno()],
                stdin=subprocess.DEVNULL,
                env=os.environ | (threads if settings.job_threads else {}),
            )
        self._usage = psutil.Process(self._process.pid)
        values = {
            name: value.get_secret_value() if isinstance(value, SecretStr) else value
            for name, value in settings
        }
        self.send(values)

    def send(self, message: dict[str, Any]) -> None:
        self.has_begun = False  # Whether it has answered since our last order.
        with suppress(OSError):  # `receive` reports a death.
            self._pipe.send_bytes(json.dumps(message, default=str).encode())

    def receive(self, timeout: float) -> dict[str, Any] | None:
        try:
            if not self._pipe.poll(timeout):
                return None
            message = json.loads(self._pipe.recv_bytes())
        except (EOFError, OSError):
            raise ProcessDied(_describe_exit(self._process.wait())) from None
        self.has_begun = True
        return message

    def memory(self) -> int:
        try:
            return self._usage.memory_info().rss
        except psutil.NoSuchProcess:
            return 0

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._pipe.close()


def _describe_exit(code: int) -> str:
    if code == -signal.SIGKILL:
        return "It was killed (SIGKILL), as happens when the machine runs out of memory."
    if code < 0:
        return f"It ended on a signal: {signal.strsignal(-code)}."
    return f"It exited with status {code}; the server's log has the details."
