"""Small requests that arrive together are scored together.

Most of the time for one row goes to calling numpy and reading the model, which sixteen rows need
no more than one. Nothing waits for company: a pool is whatever one turn of the event loop brought.
"""

import asyncio
from collections import defaultdict

from kernelshift.model import Answers
from kernelshift.tables import Encoded
from kernelshift_server.serving.cache import Served
from kernelshift_server.serving.scoring import part_of

Member = tuple[Encoded, asyncio.Future[Answers]]


class Pools:
    def __init__(self) -> None:
        self._open: defaultdict[Served, list[Member]] = defaultdict(list)

    def infer(self, served: Served, rows: Encoded) -> asyncio.Future[Answers]:
        if not self._open:  # Asking for the loop is a system call, so once a turn.
            self._loop = asyncio.get_running_loop()
            self._loop.call_soon(self._close)
        answer = self._loop.create_future()
        self._open[served].append((rows, answer))
        return answer

    def _close(self) -> None:
        while self._open:
            served, members = self._open.popitem()
            if waiting := [member for member in members if not member[1].cancelled()]:
                _score(served, waiting)


def _score(served: Served, members: list[Member]) -> None:
    try:
        pooled = served.model.infer(Encoded.stacked([rows for rows, _ in members]))
    except Exception as error:
        if len(members) == 1:
            members[0][1].set_exception(error)
        else:  # One request's bad row must not fail the others.
            for member in members:
                _score(served, [member])
        return
    end = 0
    for encoded, answer in members:
        rows = slice(end, end := end + len(encoded))
        answer.set_result(pooled if len(members) == 1 else part_of(pooled, rows))
