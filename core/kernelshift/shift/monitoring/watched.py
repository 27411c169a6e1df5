"""Which outputs a monitor watches, and the units in which it compares them."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from kernelshift.arrays import Matrix
from kernelshift.errors import InvalidInput
from kernelshift.shift.columns import Columns, equal_weights, well_filled_outputs
from kernelshift.tables import Column, Encoded, Encoder, feature_columns


class Watched:
    """The outputs of X that are watched. `(values - centre) * factor` is free of units."""

    def __init__(self, X: Matrix, encoder: Encoder, ignore: Sequence[str]) -> None:
        kept = feature_columns([encoder.columns], None, ignore=ignore)
        self.outputs = _watched_outputs(X, encoder, kept)
        names = {column.name for column in kept}
        self.names = [name for name in encoder.spans if name in names]
        """The columns whose gaps and unseen values count. Dates are among them."""
        self._places = [i for i, name in enumerate(encoder.spans) if name in names]
        self.columns = Columns.of(encoder).select(self.outputs)
        values = self.values(X).astype(float)
        self.centre = np.median(values, axis=0)
        bounded = encoder.indicators[self.outputs] | (sparse.issparse(X) & (self.centre == 0))
        self.factor = _scale_factors(values - self.centre, bounded, self.columns)

    def values(self, X: Matrix) -> np.ndarray:
        """The watched outputs of encoded rows."""
        return self.columns.dense(X, self.outputs)

    def unread(self, rows: Encoded) -> np.ndarray | None:
        return None if rows.unread is None else rows.unread[:, self._places]


def _watched_outputs(X: Matrix, encoder: Encoder, columns: Sequence[Column]) -> np.ndarray:
    watched = np.zeros(encoder.width, bool)
    for column in columns:
        if column.kind != "date" and column.name in encoder.spans:
            watched[encoder.spans[column.name]] = True
    outputs = np.flatnonzero(watched)
    if not len(outputs):
        raise InvalidInput("No column is left to watch: each is a date, an identifier or ignored.")
    if sparse.issparse(X):
        # Two of these rows put a word in the vocabulary, whatever the reference's rows hold.
        return outputs[well_filled_outputs(X[:, outputs], Columns.of(encoder).select(outputs), 2)]
    return outputs


def _scale_factors(deviations: np.ndarray, bounded: np.ndarray, columns: Columns) -> np.ndarray:
    """Give each column variance 1, whatever its unit and its outliers.

    Outputs that are `bounded`, or mostly zero, go by their largest value instead: standardising
    would let one rare word outweigh a whole row.
    """
    trimmed = deviations.clip(*np.quantile(deviations, [0.01, 0.99], axis=0))
    spread, largest = trimmed.std(axis=0), np.abs(deviations).max(axis=0)
    by_spread = ~bounded & (spread > 1e-6 * largest)
    # In a column that never varied, any change is a large one.
    unit = np.where(by_spread, spread, np.where(largest > 0, largest, np.where(bounded, 1, 1e-6)))
    variances = (np.where(by_spread, trimmed, deviations) / unit).var(axis=0)
    weights = np.where(columns.widths[columns.owner] > 1, equal_weights(variances, columns), 1)
    return weights / unit
