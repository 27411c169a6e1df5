"""The one way from rows to predictions, whatever protocol brought them."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from kernelshift.arrays import sample_indices
from kernelshift.errors import BadRow
from kernelshift.model import Answers
from kernelshift.parallel import slices
from kernelshift.tables import Encoded, Table, as_table, is_frame
from kernelshift_server.registry.refs import parse_ref
from kernelshift_server.serving.cache import Served

Rows: TypeAlias = list | np.ndarray | Table
"""JSON rows (arrays or objects), a matrix in the model's column order, or a table."""

# Numbers in one block of encoded rows and their scores.
BLOCK_CELLS = 4_000_000
# Python values that are encoded at once, which holds the interpreter lock.
LIST_CELLS = 100_000


def take(rows: Rows, positions: np.ndarray | slice) -> Rows:
    if isinstance(rows, Table):
        return rows.take(positions)
    if isinstance(rows, list | tuple) and not isinstance(positions, slice):
        return [rows[position] for position in positions]
    return rows[positions]


def part_of(answers: Answers, rows: np.ndarray | slice) -> Answers:
    return type(answers)(*[part[rows] for part in answers])


def joined(parts: Sequence[Answers]) -> Answers:
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))


def identifiers(served: Served, rows: Rows) -> dict[str, list[Any]]:
    if isinstance(rows, Table):
        return rows.identifiers()
    if isinstance(rows, np.ndarray):  # Only a model of nothing but numbers gets one here.
        return {}
    return served.model.encoder.identifiers(rows)


@dataclass(slots=True)
class ScoredBlock:
    """The event for each block of rows that a version has answered, whatever the protocol."""

    served: Served
    ref: str
    rows: Rows
    encoded: Encoded
    prediction: Answers
    start: int = 0  # How many rows of the request came before this block.
    skipped: int = 0  # How many more rows these are a random sample of.
    at: int = field(default_factory=time.time_ns)
    positions: np.ndarray | None = None  # Of a sample's rows, in the whole block.
    spans: Sequence[slice] = ()  # Each request's rows, if small ones were scored together.

    def requests(self) -> list["ScoredBlock"]:
        """A block for each request that has rows in this one."""
        return [
            ScoredBlock(
                self.served,
                self.ref,
                take(self.rows, span),
                self.encoded[span],
                part_of(self.prediction, span),
                at=self.at + span.start,
            )
            for span in self.spans
        ] or [self]

    def sample(self, positions: np.ndarray) -> "ScoredBlock":
        return replace(
            self,
            rows=take(self.rows, positions),
            encoded=self.encoded[positions],
            prediction=part_of(self.prediction, positions),
            skipped=self.skipped + len(self.rows) - len(positions),
            positions=positions if self.positions is None else self.positions[positions],
            spans=(),
        )

    def times(self) -> np.ndarray:
        """For each row a time of its own, in nanoseconds, which it keeps in a sample."""
        if self.positions is None:
            return np.arange(self.at, self.at + len(self.rows))
        return self.at + self.positions

    @property
    def alias(self) -> str | None:
        """The alias that the caller asked for, if any."""
        return parse_ref(self.ref).alias

    def identifiers(self) -> dict[str, list[Any]]:
        return identifiers(self.served, self.rows)

    def table(self) -> Table:
        encoder = self.served.model.encoder
        columns = encoder.file_columns if is_frame(self.rows) else encoder.columns
        return as_table(self.rows, columns=columns)


def encoded_blocks(served: Served, parts: Iterable[Rows]) -> Iterator[tuple[Rows, Encoded, int]]:
    """The rows of all parts in bounded blocks, each with its features and where it starts."""
    start = 0
    for rows in parts:
        for span in slices(len(rows), _block_rows(served)):
            block = take(rows, span)
            yield block, _encoded(served, block, start), start
            start += len(block)


def score_blocks(served: Served, ref: str, parts: Iterable[Rows]) -> Iterator[ScoredBlock]:
    for rows, encoded, start in encoded_blocks(served, parts):
        with _counting_rows_from(start):
            prediction = served.model.infer(encoded)
        yield ScoredBlock(served, ref, rows, encoded, prediction, start)


def score(served: Served, ref: str, rows: Rows) -> tuple[Answers, list[ScoredBlock]]:
    """The prediction for all rows, and for listeners an even sample of at most a block's size."""
    parts, samples, share = [], [], _block_rows(served) / len(rows)
    for block in score_blocks(served, ref, [rows]):
        parts.append(block.prediction)
        if share < 1:
            count, rng = len(block.rows), np.random.default_rng(block.start)
            block = block.sample(sample_indices(count, math.ceil(share * count), rng))
        samples.append(block)
    return joined(parts), samples


def _encoded(served: Served, rows: Rows, start: int) -> Encoded:
    if not isinstance(rows, list):
        with _counting_rows_from(start):
            return served.model.encoder.encode(rows)
    parts = []
    for span in slices(len(rows), max(LIST_CELLS // len(served.column_names), 200)):
        with _counting_rows_from(start + span.start):
            parts.append(served.model.encoder.encode(rows[span]))
    return Encoded.stacked(parts)


@contextmanager
def _counting_rows_from(start: int) -> Iterator[None]:
    """The library numbers the rows that it is given, and the caller those of the request."""
    try:
        yield
    except BadRow as error:
        error.row += start
        raise


def _block_rows(served: Served) -> int:
    model = served.model
    width = 100 if model.encoder.sparse else model.encoder.width  # A guess at non-zeros a row.
    width += model.encoder.width - model.encoder.by_words.width
    return max(BLOCK_CELLS // (width + 2 * served.answer_width), 1)
