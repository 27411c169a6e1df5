"""What the readers have in common."""

import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from kernelshift.errors import InvalidInput
from kernelshift.tables.cells import as_text, fold
from kernelshift.tables.columns import listed
from kernelshift.tables.convert import Cells
from kernelshift.tables.options import MIB, Limits, ReadOptions, check_names

UNNAMED = "Unnamed: "  # As pandas names a column without a heading, and then saves it.
CELLS_PER_BLOCK = 2**20
BLOCK_BYTES = 16 * MIB  # Of text, as it is when decoded.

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


class Block(NamedTuple):
    cells: dict[str, Cells]
    lines: Sequence[int] | np.ndarray | None = None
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

    def first_block(self, names: Sequence[str], rows: int) -> Block | None:
        """A sample, which need not be longer than `rows`."""
        return next(self.blocks(names), None)


def column_names(headings: Sequence[Any], limits: Limits) -> list[str]:
    limits.check(columns=len(headings))
    check_names(texts := list(map(as_text, headings)), "column")
    names = [" ".join(text.replace("\0", " ").split()) for text in texts]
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
