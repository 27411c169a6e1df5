"""`kernelshift serve` as a real process on a free loopback port."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress

import httpx


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=60):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not true within {seconds} s"
        time.sleep(0.02)
    return value


def environment(**settings):
    """Ours, with these as the only KERNELSHIFT_* variables."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("KERNELSHIFT_")}
    return inherited | {f"KERNELSHIFT_{k.upper()}": str(v) for k, v in settings.items()}


class Server:
    """`start` also restarts, on the same port and data. `http` is a client with the key, if any."""

    def __init__(self, log, *arguments, **settings):
        self.log, self.arguments, self.env = log, arguments, environment(**settings)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        key = {"Authorization": f"Bearer {settings['api_key']}"} if "api_key" in settings else {}
        self.http = httpx.Client(base_url=self.url, headers=key, timeout=120, trust_env=False)
        self.process = None
        self._groups = []

    def start(self):
        command = [sys.executable, "-m", "kernelshift_server", "serve", "--port", str(self.port)]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*command, *self.arguments], env=self.env, stdout=log, stderr=log, process_group=0
            )
        self._groups.append(self.process.pid)
        wait_until(self._answers)
        return self

    def stop(self):
        """Ask it to shut down. Returns its exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        """`kill -9` of the main process alone."""
        self.process.kill()
        self.process.wait()

    def close(self):
        for group in self._groups:
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
        self.process.wait()
        self.http.close()

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return self.http.get("/healthz").is_success


@contextmanager
def running(folder, **settings):
    """A started server whose log and data are in the folder."""
    with closing(Server(folder / "log", data_dir=folder / "data", **settings)) as server:
        yield server.start()
