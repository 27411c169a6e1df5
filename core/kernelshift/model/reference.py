"""The samples that a model keeps, so that shift can be tested without the data sets."""

from functools import cached_property
from typing import Literal

import numpy as np
from pydantic.dataclasses import dataclass

from kernelshift.arrays import Array
from kernelshift.errors import InvalidInput
from kernelshift.tables import Encoded, Encoder
from kernelshift.tables.encoded import GAP, UNSEEN

Domain = Literal["source", "target"]
UNREAD_SHARE = 0.003
"""The share of labelled rows that may count as unusual for their gaps and unseen values."""


@dataclass(frozen=True)
class Reference:
    """Random rows of each domain, in their order. A monitor learns from that order."""

    source: Encoded
    source_classes: Array
    """The number of each source row's class; zeros if the labels are numeric."""
    held_out_scores: Array
    """Scores of random source rows, before any cut. A model scores its own rows too well."""
    target: Encoded | None = None
    held_out_classes: Array | None = None
    """The classes of the rows with those scores. Files of format 1 lack them."""

    @property
    def domain(self) -> Domain:
        """The domain that the model is meant for."""
        return "source" if self.target is None else "target"

    def rows(self, domain: Domain | None = None) -> Encoded:
        if (domain or self.domain) == "source":
            return self.source
        if self.target is None:
            raise InvalidInput('This model was trained without a target. Use the domain "source".')
        return self.target

    def has_unusual_gaps(self, unread: np.ndarray) -> np.ndarray:
        """Marks the rows whose unread cells the labelled rows did not prepare the model for.

        A cell's surprise is -log of how often its column is unread in that way. A row is marked if
        its greatest surprise, or their sum, is beyond that of nearly all labelled rows.
        """
        if self.source.unread is None:
            return np.asarray(unread.any(axis=1))
        return np.asarray((self._surprises(unread) > self._usual_surprises).any(axis=0))

    def _surprises(self, unread: np.ndarray) -> np.ndarray:
        cells = self._surprise_of_cell[unread, np.arange(unread.shape[1])]
        return np.array([cells.max(axis=1), cells.sum(axis=1)])

    @cached_property
    def _surprise_of_cell(self) -> np.ndarray:
        gaps, unseen = (np.mean(self.source.unread == state, axis=0) for state in (GAP, UNSEEN))
        return -np.log(np.maximum([np.ones(len(gaps)), gaps, unseen], 1e-300))

    @cached_property
    def _usual_surprises(self) -> np.ndarray:
        assert self.source.unread is not None
        surprises = self._surprises(self.source.unread)
        return np.quantile(surprises, 1 - UNREAD_SHARE, axis=1, method="higher")[:, None] + 1e-9

    def check(self, encoder: Encoder, n_classes: int) -> None:
        """Raise ValueError unless the samples fit the encoder and the classes."""
        for rows in [self.source] if self.target is None else [self.source, self.target]:
            if rows.X.shape[1:] != (encoder.width,) or not len(rows):
                raise ValueError(f"a reference sample has shape {rows.X.shape}")
            unread = rows.cells(len(encoder.spans))
            fits = unread.shape == (len(rows), len(encoder.spans)) and unread.dtype == np.uint8
            if not fits or unread.max() > UNSEEN:
                raise ValueError("a reference sample's unread cells do not fit it")
        labels, scores = self.source_classes, self.held_out_scores
        known = labels.dtype.kind == "i" and np.isin(labels, np.arange(n_classes or 1)).all()
        if labels.shape != (len(self.source),) or not known:
            raise ValueError("the reference sample's classes do not fit it")
        if scores.shape[1:] != (() if n_classes <= 2 else (n_classes,)):
            raise ValueError("the held-out scores do not fit the classes")
        if self.held_out_classes is not None and self.held_out_classes.shape != scores.shape[:1]:
            raise ValueError("the held-out classes do not fit their scores")
