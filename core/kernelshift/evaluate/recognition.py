"""Which labelled rows a model was trained on, as opposed to new ones that look the same.

A row's keys are the fingerprint of its features, and then one of each of its identifiers.
"""

import numpy as np
import pyarrow as pa
from scipy import sparse

from kernelshift.arrays import Matrix
from kernelshift.fingerprint import fingerprints
from kernelshift.model import Model
from kernelshift.tables import Encoder, Table, concat

NO_IDENTIFIER = 0
SIGNIFICANT = 3.0
"""This many standard deviations are beyond chance."""
FINE_ROWS = 100
"""A feature that tells nearly all of so many distinct rows apart is a fine measurement."""
COMMON_SHARE = 0.02


def row_keys(encoder: Encoder, table: Table, X: Matrix) -> np.ndarray:
    """The keys of a table's rows, whose features are X."""
    columns = [column for column in encoder.columns if column.kind == "id"]
    table = concat([table.without_labels()], columns) if columns else table
    identifiers = (text_fingerprints(table.cells(column.name)) for column in columns)
    return np.column_stack([fingerprints(encoder.without_meaning(X)), *identifiers])


def text_fingerprints(cells: pa.ChunkedArray) -> np.ndarray:
    """Each text counts as a sparse row of its bytes, so a missing one gets NO_IDENTIFIER."""
    if not len(cells):
        return np.empty(0, np.uint64)
    texts = pa.concat_arrays(cells.cast(pa.large_string()).fill_null("").chunks)  # A fresh copy.
    _, offsets, content = texts.buffers()
    starts = np.frombuffer(offsets, np.int64, len(texts) + 1)
    values = np.frombuffer(content or b"", np.uint8, starts[-1])
    places = np.arange(len(values)) - np.repeat(starts[:-1], np.diff(starts))
    shape = (len(texts), places.max(initial=0) + 1)
    return fingerprints(sparse.csr_array((values, places, starts), shape))


def trained_on(model: Model, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Marks the training rows among a whole table's, and the other rows that equal one.

    An equal row is a training row if its identifier says so, or if chance cannot explain it.
    """
    prints = keys[:, 0]
    equal = np.isin(prints, model.training_fingerprints)
    if not equal.any():
        return equal, equal
    source = model.encoder.without_meaning(model.reference.source.X)
    known, first, copies = np.unique(fingerprints(source), return_index=True, return_counts=True)
    shares = copies / copies.sum()
    if _has_fine_feature(source[first]):  # Only a commonplace row, as of zeros, comes again.
        trained = equal & ~np.isin(prints, known[(shares > COMMON_SHARE) & (copies > 2)])
    else:
        # A new row equals a training row about as often as one of those equals another.
        sampled = min(1, len(known) / len(model.training_fingerprints))
        chance = 1 - float(np.sum(copies == 1) / copies.sum()) ** (1 / sampled)
        trained = equal & _is_beyond_chance(equal, chance)
    if (stored := model.training_identifiers) is not None:
        for own, given in zip(stored.T[1:], keys.T[1:], strict=True):
            is_known = np.isin(given, own) & (given != NO_IDENTIFIER)
            is_same = is_known & np.isin(given ^ prints, own ^ stored[:, 0])
            # Files that each count their rows from 1 share identifiers, but not their values.
            if is_same.sum() > is_known.sum() * (1 + shares @ shares) / 2:
                trained |= is_same
    return trained, equal & ~trained


def _has_fine_feature(distinct_rows: Matrix) -> bool:
    if sparse.issparse(distinct_rows) or len(distinct_rows) < FINE_ROWS:
        return False
    steps = np.diff(np.sort(distinct_rows, axis=0), axis=0)
    # A lone feature tells distinct rows apart whatever it is.
    varying = np.count_nonzero(steps, axis=0)
    return bool(np.count_nonzero(varying) > 1 and varying.max() > 0.8 * len(steps))


def _is_beyond_chance(equal: np.ndarray, chance: float) -> bool:
    """Whether chance explains under half of the matches, or all rows match against the odds."""
    expected = chance * len(equal)
    if equal.all() and chance ** len(equal) < 1e-9 and chance < 0.9:
        return True
    return bool(equal.sum() > 2 * expected + SIGNIFICANT * np.sqrt(expected))
