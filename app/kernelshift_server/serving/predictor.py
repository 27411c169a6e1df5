"""Answering a prediction request: small ones on the event loop, others on threads."""

import asyncio
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from itertools import chain
from time import perf_counter
from typing import Any, TypeVar

from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response, StreamingResponse

from kernelshift.errors import InvalidInput
from kernelshift.model import Answers
from kernelshift_server.datasets.service import get_dataset
from kernelshift_server.errors import TooLarge
from kernelshift_server.http.exchange import Exchange
from kernelshift_server.http.long_json import is_long
from kernelshift_server.http.slots import Slots
from kernelshift_server.platform.db import Database
from kernelshift_server.platform.metrics import Metrics
from kernelshift_server.platform.storage import Storage
from kernelshift_server.serving import batch
from kernelshift_server.serving.cache import ModelCache, Served
from kernelshift_server.serving.native import CSV
from kernelshift_server.serving.pooling import Pools
from kernelshift_server.serving.scoring import ScoredBlock, score
from kernelshift_server.serving.wire import Call, DatasetCall, Decoder
from kernelshift_server.settings import Settings

Result = TypeVar("Result")
Scored = tuple[Response, list[ScoredBlock]]
"""A reply, and the blocks that listeners have yet to hear of."""

# A hop to a thread costs about as much as decoding, or scoring, this much.
INLINE_BYTES = 32 * 1024
INLINE_MULTIPLY_ADDS = 5_000_000
INLINE_ROWS = 100
# This much takes some tens of milliseconds.
BRIEF_MULTIPLY_ADDS = 1_000_000_000
BRIEF_ROWS = 5000
HEAVY_MULTIPLY_ADDS = 5_000_000_000
# Rows times classes. The reply to rows in a request is built in memory.
MAX_REPLY_CELLS = 20_000_000
MAX_WAITING = 128


class Predictor:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        storage: Storage,
        models: ModelCache,
        metrics: Metrics,
        listeners: Sequence[Callable[[ScoredBlock], None]],
    ) -> None:
        """The `listeners` hear of each block of live rows, mostly on the event loop."""
        self._settings, self._database, self._storage = settings, database, storage
        self._models, self._metrics, self._listeners = models, metrics, listeners
        # Threads of our own, as a silent database can tie up all that other routes use. Two more
        # than heavy requests can hold, so that those never make the others wait.
        self._threads = ThreadPoolExecutor(self._settings.max_heavy_requests + 2, "predict")
        # Threads that compete hand the interpreter lock back and forth hundreds of times a request.
        # So brief work waits its turn on this one, and still scores on all cores.
        self._queue = ThreadPoolExecutor(1, "predict-brief")
        self._pools = Pools(self._count_and_publish)
        self._waiting = Slots(MAX_WAITING, "large predictions")
        self._loading = Slots(8 * MAX_WAITING, "predictions that wait for a model to load")

    async def served(self, ref: str) -> Served:
        if served := self._models.peek(ref):
            return served
        with self._loading:
            return await run_in_threadpool(self._models.get, ref)

    async def answer(self, exchange: Exchange, ref: str, body: bytes, decode: Decoder) -> Response:
        served = self._models.peek(ref) or await self.served(ref)
        read = partial(decode, body, exchange.headers, served, self._settings)
        is_json = body.startswith(b"{")  # A table file can be small and still take long to read.
        if is_json and len(body) <= INLINE_BYTES:
            call, scored = read(), None
        else:
            threads = self._queue if is_json and not is_long(body) else self._threads
            call, scored = await self._on(threads, self._read_and_score_if_brief, ref, served, read)
        if isinstance(call, DatasetCall):
            return await self._answer_dataset(exchange, ref, served, call)

        response, blocks = scored or await self._score(exchange, ref, served, call)
        for block in blocks:
            self._publish(block)
        exchange.is_routine = True
        self._metrics.time_prediction(served.name, perf_counter() - exchange.started)
        return _naming_version(response, served)

    def _read_and_score_if_brief(
        self, ref: str, served: Served, read: Callable[[], Call | DatasetCall]
    ) -> tuple[Call | DatasetCall, Scored | None]:
        """Rows that have just been read are still in the processor's cache."""
        if isinstance(call := read(), DatasetCall) or not _is_brief(served, call):
            return call, None
        self._check_count(served, len(call.rows))
        return call, self._score_and_reply(ref, served, call)

    async def _score(self, exchange: Exchange, ref: str, served: Served, call: Call) -> Scored:
        self._check_count(served, count := len(call.rows))
        work = count * served.cost
        if work <= INLINE_MULTIPLY_ADDS and count <= INLINE_ROWS:
            return call.reply(await self._pools.infer(served, ref, call.rows)), []
        if work > HEAVY_MULTIPLY_ADDS:
            exchange.mark_heavy()
        threads = self._queue if _is_brief(served, call) else self._threads
        return await self._on(threads, self._score_and_reply, ref, served, call)

    def _count_and_publish(self, block: ScoredBlock) -> None:
        self._count(block.served, block.prediction)
        self._publish(block)

    def _count(self, served: Served, prediction: Answers) -> None:
        self._metrics.count_rows(served.name, served.number, prediction.unfamiliar)

    def _publish(self, block: ScoredBlock) -> None:
        for listener in self._listeners:
            listener(block)

    async def _on(self, threads: Executor, work: Callable[..., Result], *arguments: Any) -> Result:
        with self._waiting:
            return await asyncio.get_running_loop().run_in_executor(threads, work, *arguments)

    def _check_count(self, served: Served, count: int) -> None:
        if not count:
            raise InvalidInput("The request has no rows. Send at least one.")
        limit = min(self._settings.max_rows, MAX_REPLY_CELLS // served.answer_width)
        if count > limit:
            raise TooLarge(
                f"The request has {count:,} rows, and the limit for this model is {limit:,}. "
                "Split it, or upload the rows as a dataset and score that."
            )

    def _score_and_reply(self, ref: str, served: Served, call: Call) -> Scored:
        prediction, blocks = score(served, ref, call.rows)
        self._count(served, prediction)
        return call.reply(prediction), blocks

    async def _answer_dataset(
        self, exchange: Exchange, ref: str, served: Served, call: DatasetCall
    ) -> Response:
        exchange.caller.require("data")  # The reply repeats stored identifiers.
        exchange.mark_heavy()
        blocks = self._dataset_blocks(served, ref, call)
        chunks = batch.reply_chunks(blocks, call.as_csv, self._storage.scratch_root)
        # Wrong columns show in the first block, while there is still time for an error reply.
        first = await run_in_threadpool(next, chunks)
        response = StreamingResponse(
            chain([first], chunks),
            media_type=CSV if call.as_csv else "application/json",
            background=BackgroundTask(chunks.close),  # Frees its files if the caller left early.
        )
        return _naming_version(response, served)

    def _dataset_blocks(
        self, served: Served, ref: str, call: DatasetCall
    ) -> Generator[ScoredBlock]:
        with self._database.transaction() as db:
            dataset = get_dataset(db, call.dataset_id)
        for block in batch.score_dataset(self._storage, dataset, served, ref):
            self._count(served, block.prediction)
            if call.watch:
                self._publish(block)
            yield block


def _is_brief(served: Served, call: Call) -> bool:
    return len(call.rows) <= min(BRIEF_ROWS, BRIEF_MULTIPLY_ADDS // served.cost)


def _naming_version(response: Response, served: Served) -> Response:
    response.raw_headers.append((b"x-model-version", b"%d" % served.number))
    return response
