"""Overlap the stages of reading a long file."""

from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")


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
