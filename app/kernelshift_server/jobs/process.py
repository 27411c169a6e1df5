"""A training process as its parent sees it. `trainer.py` is the other side."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

import psutil
from pydantic import SecretStr

from kernelshift_server.jobs.leases import End, Lease
from kernelshift_server.settings import Settings

TRAINER = "kernelshift_server.jobs.trainer"
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class TrainingProcess:
    """Starts warming up at once, then runs one job after another until it is killed."""

    def __init__(self, settings: Settings) -> None:
        self._pipe, other_end = multiprocessing.Pipe()
        with other_end:
            # -P: a file in the working folder must not stand in for a module.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", TRAINER, str(other_end.fileno())],
                pass_fds=[other_end.fileno()],
                stdin=subprocess.DEVNULL,
                env=_environment(settings),
            )
        self._usage = psutil.Process(self._process.pid)
        self._send({name: _revealed(value) for name, value in settings})

    def begin(self, lease: Lease) -> None:
        self.stage, self.progress = "starting", 0.0
        self.began_at: float | None = None  # The process may still be busy with its own start.
        self._send(lease)

    def wait_for_end(self, seconds: float) -> End | None:
        """The attempt's end, if it comes in time. Meanwhile `stage` and `progress` follow it."""
        deadline = time.monotonic() + seconds
        try:
            while (left := deadline - time.monotonic()) > 0 and self._pipe.poll(left):
                message = json.loads(self._pipe.recv_bytes())
                if "stage" not in message:
                    return End(**message)
                self.began_at = self.began_at or time.monotonic()
                self.stage = message["stage"]
                self.progress = max(self.progress, message["fraction"])
        except (EOFError, OSError):
            return End("crashed" if self.began_at else "lost", _describe(self._process.wait()))
        return None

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

    def _send(self, message: Any) -> None:
        with suppress(OSError):  # `wait_for_end` reports a death.
            self._pipe.send_bytes(json.dumps(message, default=str).encode())


def _environment(settings: Settings) -> dict[str, str]:
    variables = dict(os.environ)
    if settings.job_threads:
        variables |= dict.fromkeys(THREAD_VARIABLES, str(settings.job_threads))
    # numba caches beside the code, or else here. A read-only container allows neither by default.
    if not os.access(variables.get("HOME", ""), os.W_OK):
        variables.setdefault("XDG_CACHE_HOME", str(settings.data_dir.absolute() / "cache"))
    return variables


def _revealed(value: Any) -> Any:
    return value.get_secret_value() if isinstance(value, SecretStr) else value


def _describe(exit_code: int) -> str:
    if exit_code == -signal.SIGKILL:
        return "It was killed (SIGKILL), as happens when the machine runs out of memory."
    if exit_code < 0:
        return f"It ended on a signal: {signal.strsignal(-exit_code)}."
    return f"It exited with status {exit_code}; the server's log has the details."
