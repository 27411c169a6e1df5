"""Running the application under uvicorn, in one HTTP process or several."""

import multiprocessing
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import uvicorn
from uvicorn.supervisors import Multiprocess

from kernelshift_server.auth.keyring import KeyRing
from kernelshift_server.auth.local import MAKE_A_KEY, is_loopback
from kernelshift_server.errors import ServiceError
from kernelshift_server.http.transport import Protocol
from kernelshift_server.platform.db import Database
from kernelshift_server.platform.heap import share_one_heap
from kernelshift_server.platform.logs import configure_logging
from kernelshift_server.platform.preflight import prepare, require_whole_setup
from kernelshift_server.platform.startup import collector_paused
from kernelshift_server.settings import Settings

if TYPE_CHECKING:
    from fastapi import FastAPI

SHARED_MEMORY = Path("/dev/shm")
SHUTDOWN_SECONDS = 8  # Docker kills after 10.
KEEP_ALIVE_SECONDS = 75  # Longer than load balancers keep an idle connection.


def run(host: str, port: int, *, workers: int, demo: bool) -> None:
    settings = Settings()
    require_whole_setup(settings)
    configure_logging(settings.log_level)
    with closing(Database(settings)) as database:
        storage = prepare(settings, database)
        keys = KeyRing(database, settings)
        keys.refresh()
        if not (is_loopback(host) or keys.has_usable_key):
            raise ServiceError(
                f"Without an API key the service listens only on loopback. {MAKE_A_KEY}"
            )
        if settings.models_dir:
            from kernelshift_server.serving.folder import register_folder

            register_folder(settings.models_dir, settings, database, storage)

    config = uvicorn.Config(
        f"{__name__}:app_of_process",
        factory=True,
        workers=workers,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        http=Protocol,
        ws="none",
        lifespan="on",
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        timeout_worker_healthcheck=60,  # Reading a large body can hold the interpreter for long.
    )
    with _listen(host, port) as listener:
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        print(f"kernelshift is starting on {url}, with its API's docs at /docs.", flush=True)
        if demo:
            from kernelshift_server.demo import start_demo

            start_demo(settings, url, needs_key=keys.is_required)
        if workers == 1:
            server = uvicorn.Server(config)
            server.run([listener])
            sys.exit(0 if server.started else 1)
        _run_processes(config, listener, settings)


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise ServiceError(f"{error.strerror}. Choose another --host or --port.") from None


def _run_processes(config: uvicorn.Config, listener: socket.socket, settings: Settings) -> None:
    # The processes keep their counts in mapped files, and whichever is scraped adds them up. On a
    # full disk a write to one would kill its process, so they are in memory where that can be.
    parent = SHARED_MEMORY if SHARED_MEMORY.is_dir() else settings.data_dir.absolute()
    counts = tempfile.mkdtemp(prefix="kernelshift-metrics-", dir=parent)
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = counts
    try:
        Multiprocess(config, sockets=[listener]).run()
    finally:
        shutil.rmtree(counts, ignore_errors=True)


def app_of_process() -> "FastAPI":
    share_one_heap()
    with collector_paused():
        from kernelshift_server.main import create_app

    settings = Settings()
    configure_logging(settings.log_level)
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_stop_after, args=[parent], daemon=True).start()
    sys.setswitchinterval(0.0005)  # A prediction waits this long, often, behind a busy thread.
    return create_app(settings)


def _stop_after(parent: multiprocessing.process.BaseProcess) -> None:
    """An orphan would keep the port from the next server."""
    parent.join()
    shutil.rmtree(os.environ["PROMETHEUS_MULTIPROC_DIR"], ignore_errors=True)
    os.kill(os.getpid(), signal.SIGTERM)
