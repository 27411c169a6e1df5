"""Where the rows of a chunk of CSV lie. Arrow's reader tells neither their lines nor their ends."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kernelshift.tables.files.lines import line_bounds, positions_of

# Quoted in full, or with no quote at its start, as in 5" disk.
_CELL = r'"([^"]|"")*"| *([^ "SEP][^SEP]*)?'
_BLANK_CELL = r'[\s\pZ]*("[\s\pZ]*"[\s\pZ]*)?'


class RowExtents(NamedTuple):
    text: pa.Buffer
    """The whole rows that are not blank."""
    lines: np.ndarray
    """The line on which each of them starts, from 0."""
    line_count: int
    """The number of lines in all whole rows."""
    multiline: bool
    unfinished: bytes
    """The start of a row whose quoted cell runs on into the next chunk."""


def find_rows(chunk: bytes, separator: str) -> RowExtents | None:
    """The rows in a chunk, or None if none ends in it or its quotes leave a doubt."""
    bounds = line_bounds(chunk)
    lines = np.arange(len(bounds))
    if b'"' in chunk:
        quotes = positions_of('"', chunk)
        if _enclose_cells(quotes, chunk, separator):
            lines = np.flatnonzero(np.searchsorted(quotes, bounds) % 2 == 0)
        elif not _consist_of(_CELL, _cut(chunk, bounds), separator).all():
            return None
    if len(lines) == 1:
        return None
    bounds = bounds[lines]
    rows = _cut(chunk, bounds)
    filled = ~_consist_of(_BLANK_CELL, rows, separator)
    text = (rows if filled.all() else rows.filter(filled)).buffers()[2]
    return RowExtents(
        text=text[: np.diff(bounds)[filled].sum()],
        lines=lines[:-1][filled],
        line_count=int(lines[-1]),
        multiline=bool(lines[-1] >= len(lines)),
        unfinished=chunk[bounds[-1] :],
    )


def _enclose_cells(quotes: np.ndarray, chunk: bytes, separator: str) -> bool:
    """Whether the quotes, in turns, open and close a cell. A doubled one closes and opens again."""
    is_edge = np.zeros(256, bool)
    is_edge[list(f'{separator}"\r\n'.encode())] = True
    # At either end of the chunk, a quote is its own neighbour.
    neighbours = np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])
    return bool(is_edge[np.frombuffer(chunk, np.uint8).take(neighbours, mode="clip")].all())


def _cut(chunk: bytes, bounds: np.ndarray) -> pa.Array:
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(chunk)]
    return pa.Array.from_buffers(pa.large_string(), len(bounds) - 1, buffers)


def _consist_of(cell: str, rows: pa.Array, separator: str) -> np.ndarray:
    row = rf"^({cell})(SEP({cell}))*\r?\n?$".replace("SEP", re.escape(separator))
    return pc.match_substring_regex(rows, row).to_numpy(zero_copy_only=False)
