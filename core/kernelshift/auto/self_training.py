"""Lets the target's own structure correct a first guess at its labels.

Each round, every target row is scored by a model of the source and of all the other target rows,
under their present labels. As a row is held out of its own score, a wrong guess does not confirm
itself, and as the source always takes part, the labels cannot drift far from it.
"""

import numpy as np
from scipy import sparse
from scipy.special import softmax

from kernelshift.learners import lapack
from kernelshift.learners.data import UNLABELLED
from kernelshift.learners.least_squares import damped_factor, held_out_misses, indicators
from kernelshift.methods.graph import NEIGHBOURS, neighbour_graph
from kernelshift.parallel import slices
from kernelshift.shift.proportions import towards

ROUNDS = 5
# Guessed labels are noisy, so this is higher than on the source alone.
JOINT_RIDGE = 0.3
# Adding a graph's Laplacian to the precision matrix, the graph deformation, turns a held-out score
# into a mean of the kernel's score and the neighbours' labels. This is the neighbours' part.
GRAPH_SHARE = 0.15


class SelfTraining:
    def __init__(self, K: np.ndarray, y: np.ndarray, n_classes: int) -> None:
        """K covers the source's rows, of classes y, and then the target's."""
        self.n_classes = n_classes
        self.Y = indicators(y, n_classes) - np.float32(1 / n_classes)
        # Of the inverse G in `least_squares`, only the target's rows are needed.
        self.factor = damped_factor(K, JOINT_RIDGE, 1)
        n = len(y)
        self.among_target = lapack.invert(self.factor[n:, n:].copy())
        source_alone = np.pad(self.Y, ((0, len(self.among_target)), (0, 0)))
        self.from_source = lapack.solve(self.factor, source_alone)[n:]
        self.neighbour_means = _neighbour_means(K[n:, n:].copy())

    def run(
        self, scores: np.ndarray, shares: np.ndarray | None = None, known: np.ndarray | None = None
    ) -> np.ndarray:
        """The target's class probabilities, starting from the labels that `scores` give.

        `shares` are its class shares and `known` its labels, as far as the user stated them.
        """
        G, diagonal = self.among_target, self.among_target.diagonal()[:, None]
        beliefs = indicators(scores.argmax(axis=1), self.n_classes)
        for _ in range(ROUNDS):
            if known is not None:
                rows = known != UNLABELLED
                beliefs[rows] = indicators(known[rows], self.n_classes)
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
        misses = held_out_misses(self.factor.copy(), np.vstack([self.Y, target]))
        return float(np.square(misses).sum(axis=1).mean())


def _neighbour_means(similarity: np.ndarray) -> sparse.csr_array:
    """The matrix that averages a value over each row's neighbours. Overwrites `similarity`."""
    count = len(similarity)
    k = min(NEIGHBOURS, count - 1)
    np.fill_diagonal(similarity, -1)
    strips = (similarity[rows] for rows in slices(count, 128))
    nearest = [np.argpartition(strip, count - k)[:, count - k :].copy() for strip in strips]
    graph = neighbour_graph(np.vstack(nearest), np.float32)
    # Rows that are near to very many others, as is common in high dimensions, count less.
    graph = graph * graph.sum(axis=0) ** -0.5
    return sparse.csr_array(graph / graph.sum(axis=1)[:, None])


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
