"""The one way from rows to predictions, whatever protocol brought them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from kernelshift.arrays import Matrix, stack_rows
from kernelshift.errors import InvalidInput
from kernelshift.model import Prediction
from kernelshift.parallel import slices
from kernelshift.tables import Table, as_table, is_frame
from kernelshift_server.registry.refs import parse_ref
from kernelshift_server.serving.cache import Served

Rows: TypeAlias = list | np.ndarray | Table
"""JSON rows (arrays or objects), a matrix in the model's column order, or a table."""

# Numbers in one block of encoded rows and their scores.
BLOCK_CELLS = 4_000_000
# Python values that are encoded at once, which holds the interpreter lock.
LIST_CELLS = 100_000


@dataclass(slots=True)
class Scored:
    """A block of rows and the model's answer."""

    served: Served
    ref: str
    rows: Rows
    X: Matrix
    prediction: Prediction
    start: int = 0  # How many rows of the request came before this block.

    @property
    def alias(self) -> str | None:
        """The alias that the caller asked for, if any."""
        return parse_ref(self.ref).alias

    def table(self) -> Table:
        encoder = self.served.model.encoder
        columns = encoder.file_columns if is_frame(self.rows) else encoder.columns
        return as_table(self.rows, columns=columns)


def encoded_blocks(served: Served, parts: Iterable[Rows]) -> Iterator[tuple[Rows, Matrix, int]]:
    """The rows of all parts in bounded blocks, each with its features and where it starts."""
    start = 0
    for rows in parts:
        for span in slices(len(rows), _block_rows(served)):
            block = rows.take(span) if isinstance(rows, Table) else rows[span]
            yield block, _encoded(served, block, start), start
            start += len(block)


def score_blocks(served: Served, ref: str, parts: Iterable[Rows]) -> Iterator[Scored]:
    for rows, X, start in encoded_blocks(served, parts):
        with _counting_rows_from(start):
            prediction = served.model.infer(X)
        yield Scored(served, ref, rows, X, prediction, start)


def score(served: Served, ref: str, rows: Rows) -> tuple[Prediction, Scored]:
    """The prediction for all rows, and their last block, which is all that listeners get."""
    parts = []
    for block in score_blocks(served, ref, [rows]):
        parts.append(block.prediction)
    return Prediction(*map(np.concatenate, zip(*parts, strict=True))), block


def _encoded(served: Served, rows: Rows, start: int) -> Matrix:
    if not isinstance(rows, list):
        with _counting_rows_from(start):
            return served.model.encoder.transform(rows)
    parts = []
    for span in slices(len(rows), max(LIST_CELLS // len(served.column_names), 200)):
        with _counting_rows_from(start + span.start):
            parts.append(served.model.encoder.transform(rows[span]))
    return stack_rows(parts)


@contextmanager
def _counting_rows_from(start: int) -> Iterator[None]:
    """The library numbers the rows that it is given, and the caller those of the request."""
    try:
        yield
    except InvalidInput as error:
        message = re.sub(r"^Row (\d+)", lambda row: f"Row {start + int(row[1])}", str(error))
        raise InvalidInput(message) from None


def _block_rows(served: Served) -> int:
    model = served.model
    width = 100 if model.encoder.sparse else model.encoder.width  # A guess at non-zeros a row.
    return max(BLOCK_CELLS // (width + 2 * len(model.classes)), 1)
