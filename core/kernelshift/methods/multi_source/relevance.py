"""Each source's weight, by its distance from the target and by what labels reveal."""

from dataclasses import dataclass

import numpy as np

from kernelshift.learners.folds import stratified_sample
from kernelshift.model.head import one_vs_one_scores, winners
from kernelshift.solver import Gram, solve_svm

PROBE_ROWS = 1500
PROBE_C = 3.0
PROBE_TOL = 0.01
# Each source starts with the credit of this many target rows that agree with it.
PRIOR_ROWS = 2
# No source is trusted less than this share of the best.
MIN_TRUST = 0.002
# If even the best source is trusted less than this, the sources together lose weight.
FULL_TRUST = 0.1


def relevance(mmd2: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """g, which sums to 1 unless the labels speak against every source."""
    closeness = np.exp(-mmd2 / (mmd2.mean() or 1))
    best = max(trust.max(), MIN_TRUST * FULL_TRUST)
    # Squaring leaves little to an unrelated source, which agrees with few rows by chance.
    g = closeness * np.maximum(np.square(trust.clip(0) / best), MIN_TRUST)
    # An outlier among many sources would get a weight too small to divide by.
    g = np.maximum(g, 1e-6 * g.max())
    return g / g.sum() * min(1, best / FULL_TRUST)


@dataclass(frozen=True)
class Probes:
    """What each source's own SVM makes of the labelled target rows."""

    outputs: list[np.ndarray]
    """The outputs of each source's SVM, of shape (rows, pairs)."""
    knows: np.ndarray
    """Whether each source has both classes of each pair, of shape (sources, pairs)."""
    y: np.ndarray
    n_classes: int
    usual_agreement: float
    """The most that any of these SVMs reaches on its own training rows."""
    support_share: float

    @classmethod
    def of(
        cls,
        gram: Gram,
        y: np.ndarray,
        n_classes: int,
        sources: list[np.ndarray],
        target: np.ndarray,
        rng: np.random.Generator,
    ) -> "Probes":
        """`sources` and `target` are positions in `gram`."""
        first, second = np.triu_indices(n_classes, 1)
        outputs, knows, usual, support = [], [], 0.0, []
        for source in sources:
            rows = source[stratified_sample(y[source], PROBE_ROWS, rng)[0]]
            both = np.append(rows, target)
            part, classes, own = gram.take(both), y[both], np.arange(len(rows))
            sizes = np.bincount(y[rows], minlength=n_classes)
            # Balanced, so that a rare class is not simply given up, and free of the kernel's scale.
            C = np.zeros(len(both))
            C[own] = PROBE_C * sizes[sizes > 0].mean() / sizes[y[rows]]
            C /= part.diagonal[own].mean() or 1
            duals = solve_svm(part, classes, C, n_classes, tol=PROBE_TOL)
            scores = duals.outputs(part, classes, np.arange(len(both)))
            outputs.append(scores[len(rows) :])
            knows.append((sizes[first] > 0) & (sizes[second] > 0))
            usual = max(usual, _agreement(scores[own], y[rows], n_classes, knows[-1])[0])
            support.append(len(np.unique(duals.coef.indices)) / len(rows))
        return cls(outputs, np.array(knows), y[target], n_classes, usual, float(np.mean(support)))

    def trust(self, visible: np.ndarray) -> np.ndarray:
        """About 1 if these rows agree with a source, 0 if it is unrelated, less if flipped."""
        trust = np.ones(len(self.outputs))
        for source, (outputs, knows) in enumerate(zip(self.outputs, self.knows, strict=True)):
            agreement, rows = _agreement(outputs[visible], self.y[visible], self.n_classes, knows)
            if self.usual_agreement > 0:
                evidence = rows * agreement / self.usual_agreement
                trust[source] = (evidence + PRIOR_ROWS) / (rows + PRIOR_ROWS)
        return trust

    def accuracies(self) -> list[float]:
        """Each source's balanced accuracy on the rows."""
        sizes = np.bincount(self.y)
        weight = 1 / sizes[self.y] / np.count_nonzero(sizes)
        predicted = (
            winners(one_vs_one_scores(outputs, self.n_classes)) for outputs in self.outputs
        )
        return [float(weight @ (labels == self.y)) for labels in predicted]


def _agreement(
    outputs: np.ndarray, y: np.ndarray, n_classes: int, knows: np.ndarray
) -> tuple[float, int]:
    """How far the scores separate the classes, from -1 to 1, and how many rows show it.

    This is balanced accuracy with soft decisions, which few rows estimate more steadily. The scores
    are centred between the classes, since the target will have a bias of its own.
    """
    first, second = np.triu_indices(n_classes, 1)
    sizes = np.bincount(y, minlength=n_classes)
    sides = (sizes[first] > 0).astype(int) + (sizes[second] > 0)
    pairs = np.flatnonzero(knows & (sides == 2))
    if not (are_full := len(pairs) > 0):
        pairs = np.flatnonzero(knows & (sides == 1))
    if not len(pairs):
        return 0.0, 0
    # An entry for each row in each of its pairs. It counts as a share of its class there.
    rows, place = np.nonzero((y[:, None] == first[pairs]) | (y[:, None] == second[pairs]))
    scores, share = outputs[rows, pairs[place]], 1 / (sizes[y[rows]] * sides[pairs[place]])
    if are_full:
        scores = scores - np.bincount(place, share * scores)[place]
    signs = np.where(y[rows] == second[pairs[place]], 1, -1)
    return float(share @ (signs * scores.clip(-1, 1))) / len(pairs), len(np.unique(rows))
