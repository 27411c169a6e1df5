"""Lets the target's own structure correct a first guess at its labels.

Each round, every target row is scored by a model of the source and of all the other target rows,
under their present labels. As a row is held out of its own score, a wrong guess does not confirm
itself, and as the source always takes part, the labels cannot drift far from it.
"""

import numpy as np
from scipy.special import softmax

from kernelshift.auto.views import Geometry
from kernelshift.learners.data import UNLABELLED
from kernelshift.learners.least_squares import indicators, inverse_root
from kernelshift.shift.proportions import towards

ROUNDS = 5
# Guessed labels are noisy, so this is higher than on the source alone.
JOINT_RIDGE = 0.3
# Adding a graph's Laplacian to the precision matrix, the graph deformation, turns a held-out score
# into a mean of the kernel's score and the neighbours' labels. This is the neighbours' part.
GRAPH_SHARE = 0.15


class SelfTraining:
    def __init__(self, geometry: Geometry, y: np.ndarray, n_classes: int) -> None:
        self.n_classes = n_classes
        self.Y = indicators(y, n_classes) - np.float32(1 / n_classes)
        # In the notation of `ridge`, G = W'W. Only its diagonal and its target rows are needed.
        self.W = W = inverse_root(geometry.K, JOINT_RIDGE)
        self.diagonal = np.einsum("ij,ij->j", W, W)[:, None]
        n = len(y)
        self.among_target = W[n:, n:].T @ W[n:, n:]
        self.from_source = W[n:, n:].T @ (W[n:, :n] @ self.Y)
        self.neighbour_means = geometry.neighbour_means()

    def run(
        self, scores: np.ndarray, shares: np.ndarray | None = None, known: np.ndarray | None = None
    ) -> np.ndarray:
        """The target's class probabilities, starting from the labels that `scores` give.

        `shares` are its class shares and `known` its labels, as far as the user stated them.
        """
        G, diagonal = self.among_target, self.diagonal[len(self.Y) :]
        beliefs = indicators(scores.argmax(axis=1), self.n_classes)
        for _ in range(ROUNDS):
            if known is not None:
                beliefs[known != UNLABELLED] = indicators(
                    known[known != UNLABELLED], self.n_classes
                )
            Y = beliefs - np.float32(1 / self.n_classes)
            held_out = Y - (G @ Y + self.from_source) / diagonal
            smoothed = (1 - GRAPH_SHARE) * held_out + GRAPH_SHARE * (self.neighbour_means @ Y)
            beliefs = _probabilities(smoothed, beliefs)
            if shares is not None:
                beliefs = towards(beliefs, shares)
            beliefs = beliefs.astype(np.float32)
        return beliefs

    def misfit(self, labels: np.ndarray) -> float:
        """The held-out squared error over both domains, if the target has these labels."""
        target = indicators(labels, self.n_classes) - np.float32(1 / self.n_classes)
        misses = self.W.T @ (self.W @ np.vstack([self.Y, target])) / self.diagonal
        return float(np.square(misses).sum(axis=1).mean())


def _probabilities(scores: np.ndarray, beliefs: np.ndarray) -> np.ndarray:
    """One EM step of a Gaussian mixture on the scores, met halfway by the scores as they are.

    The mixture has free means and shares, so it finds the gap between the classes even if the
    scores are offset or one class is rare. Left alone, it lets small classes wander.
    """
    count, n_classes = scores.shape
    centred = scores.astype(np.float64) - scores.mean(axis=0)
    sizes = beliefs.sum(axis=0, dtype=np.float64) + 1e-6
    shares = sizes / count
    means = beliefs.T @ centred / sizes[:, None]
    lengths = np.square(means).sum(axis=1)
    within = np.square(centred).sum() / count - shares @ lengths
    variance = max(within / (n_classes - 1), 1e-6)
    mixture = (centred @ means.T - lengths / 2) / variance + np.log(shares)
    # How much higher a class's own score is among its rows than among the others.
    lead = shares @ means.diagonal() / max(1 - shares @ shares, 0.01)
    return softmax((mixture + max(lead, 0.01) / variance * scores) / 2, axis=1)
