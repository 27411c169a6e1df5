"""Scoring a whole stored data set, block by block, with a streamed reply and bounded memory."""

import tempfile
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import IO

from kernelshift.errors import InvalidInput
from kernelshift.tables import Column, write_csv
from kernelshift_server.datasets.service import load_blocks
from kernelshift_server.datasets.tables import Dataset
from kernelshift_server.platform.disk import disk_errors
from kernelshift_server.platform.storage import Storage
from kernelshift_server.serving.cache import Served
from kernelshift_server.serving.json_arrays import dump_json
from kernelshift_server.serving.native import csv_columns, heading
from kernelshift_server.serving.scoring import (
    ScoredBlock,
    encoded_blocks,
    score_blocks,
)
from kernelshift_server.settings import MIB

SPOOL_BYTES = 4 * MIB


def reply_chunks(blocks: Generator[ScoredBlock], as_csv: bool, scratch: Path) -> Generator[bytes]:
    with closing(blocks), disk_errors():
        yield from _csv_chunks(blocks) if as_csv else _json_chunks(blocks, scratch)


def score_dataset(
    storage: Storage, dataset: Dataset, served: Served, ref: str
) -> Iterator[ScoredBlock]:
    if not (_kinds_agree(served, dataset.columns) and _fills_gaps(served)):
        # A value that cannot be read must be found before the reply begins.
        for _ in encoded_blocks(served, load_blocks(storage, dataset)):
            pass
    yield from score_blocks(served, ref, load_blocks(storage, dataset))


def _kinds_agree(served: Served, columns: Sequence[Column]) -> bool:
    kinds = {column.name: column.kind for column in columns}
    needed = served.model.encoder.file_columns
    return all(kinds.get(c.name) == c.kind for c in needed if c.kind not in ("id", "text"))


def _fills_gaps(served: Served) -> bool:
    """One that the library fitted on a plain matrix does not."""
    try:
        served.model.encoder.transform([dict.fromkeys(served.column_names)])
    except InvalidInput:
        return False
    return True


def _csv_chunks(blocks: Iterable[ScoredBlock]) -> Iterator[bytes]:
    for block in blocks:
        echoed = block.identifiers()
        columns = csv_columns(block.served, block.prediction, echoed)
        yield write_csv(columns, header=block.start == 0)


def _json_chunks(blocks: Iterable[ScoredBlock], scratch: Path) -> Iterator[bytes]:
    """The same document as for rows. Its first field goes out; others wait, if long in files.

    The reply begins only once such a file is written, so that a full disk is an error reply.
    """
    fields: dict[str, IO[bytes]] = {}
    echoed: dict[str, IO[bytes]] = {}
    spooled = partial(tempfile.SpooledTemporaryFile, SPOOL_BYTES, dir=scratch)
    unsent = b""
    with ExitStack() as files:
        for block in blocks:
            comma = b"," if block.start else b""
            answer = block.prediction._asdict()
            first = block.served.outputs[0]
            items = comma + dump_json(answer.pop(first))[1:-1]
            for waiting, new in ((fields, answer), (echoed, block.identifiers())):
                for name, values in new.items():
                    if name not in waiting:
                        waiting[name] = files.enter_context(spooled())
                    waiting[name].write(comma + dump_json(values)[1:-1])
            opening = b"" if block.start else dump_json(heading(block.served) | {first: []})[:-2]
            unsent += opening + items
            if any(file.tell() > SPOOL_BYTES for file in fields.values()):
                yield unsent
                unsent = b""
        yield unsent + b"],"
        yield from _members(fields)
        yield b',"identifiers":{'
        yield from _members(echoed)
        yield b"}}"


def _members(arrays: dict[str, IO[bytes]]) -> Iterator[bytes]:
    for position, (name, file) in enumerate(arrays.items()):
        yield (b"," if position else b"") + dump_json(name) + b":["
        file.seek(0)
        yield from iter(partial(file.read, MIB), b"")
        yield b"]"
