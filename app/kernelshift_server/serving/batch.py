"""Replies for a whole stored data set, written block by block in bounded memory."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO

from kernelshift.tables.writing import write_csv
from kernelshift_server.serving.native import csv_columns, heading, identifiers
from kernelshift_server.serving.scoring import Scored
from kernelshift_server.serving.wire import dump_json
from kernelshift_server.settings import MIB


def csv_chunks(blocks: Iterable[Scored]) -> Iterator[bytes]:
    for block in blocks:
        echoed = identifiers(block.served, block.rows)
        columns = csv_columns(block.served, block.prediction, echoed)
        yield write_csv(columns, header=block.start == 0)


def json_chunks(blocks: Iterable[Scored], scratch: Path) -> Iterator[bytes]:
    """The same document as for rows. Labels go out at once; other fields wait in files."""
    fields: dict[str, IO[bytes]] = {}
    echoed: dict[str, IO[bytes]] = {}
    with ExitStack() as files:
        for block in blocks:
            comma = b"," if block.start else b""
            answer = block.prediction._asdict()
            labels = comma + dump_json(answer.pop("labels"))[1:-1]
            for waiting, new in ((fields, answer), (echoed, identifiers(block.served, block.rows))):
                for name, values in new.items():
                    if name not in waiting:
                        waiting[name] = files.enter_context(tempfile.TemporaryFile(dir=scratch))
                    waiting[name].write(comma + dump_json(values)[1:-1])
            opening = b"" if block.start else dump_json(heading(block.served))[:-1] + b',"labels":['
            yield opening + labels
        yield b"],"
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
