"""Text files in chunks of whole lines. They stay bytes, which is what the parsers take."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from typing import Any

import numpy as np
import pyarrow as pa

from kernelshift.errors import InvalidInput
from kernelshift.tables.files.source import File
from kernelshift.tables.options import LONGEST_ROW, row_too_long

PARSER_BLOCK_BYTES = 2**20
"""What one of Arrow's threads parses at a time, unless the table is wide."""
_BLOCKS_PER_CHUNK = 8


def block_bytes(columns: int) -> int:
    """Each block costs time for each column, so a wide table has larger ones."""
    return min(max(PARSER_BLOCK_BYTES, 1000 * columns), 4 * PARSER_BLOCK_BYTES)


def chunk_sizes(columns: int = 1, first: int | None = None) -> Iterator[int]:
    """The first chunk is small, as it is also read as a sample."""
    size = block_bytes(columns)
    return chain([first or size], repeat(_BLOCKS_PER_CHUNK * size))


def chunks_of(file: File, sizes: Iterable[int]) -> Iterator[bytes]:
    """The file as UTF-8, decompressed, in pieces of whole lines of about these sizes."""
    with file.open() as raw:
        zipped = raw.read(2) == b"\x1f\x8b"
        raw.seek(0)
        stream: Any = gzip.GzipFile(fileobj=raw) if zipped else raw
        total, buffer, encoding = 0, memoryview(b""), file.options.encoding
        unfinished = b""
        try:
            if stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                encoding = "utf-16"  # This codec takes the byte order from the mark.
            stream.seek(0)
            if encoding != "utf-8":
                "".encode(encoding)  # Refuses codecs that are not for text.
                utf8 = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8")
                stream = io.BufferedReader(utf8)
            for size in sizes:
                if len(buffer) != size:  # Reused, as fresh memory costs more than reading.
                    buffer = np.empty(size, np.uint8).data
                start, rest = buffer[: stream.readinto(buffer)], stream.readline(LONGEST_ROW + 1)
                if not (chunk := b"".join([unfinished, start, rest])):
                    return
                _check_lines(chunk)
                # Without a line feed in so many bytes, lines end in a carriage return alone.
                end = chunk.rfind(b"\r") + 1 if len(rest) > LONGEST_ROW else len(chunk)
                chunk, unfinished = chunk[:end], chunk[end:]
                file.limits.check(bytes=total + len(chunk))
                yield chunk if total else chunk.removeprefix(codecs.BOM_UTF8)
                total += len(chunk)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InvalidInput(f"The gzip file is damaged or cut short: {error}.") from None
        except (AttributeError, LookupError, UnicodeError) as error:
            raise InvalidInput(f"`encoding` does not fit the file: {error}.") from None


def _check_lines(chunk: bytes) -> None:
    start = 0
    while len(chunk) - start > LONGEST_ROW:
        span = (start, start + LONGEST_ROW + 1)
        if not (start := chunk.rfind(b"\n", *span) + 1 or chunk.rfind(b"\r", *span) + 1):
            raise row_too_long("A line")


def positions_of(character: str, chunk: bytes) -> np.ndarray:
    data, step = np.frombuffer(chunk, np.uint8), 2**20  # So that the mask stays in the cache.
    starts = range(0, len(data), step)
    return np.concatenate(
        [i + np.flatnonzero(data[i : i + step] == ord(character)) for i in starts]
    )


def line_bounds(chunk: bytes) -> np.ndarray:
    """Where each line starts, and then where the last one ends."""
    ends = positions_of("\n", chunk) + 1
    return np.concatenate([[0], ends[ends < len(chunk)], [len(chunk)]])


def decode(chunk: bytes, first_line: int) -> str:
    try:
        return chunk.decode()
    except UnicodeDecodeError as error:
        line = first_line + chunk.count(b"\n", 0, error.start)
        raise InvalidInput(
            f"Line {line} is not UTF-8 text. Save the file as UTF-8, or set `encoding` (such as "
            "cp1252 or utf-16); if it is Parquet or a workbook, set `format`."
        ) from None
