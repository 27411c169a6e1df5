"""What the tables share: their registration, one way to measure, and a running service."""

import ctypes
import gc
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.common import memory_mib
from tests.server.process import environment, running

KERNELSHIFT = Path(sys.executable).with_name("kernelshift")
# A call is repeated until this much time is spent, so that quick ones get many tries. The first
# three get thrice as long, as a first call pays for fresh memory.
BUDGET_SECONDS = 1.0
MAX_REPEATS = 20


class Table(NamedTuple):
    """`rows(wanted)` yields dicts with the same keys, and skips a row unless `wanted(its name)`.

    Its docstring is the table's caption on the page.
    """

    title: str
    rows: Callable[[Callable[[str], bool]], Iterator[dict[str, Any]]]


class Measured(NamedTuple):
    seconds: float
    """The best call."""
    mib: float
    """How far resident memory rose, at its peak, during the first call."""
    result: Any


def measure(function, *, server=None, budget=BUDGET_SECONDS):
    """Time `function()`. Memory is this process's, or that of the server's that rose most."""
    if server is None:
        pids = ["self"]
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
    else:
        main = psutil.Process(server.process.pid)
        pids = [each.pid for each in (main, *main.children(recursive=True))]
    for pid in pids:
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # Resets the peak.
    before = {pid: memory_mib("VmRSS", pid) for pid in pids}

    seconds, mib = [], 0.0
    while len(seconds) < MAX_REPEATS and sum(seconds) <= budget * (3 if len(seconds) < 3 else 1):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
        if len(seconds) == 1:
            alive = [pid for pid in pids if Path(f"/proc/{pid}").exists()]
            mib = max(memory_mib("VmHWM", pid) - before[pid] for pid in alive)
    return Measured(min(seconds), mib, result)


@contextmanager
def service(**settings):
    """A real server on a fresh data folder. `.folder` is scratch space beside it."""
    with tempfile.TemporaryDirectory() as scratch, running(Path(scratch), **settings) as server:
        server.folder = Path(scratch)
        yield server


def command(server, *words):
    """Run `kernelshift WORDS` in the server's scratch folder. Returns what it printed."""
    options = {"cwd": server.folder, "env": environment(url=server.url), "text": True}
    return subprocess.check_output(
        [KERNELSHIFT, *map(str, words)], **options, stderr=subprocess.PIPE
    )
