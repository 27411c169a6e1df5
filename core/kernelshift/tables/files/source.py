"""What the readers have in common."""

import gzip
import io
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa

from kernelshift.errors import InvalidInput
from kernelshift.tables.cells import as_text, fold
from kernelshift.tables.columns import listed
from kernelshift.tables.convert import Cells
from kernelshift.tables.options import Limits, ReadOptions

UNNAMED = "Unnamed: "  # As pandas names a column without a heading, and then saves it.
CELLS_PER_BLOCK = 2**20
LONGEST_LINE = 2**26

Content = Path | bytes | Callable[[], IO[bytes]]
"""A function opens a text file anew for each pass."""


@dataclass(frozen=True)
class File:
    content: Content
    options: ReadOptions
    limits: Limits
    expected: Sequence[str] = ()
    """Names that the header should hold, which helps to find it."""

    def open(self) -> IO[bytes]:
        content = self.content
        if isinstance(content, bytes):
            return io.BytesIO(content)
        return content() if callable(content) else content.open("rb")

    def chunks(self, sizes: Iterable[int]) -> Iterator[bytes]:
        """A text file as UTF-8, decompressed, in pieces of whole lines of about these sizes."""
        with self.open() as raw:
            zipped = raw.read(2) == b"\x1f\x8b"
            raw.seek(0)
            stream: Any = gzip.GzipFile(fileobj=raw) if zipped else raw
            total = 0
            try:
                if self.options.encoding != "utf-8":
                    "".encode(self.options.encoding)  # Refuses codecs that are not for text.
                    stream = io.BufferedReader(
                        pa.transcoding_input_stream(
                            pa.PythonFile(stream, "r"), self.options.encoding, "utf-8"
                        )
                    )
                for size in sizes:
                    chunk, rest = stream.read(size), stream.readline(LONGEST_LINE)
                    if not chunk:
                        return
                    self.limits.check(bytes=total + len(chunk) + len(rest))
                    if len(rest) == LONGEST_LINE:
                        raise InvalidInput(f"A line is longer than {LONGEST_LINE:,} bytes.")
                    yield (chunk if total else chunk.removeprefix(b"\xef\xbb\xbf")) + rest
                    total += len(chunk) + len(rest)
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise InvalidInput(f"The gzip file is damaged or cut short: {error}.") from None
            except (AttributeError, LookupError, UnicodeError) as error:
                raise InvalidInput(f"`encoding` does not fit the file: {error}.") from None


def decode(chunk: bytes, first_line: int) -> str:
    try:
        return chunk.decode()
    except UnicodeDecodeError as error:
        line = first_line + chunk.count(b"\n", 0, error.start)
        raise InvalidInput(
            f"Line {line} is not UTF-8 text. Save the file as UTF-8, or set `encoding` (such as "
            "cp1252 or utf-16); if it is Parquet or a workbook, set `format`."
        ) from None


class Block(NamedTuple):
    cells: dict[str, Cells]
    lines: Sequence[int] | None = None
    """Where each row stands in the file, if that is not simply its position."""


class Source:
    """Named columns of raw cells that can be read more than once."""

    names: list[str]
    typed = True
    """Whether "1" and 1 are different things in this format."""
    point_may_group = False
    """Whether the file may come from where 1.234 means 1234."""
    line_word = "line"

    def blocks(
        self, names: Sequence[str], numbers: Sequence[str] = (), decimal: str = "."
    ) -> Iterator[Block]:
        """The cells of `names`. Those of `numbers` may come already parsed."""
        raise NotImplementedError


def column_names(headings: Sequence[Any], limits: Limits) -> list[str]:
    limits.check(columns=len(headings))
    names = [" ".join(as_text(heading).replace("\0", " ").split()) for heading in headings]
    # Numbered anew, as a frame that was saved twice has two index columns.
    names = [
        name if name and not name.startswith(UNNAMED) else f"{UNNAMED}{position}"
        for position, name in enumerate(names)
    ]
    counts = Counter(map(fold, names))
    if repeated := [name for name in names if counts[fold(name)] > 1]:
        raise InvalidInput(
            f"Several columns have the same name: {listed(repeated)}. Give each its own; "
            "case and spaces do not tell names apart."
        )
    return names


def rows_per_block(columns: int) -> int:
    return max(CELLS_PER_BLOCK // max(columns, 1), 1000)
