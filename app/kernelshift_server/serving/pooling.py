"""Small requests that arrive together are encoded and scored together.

Most of the time for one row goes to calling numpy and reading the model, which sixteen rows need
no more than one. No timer waits for company: a pool is what a few turns of the event loop brought.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from kernelshift.model import Answers
from kernelshift_server.serving.cache import Served
from kernelshift_server.serving.scoring import Rows, ScoredBlock, part_of

# A request that is read in one turn gets here in the next. A lone caller does not wait these out.
TURNS_TO_FILL = 3

Member = tuple[Rows, asyncio.Future[Answers]]


class Pools:
    def __init__(self, listener: Callable[[ScoredBlock], None]) -> None:
        """The `listener` hears of each pool as one block."""
        self._listener = listener
        self._open: defaultdict[tuple[Served, str, object], list[Member]] = defaultdict(list)
        self._had_company = False

    def infer(self, served: Served, ref: str, rows: Rows) -> asyncio.Future[Answers]:
        if not self._open:  # Asking for the loop is a system call, so once a turn.
            self._loop = asyncio.get_running_loop()
            self._loop.call_soon(self._close, TURNS_TO_FILL if self._had_company else 0)
        answer = self._loop.create_future()
        self._open[served, ref, _form(served, rows)].append((rows, answer))
        return answer

    def _close(self, turns_left: int) -> None:
        if turns_left:
            self._loop.call_soon(self._close, turns_left - 1)
            return
        self._had_company = any(len(members) > 1 for members in self._open.values())
        while self._open:
            (served, ref, _), members = self._open.popitem()
            if waiting := [member for member in members if not member[1].cancelled()]:
                self._score(served, ref, waiting)

    def _score(self, served: Served, ref: str, members: list[Member]) -> None:
        end = 0
        spans = [slice(end, end := end + len(rows)) for rows, _ in members]
        try:
            rows = _joined([rows for rows, _ in members])
            encoded = served.model.encoder.encode(rows)
            pooled = served.model.infer(encoded)
        except Exception as error:
            if len(members) == 1:
                members[0][1].set_exception(error)
            else:  # One request's bad row must not fail the others.
                for member in members:
                    self._score(served, ref, [member])
            return
        for (_, answer), span in zip(members, spans, strict=True):
            answer.set_result(pooled if len(members) == 1 else part_of(pooled, span))
        self._listener(ScoredBlock(served, ref, rows, encoded, pooled, spans=spans))


def _form(served: Served, rows: Rows) -> object:
    """Rows of one form are read together just as they would be apart."""
    if isinstance(rows, np.ndarray):
        return rows.dtype, rows.shape[1:]
    if not isinstance(rows, list):
        return id(rows)
    is_named = isinstance(rows[0], dict) and not served.model.encoder.columns[0].width
    return tuple(rows[0]) if is_named else type(rows[0])


def _joined(parts: list[Any]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    return list(chain(*parts)) if isinstance(parts[0], list) else np.concatenate(parts)
