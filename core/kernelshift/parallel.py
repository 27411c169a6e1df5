"""Threads for numpy and numba work, which releases the interpreter lock.

Our own threads each take a cache-sized tile through a whole pipeline (product, exp, sum). BLAS is
held to one thread meanwhile, as its spinning workers would compete with them.
"""

import os
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from itertools import islice
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_blas_lock = threading.Lock()
_blas_holders = 0
_blas_limit: Any = None


def _blas() -> ThreadpoolController:
    return _loaded_blas("scipy.linalg" in sys.modules)


@cache
def _loaded_blas(with_scipy: bool) -> ThreadpoolController:
    """Looking is slow. scipy brings a BLAS of its own, which may be loaded after the first look."""
    return ThreadpoolController().select(user_api="blas")


@cache
def thread_count() -> int:
    """BLAS's threads at first, which OMP_NUM_THREADS sets, within a container's CPU quota."""
    from joblib import cpu_count

    return min([cpu_count(), *(info["num_threads"] for info in _blas().info())])


class _Crew:
    """A process's threads. Work that is offered to them starts when a core is idle."""

    def __init__(self) -> None:
        # A thread that waits lends its core to another, so there are more threads than cores.
        self._pool = ThreadPoolExecutor(4 * thread_count(), thread_name_prefix="kernelshift")
        self._idle, self._lock = thread_count() - 1, threading.RLock()
        self._offers: list[tuple[Callable[[], None], list[Future[None]]]] = []

    @contextmanager
    def helping(self, work: Callable[[], None], copies: int) -> Iterator[None]:
        """Offer copies of the work during the block, and then wait for those that have begun."""
        started: list[Future[None]] = []
        with self._lock:
            self._offers += [(work, started)] * copies
            self._add_idle(0)
        try:
            yield
        finally:
            with self._lock:
                self._offers = [offer for offer in self._offers if offer[1] is not started]
            if running := [each for each in started if not each.cancel()]:
                self._add_idle(1)
                try:
                    wait(running)
                finally:
                    self._add_idle(-1)
        for each in running:
            each.result()

    def _add_idle(self, cores: int) -> None:
        """The oldest offers go first, as they are the outer and larger ones."""
        with self._lock:
            self._idle += cores
            while self._idle > 0 and self._offers:
                work, started = self._offers.pop(0)
                self._idle -= 1
                started.append(self._pool.submit(work))
                started[-1].add_done_callback(lambda _: self._add_idle(1))


@cache
def _crew(pid: int) -> _Crew:
    """One for each process, as a forked child does not inherit its parent's threads."""
    return _Crew()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread. The limit is process-wide, so the last holder lifts it."""
    global _blas_holders, _blas_limit
    with _blas_lock:
        if _blas_holders == 0:
            thread_count()
            _blas_limit = _blas().limit(limits=1)
        _blas_holders += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_holders -= 1
            if _blas_holders == 0:
                _blas_limit.restore_original_limits()


def map_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[function(item) for item in items]`, helped by every core that is idle or becomes so."""
    work = list(items)
    if len(work) < 2 or thread_count() < 2:
        return [function(item) for item in work]

    results: list[Any] = [None] * len(work)
    pending = iter(range(len(work)))

    def drain() -> None:
        try:
            for index in pending:
                results[index] = function(work[index])
        finally:
            list(pending)  # After an error, the other threads stop too.

    helpers = min(thread_count(), len(work)) - 1
    with single_threaded_blas(), _crew(os.getpid()).helping(drain, helpers):
        drain()
    return results


def at_once(*functions: Callable[[], Any]) -> list[Any]:
    """The results of these functions, which run at the same time if cores are idle."""
    return map_threads(lambda function: function(), functions)


def slices(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into near-equal pieces of at most `size`."""
    count = -(-length // max(size, 1))
    return [slice(i * length // count, (i + 1) * length // count) for i in range(count)]


def read_ahead(blocks: Iterable[Item]) -> Generator[Item, None, None]:
    """Get each block on another thread while the one before is used. One block needs no thread."""
    remaining = iter(blocks)
    yield from islice(remaining, 1)
    block = next(remaining, None)
    with ThreadPoolExecutor(1) as thread:
        while block is not None:
            upcoming = thread.submit(next, remaining, None)
            yield block
            block = upcoming.result()
