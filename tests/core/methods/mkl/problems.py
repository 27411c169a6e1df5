"""Small problems, and kernel matrices computed by scikit-learn."""

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from kernelshift import MKLClassifier
from kernelshift.learners.data import TrainingData
from kernelshift.methods.mkl.fitting import set_up
from kernelshift.methods.mkl.params import MKLParams
from kernelshift.tables import Encoded, Encoder

GAMMAS = (0.05, 0.4, 0.5)
COLUMNS = ([0, 1, 2, 3], [0, 1, 2, 3], [0, 1])
BANK = [{"gamma": g, "columns": c} for g, c in zip(GAMMAS, COLUMNS, strict=True)]


def blobs(rows=60, n_classes=2, seed=0, shift=0.0, distance=1.2):
    """Classes that differ in the first two of four columns."""
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % n_classes
    angle = 2 * np.pi * y / n_classes + 0.5
    X = rng.normal(size=(rows, 4)) + shift * np.array([0.5, 0, 1, 0])
    X[:, :2] += distance * np.column_stack([np.cos(angle), np.sin(angle)])
    return X, y


def matrices(A, B, source=None):
    """BANK between A and B; with `source`, scaled to unit variance on it."""
    K = np.array([rbf_kernel(A[:, c], B[:, c], g) for g, c in zip(GAMMAS, COLUMNS, strict=True)])
    if source is None:
        return K
    return K / (1 - matrices(source, source).mean(axis=(1, 2)))[:, None, None]


def combine(weights, K):
    return np.tensordot(weights, K, 1)


def exact(algorithm, **params):
    return MKLClassifier(algorithm, **{"kernels": BANK, "tol": 1e-10} | params)


def make_task(X, y, X_target=None, **params):
    params = MKLParams.checked({"kernels": BANK, "tol": 1e-11, "scaling": "none"} | params)
    target = None if X_target is None else Encoded(X_target)
    data = TrainingData.of(Encoder.numeric(X.shape[1]), params, Encoded(X), y, None, target)
    return set_up(data, params, np.random.default_rng(0))


def central_differences(function, point, step=1e-5):
    steps = step * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [(function(point + h) - function(point - h)) / (2 * step) for h in steps]
    return np.reshape(slopes, point.shape)
