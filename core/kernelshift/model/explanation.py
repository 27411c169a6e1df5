"""Why a model gave its answers, in terms of the user's own columns."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kernelshift.arrays import Matrix, dense, sample_rows
from kernelshift.errors import InvalidInput
from kernelshift.model.head import ClassHead, finite, winners
from kernelshift.model.scorer import Scorer
from kernelshift.model.shapley import Players, is_exact
from kernelshift.model.values import ValueHead
from kernelshift.parallel import map_threads, single_threaded_blas
from kernelshift.tables import Encoder

BACKGROUND_ROWS, FEWEST_BACKGROUND_ROWS = 48, 4
EVALUATIONS = 5000
"""With many columns, the background is smaller so as to take about so many scores for a row."""
MOST_COLUMNS = 2000
IMPORTANCE_ROWS, IMPORTANCE_COST = 64, 2e9
"""Columns are ranked on so many rows, or on as many as so many multiply-adds allow."""


class Explanation(NamedTuple):
    """A row's `baseline` and its `contributions`, one for each of `columns`, sum to its score."""

    columns: list[str]
    baseline: np.ndarray
    contributions: np.ndarray
    scores: np.ndarray
    """That of the second of two classes, of the predicted class among more, or the value."""


class Explainer:
    def __init__(
        self, encoder: Encoder, scorer: Scorer, head: ClassHead | ValueHead, usual: Matrix
    ) -> None:
        """Rows are explained by how they differ from the `usual` ones."""
        self.scorer, self.head, self.usual = scorer, head, usual
        widths = [span.stop - span.start for span in encoder.spans.values()]
        self.used, self.owners = list(encoder.spans), np.repeat(np.arange(len(widths)), widths)
        self.columns = [column.name for column in encoder.columns if column.kind != "id"]
        self.is_too_wide = (encoder.columns[0].width or len(self.used)) > MOST_COLUMNS
        if encoder.columns[0].width and not self.is_too_wide:  # A block's columns go by number.
            self.owners = np.arange(encoder.width)
            self.columns = self.used = list(map(str, self.owners))
        affordable = EVALUATIONS / 2 / len(self.used)
        rows = int(np.clip(affordable, FEWEST_BACKGROUND_ROWS, BACKGROUND_ROWS))
        rng = np.random.default_rng(0)
        self.players = Players(self.owners, sample_rows(usual, rows, rng), rng)

    @property
    def cost(self) -> int:
        """Roughly the multiply-adds that one row takes."""
        return self.players.evaluations * (self.scorer.cost + 10 * len(self.used))

    @single_threaded_blas()
    def explain(self, X: Matrix) -> Explanation:
        if self.is_too_wide:
            raise InvalidInput(f"A model of over {MOST_COLUMNS:,} columns cannot be explained.")
        X = sparse.csr_array(X) if sparse.issparse(self.usual) else dense(X)
        scores = finite(self.scorer.scores(X, self.head.scores))
        chosen, by_terms = winners(scores), is_exact(self.scorer)

        def of_row(row: int) -> np.ndarray:
            if by_terms and (direction := self._direction(chosen[row])) is not None:
                return self.players.by_terms(self.scorer, direction, X[[row]])
            scores_of = partial(self._scores, chosen[row])
            return self.players.by_scoring(scores_of, X[[row]]).mean(axis=0)

        contributions = np.zeros((len(scores), len(self.columns)))
        places = {name: place for place, name in enumerate(self.columns)}
        contributions[:, [places[name] for name in self.used]] = map_threads(
            of_row, range(len(scores))
        )
        scores = scores if scores.ndim == 1 else scores.max(axis=1)
        return Explanation(self.columns, scores - contributions.sum(axis=1), contributions, scores)

    def importance(self) -> list[dict[str, Any]]:
        """Each column's share of the contributions' mean size, largest first.

        Each row is set against one other, which is enough to rank the columns.
        """
        affordable = IMPORTANCE_COST * self.players.background.shape[0] / self.cost
        count = int(min(IMPORTANCE_ROWS, affordable))
        if self.is_too_wide or not count:
            return []
        rng = np.random.default_rng(0)
        first, second = rng.integers(self.usual.shape[0], size=(2, count))
        rows, others = self.usual[first], self.usual[second]
        chosen = winners(self.scorer.scores(rows, self.head.scores))
        sizes = np.zeros(len(self.used))
        for number in np.unique(chosen):
            own = np.flatnonzero(chosen == number)
            players = Players(self.owners, others[own], rng)
            contributions = players.by_scoring(partial(self._scores, number), rows[own])
            sizes += np.abs(contributions).sum(axis=0)
        shares = sizes / (sizes.sum() or 1)
        return [
            {"name": self.used[i], "share": float(shares[i])}
            for i in np.argsort(-shares, kind="stable")
        ]

    def _scores(self, chosen: int, X: Matrix) -> np.ndarray:
        scores = self.scorer.scores(X, self.head.scores)
        return scores if scores.ndim == 1 else scores[:, chosen]

    def _direction(self, chosen: int) -> np.ndarray | None:
        """The outputs' factors in the explained score, if that is linear in them."""
        head = self.head
        if isinstance(head, ValueHead):
            slopes = np.ones(1) if head.link is None else np.divide(*np.diff(head.link)[::-1])
            return slopes[:1] if np.allclose(slopes, slopes[0], atol=0) else None
        if len(head.classes) == 2:
            return np.array([1.0] if head.one_vs_one else [-1.0, 1.0])
        return None if head.one_vs_one else np.eye(len(head.classes))[chosen]
