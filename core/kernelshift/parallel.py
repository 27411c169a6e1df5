"""Threads for numpy and numba work, which releases the interpreter lock.

Our own threads each take a cache-sized tile through a whole pipeline (product, exp, sum). BLAS is
held to one thread meanwhile, as its spinning workers would compete with them.
"""

import os
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import islice
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_this_thread = threading.local()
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


@cache
def _pool(pid: int) -> ThreadPoolExecutor:
    """One pool a process: a forked child does not inherit its parent's threads."""
    return ThreadPoolExecutor(thread_count() - 1, thread_name_prefix="kernelshift")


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
    """`[function(item) for item in items]` on all threads. A nested call stays on its thread."""
    work = list(items)
    if len(work) < 2 or thread_count() < 2 or getattr(_this_thread, "mapping", False):
        return [function(item) for item in work]

    results: list[Any] = [None] * len(work)
    pending = iter(range(len(work)))

    def drain() -> None:
        _this_thread.mapping = True
        try:
            for index in pending:
                results[index] = function(work[index])
        finally:
            _this_thread.mapping = False
            list(pending)  # After an error, the other threads stop too.

    with single_threaded_blas():
        others = [_pool(os.getpid()).submit(drain) for _ in range(thread_count() - 1)]
        try:
            drain()
        finally:
            for other in others:
                if not other.cancel():
                    other.result()
    return results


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
