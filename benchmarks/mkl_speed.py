"""Multiple kernel learning at 3,000 rows and 10 kernels, beside its peers.

    python -m benchmarks.mkl_speed [--repeats 1] [--algorithms NAME ...] [PART OF A CASE'S NAME ...]

EasyMKL runs beside MKLpy's. The other margin methods run beside our own loops with scikit-learn's
SVC in place of our SVM. Ours start from the rows. The peers' kernel matrices are timed apart.

The time for those matrices varies tenfold between equal cases, so the ratio to the peer's fit alone
is the safer figure. EasyMKL's weights differ a little, as MKLpy sums the kernels where we average
them, which changes the meaning of `lam`.
"""

import argparse
import json
import subprocess
import tempfile
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import sklearn
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import SVC

from benchmarks.cases import synthetic
from benchmarks.common import best_time, load_domain, print_hardware, print_table
from benchmarks.environments import peer_python
from kernelshift import MKLClassifier
from kernelshift.kernels.composite import columns_of, unwrapped
from kernelshift.methods.contrasts import marginal
from kernelshift.methods.mkl import descent, generalized, norms, simplex
from kernelshift.methods.mkl.params import MKLParams

ROWS = 3000
BANDWIDTHS = [{"widths": np.geomspace(0.25, 4, 10).tolist()}]
LOOPS = {
    "simple_mkl": simplex.simple_mkl,
    "lp": norms.lp,
    "elastic_net": norms.elastic_net,
    "dtmkl": simplex.dtmkl,
}
ALGORITHMS = [*LOOPS, "gmkl", "easy_mkl"]


def synthetic_case(columns, kernels):
    case = synthetic(ROWS, columns, test_rows=ROWS)
    return case.X.astype(float), case.y, case.X_test + 0.3, kernels


def digits_case():
    (X, digits), (target, _) = load_domain("usps/train"), load_domain("usps/test")
    return X[:ROWS].astype(float), digits[:ROWS] % 2, target, BANDWIDTHS


CASES = {
    "20 columns, 10 bandwidths": lambda: synthetic_case(20, BANDWIDTHS),
    "40 columns, 10 groups": lambda: synthetic_case(
        40, [{"columns": range(first, first + 4)} for first in range(0, 40, 4)]
    ),
    "USPS odd or even, 10 bandwidths": digits_case,
}


@dataclass(eq=False)
class LibSVM:
    """What the loops ask of `kernelshift.methods.mkl.svm.SVM`."""

    task: SimpleNamespace
    weights: np.ndarray

    def at(self, weights):
        return replace(self, weights=weights)

    @cached_property
    def K(self):
        return np.tensordot(self.weights, self.task.matrices, 1)

    @cached_property
    def c(self):
        svc = SVC(kernel="precomputed").fit(self.K, self.task.y)
        c = np.zeros(ROWS)
        c[svc.support_] = svc.dual_coef_[0]
        return c

    @cached_property
    def objective(self):
        return np.abs(self.c).sum() - self.c @ self.K @ self.c / 2

    @cached_property
    def squared_norms(self):
        return (self.task.matrices.reshape(-1, ROWS) @ self.c).reshape(-1, ROWS) @ self.c

    def combination(self, **report):
        return self.weights, self.objective


class LibSVMOnProduct(LibSVM):
    """The task's matrices are the kernels' logarithms."""

    @cached_property
    def K(self):
        return np.exp(np.tensordot(self.weights, self.task.matrices, 1))

    @cached_property
    def squared_norms(self):
        return np.tensordot(self.task.matrices, self.K * np.outer(self.c, self.c), 2)


def peer_matrices(X, ours):
    """With our bandwidths and scales, and each group's distances computed once."""
    matrices, distances = np.empty((10, ROWS, ROWS)), {}
    for K, kernel, scale in zip(matrices, ours.kernels_, ours.kernel_scales_, strict=True):
        rbf, spans = unwrapped(kernel)
        if spans not in distances:
            group = X[:, columns_of(spans, X.shape[1])]
            distances = {spans: euclidean_distances(group, squared=True)}
        np.multiply(distances[spans], -rbf.gamma, out=K)
        if ours.algorithm != "gmkl":
            np.exp(K, out=K)
            K *= scale
    return matrices


def peer_loop(algorithm, task, ours):
    if algorithm == "gmkl":
        objective = generalized.PenalisedSum(task, 1, ours.report_["penalty"])
        start = LibSVMOnProduct(task, task.bank.uniform)
        return descent.descend(objective, start.weights, start)[0].svm.combination()
    with patch.object(simplex, "SVM", LibSVM), patch.object(norms, "SVM", LibSVM):
        return LOOPS[algorithm](task)


class PeerBank(list):
    uniform = np.full(10, 0.1)

    def keep_distances(self):
        pass


def mklpy(matrices, y, repeats):
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "K.npy"), matrices)
        np.save(Path(folder, "y.npy"), y)
        script = Path(__file__).parent / "peers" / "mklpy_easy_mkl.py"
        command = [peer_python("mklpy"), "-Wignore", script, folder, str(repeats)]
        return json.loads(subprocess.check_output(command))


def measure(name, algorithms, repeats):
    X, y, target, kernels = CASES[name]()
    for algorithm in algorithms:
        ours = MKLClassifier(algorithm, kernels=kernels)
        given = {"X_target": target} if algorithm == "dtmkl" else {}
        seconds, _ = best_time(lambda ours=ours, given=given: ours.fit(X, y, **given), repeats + 1)
        building, matrices = best_time(partial(peer_matrices, X, ours), repeats)
        if algorithm == "easy_mkl":
            peer, weights = mklpy(matrices, y, repeats)
            versus = ""
        else:
            mmd2 = np.array([kernel.get("mmd2", 0) for kernel in ours.report_["kernels"]])
            task = SimpleNamespace(
                bank=PeerBank(ours.kernels_),
                params=MKLParams(),
                matrices=matrices,
                y=y,
                mmd2=mmd2,
                contrast=marginal(np.ones(ROWS), len(target))[:, 0],
            )
            with sklearn.config_context(assume_finite=True):
                peer, (weights, J) = best_time(partial(peer_loop, algorithm, task, ours), repeats)
            versus = f"{ours.report_['svm_objective'] / J:.4f}"
        yield {
            "Case": name,
            "Algorithm": f"`{algorithm}`",
            "Ours, s": seconds,
            "Peer's matrices, s": building,
            "Peer's fit, s": peer,
            "Times faster": (building + peer) / seconds,
            "Than its fit alone": peer / seconds,
            "J, ours over the peer's": versus,
            "Largest difference in weights": f"{np.abs(weights - ours.kernel_weights_).max():.3f}",
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[""])
    parser.add_argument("--algorithms", nargs="+", default=ALGORITHMS, choices=ALGORITHMS)
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    print_hardware()
    for name in CASES:
        if any(part in name for part in arguments.names):
            print_table(list(measure(name, arguments.algorithms, arguments.repeats)))


if __name__ == "__main__":
    main()
