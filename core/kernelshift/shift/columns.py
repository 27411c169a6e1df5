"""The user's columns behind a matrix, and the unit-free form in which they are compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from kernelshift.arrays import Matrix
from kernelshift.parallel import map_threads, slices
from kernelshift.tables import Encoder
from kernelshift.tables.codings import LeftOut
from kernelshift.tables.codings.text import Text

MAX_SPARSE_OUTPUTS = 1024
# A rarer word is in a model's vocabulary only because its training rows happened to hold it, so it
# would be rarer in any new sample.
MIN_WORD_ROWS = 8
CHUNK_CELLS = 2**18
SPARSE_WIDTH, SPARSE_SHARE = 200, 0.1


@dataclass(frozen=True)
class Columns:
    """Output j of a matrix comes from the column `names[owner[j]]`. Owners ascend without gaps.

    A number has one output; a category or a text has one for each level or word.
    """

    names: Sequence[str] | None
    owner: np.ndarray
    is_word: np.ndarray

    @classmethod
    def of(cls, encoder: Encoder) -> Self:
        if encoder.columns[0].width:  # A sparse file's columns go by their numbers.
            return cls(None, np.arange(encoder.width), np.zeros(encoder.width, bool))
        widths = [span.stop - span.start for span in encoder.spans.values()]
        owner = np.repeat(np.arange(len(widths)), widths)
        texts = [isinstance(c, Text) for c in encoder.codings if not isinstance(c, LeftOut)]
        return cls(list(encoder.spans), owner, np.array(texts)[owner])

    @cached_property
    def widths(self) -> np.ndarray:
        return np.bincount(self.owner)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.widths) - self.widths

    def name(self, column: int | np.integer) -> str:
        return str(column) if self.names is None else self.names[int(column)]

    def select(self, outputs: np.ndarray) -> "Columns":
        """The columns behind those outputs, which must ascend."""
        kept, owner = np.unique(self.owner[outputs], return_inverse=True)
        return Columns([self.name(column) for column in kept], owner, self.is_word[outputs])

    def dense(self, X: Matrix, outputs: np.ndarray) -> np.ndarray:
        """The `outputs` of X that `select` was given, with a word only present or absent.

        Its TF-IDF weight depends on how many of the row's other words the vocabulary has, and
        that favours the rows that the vocabulary was made from.
        """
        if isinstance(X, np.ndarray):
            return X if len(outputs) == X.shape[1] else X[:, outputs]
        # Selecting sparse columns costs more than spreading out a whole row.
        values = X.toarray()[:, outputs] if X.shape[0] == 1 else X[:, outputs].toarray("F")
        return np.not_equal(values, 0, out=values, where=self.is_word)

    def totals(self, by_output: np.ndarray) -> np.ndarray:
        """Add up the outputs of each column, along the first axis."""
        return np.add.reduceat(by_output, self.starts, axis=0)


def well_filled_outputs(Z: sparse.csr_array, columns: Columns, word_rows: int) -> np.ndarray:
    """The outputs of a sparse matrix that are worth holding densely; at least one."""
    filled = np.bincount(Z.indices, minlength=Z.shape[1])
    least = np.where(columns.is_word, word_rows, 1)
    usable = np.flatnonzero(filled >= np.minimum(least, filled.max()))
    best = np.argsort(-filled[usable], kind="stable")[:MAX_SPARSE_OUTPUTS]
    return np.sort(usable[best])


def output_chunks(width: int, rows: int) -> list[slice]:
    """Groups of outputs small enough for the processor's cache."""
    return slices(width, max(1, CHUNK_CELLS // rows))


def normal_scores(Z: Matrix) -> np.ndarray:
    """Replace each value by the normal quantile of its rank in its column; ties share a rank.

    No unit, monotone recoding or outlier changes these. Returns them centred, as float32 of shape
    (outputs, rows).
    """
    from scipy.special import ndtri  # It would slow the service's start.

    rows, width = Z.shape
    by_doubled_rank = ndtri(np.arange(1, 2 * rows) / (2 * rows)).astype(np.float32)
    scores = np.empty((width, rows), np.float32)

    def fill(outputs: slice) -> None:
        places, ordered = _sorted_rows(np.array(Z[:, outputs].T, np.float64, order="C"))
        is_new = np.ones(ordered.shape, bool)
        np.not_equal(ordered[:, 1:], ordered[:, :-1], out=is_new[:, 1:])
        if is_new.all():
            ranked = by_doubled_rank[::2]
        else:
            starts = np.flatnonzero(is_new)
            ties = np.diff(starts, append=is_new.size)
            ranked = by_doubled_rank[2 * (starts % rows) + ties - 1].repeat(ties).reshape(-1, rows)
            ranked -= ranked.mean(axis=1, keepdims=True)
        scores[outputs].reshape(-1)[places] = ranked

    map_threads(fill, output_chunks(width, rows))
    return scores


def _sorted_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat positions that sort each row of float64 values, and the sorted rows.

    `sort` is several times as fast as `argsort`, so each value carries its position in its last
    bits. That can misplace values which differ only there, and a second sort mends those rows.
    """
    bits, last = values.view(np.int64), 2 ** values.shape[1].bit_length() - 1
    places = (bits >> 63) & (2**63 - 1)
    places ^= bits  # These integers are in the order of the floats.
    places &= ~last
    places |= np.arange(values.shape[1])
    places.sort(axis=1)
    places &= last
    places += np.arange(0, values.size, values.shape[1])[:, None]
    ordered = values.take(places)
    for row in np.flatnonzero((ordered[:, 1:] < ordered[:, :-1]).any(axis=1)):
        order = np.argsort(ordered[row], kind="stable")
        places[row], ordered[row] = places[row, order], ordered[row, order]
    return places, ordered


def ranked(Z: Matrix, columns: Columns) -> tuple[np.ndarray, Columns]:
    """Normal scores and their columns; of a sparse matrix, only its well-filled outputs."""
    if sparse.issparse(Z):
        outputs = well_filled_outputs(Z, columns, MIN_WORD_ROWS)
        columns = columns.select(outputs)
        Z = columns.dense(Z, outputs)
    return normal_scores(Z), columns


def equal_weights(variances: np.ndarray, columns: Columns) -> np.ndarray:
    """Factors for the outputs that give each varying column a total variance of 1."""
    totals = columns.totals(variances)
    return (np.where(totals > 0, totals, 1) ** -0.5)[columns.owner]


def equally_weighted(scores: np.ndarray, columns: Columns) -> Matrix:
    """Normal scores as rows for a kernel, in which a category or a text weighs as one number."""
    weights = equal_weights(np.vecdot(scores, scores) / scores.shape[1], columns)
    few = np.sort(scores[:, :: max(1, scores.shape[1] // 31)], axis=1)
    usual = few[:, [few.shape[1] // 2]]
    if len(scores) < SPARSE_WIDTH or np.mean(few != usual) > SPARSE_SHARE:
        return np.multiply(scores.T, weights, order="C")
    # Distances stay as they are when each output's usual score is moved to zero.
    outputs, rows = np.divmod(np.flatnonzero(scores != usual), scores.shape[1])
    values = (scores[outputs, rows] - usual[outputs, 0]) * weights[outputs]
    return sparse.csr_array((values, (rows, outputs)), scores.shape[::-1])
