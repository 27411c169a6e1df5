"""Weights by a fixed rule, or by how well each kernel suits the labels, and then one SVM."""

from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from kernelshift import progress
from kernelshift.errors import InvalidInput
from kernelshift.kernels.composite import Pairwise, Sum, spans_of
from kernelshift.learners.folds import out_of_fold, stratified_folds
from kernelshift.learners.svm.dual import fold_scorer
from kernelshift.methods.mkl.bank import Bank, RowBank, Tiles
from kernelshift.methods.mkl.svm import CombinedSVM
from kernelshift.methods.mkl.task import Combination, Task, shares
from kernelshift.model.head import winners

# Each measure is an average, which more rows than these would hardly change.
ACCURACY_ROWS = 2000
ALIGNMENT_ROWS = 4000
DEFAULT_MARGIN = 0.01


def accuracy(task: Task) -> Combination:
    """Weigh each kernel by its cross-validated accuracy less delta (Tanabe et al., 2008)."""
    rows, cost = task.sample(ACCURACY_ROWS)
    y, params = task.y[rows], task.params
    folds = stratified_folds(y, task.data.groups[rows], task.rng())
    accuracies = np.zeros(len(task.bank))
    for number, alone in enumerate(np.eye(len(task.bank))):
        progress.report("scoring kernels", 0.8 * number / len(task.bank))
        gram, C = task.bank.gram(alone).take(rows).cached(), params.C * task.cost[rows]
        score_fold = fold_scorer(gram, y, C, task.n_classes, tol=params.tol, chained=True)
        scores = out_of_fold(folds, score_fold)[1]
        accuracies[number] = np.average(winners(scores) == y, weights=cost)

    delta = accuracies.min() - DEFAULT_MARGIN if params.delta is None else params.delta
    if delta >= accuracies.max():
        raise InvalidInput(
            f"delta is {delta}, but the best kernel's accuracy is {accuracies.max():.3f}. Lower it."
        )
    return CombinedSVM(task, shares(accuracies - delta)).combination(
        by_kernel={"accuracy": accuracies}
    )


def alignment(task: Task) -> Combination:
    """Weigh each kernel by its alignment with the labels' kernel (Qiu and Lane, 2009)."""
    inner = _inner_products(task, centred=False)
    alignments = _cosines(inner)
    return CombinedSVM(task, shares(alignments)).combination(by_kernel={"alignment": alignments})


def centered_alignment(task: Task) -> Combination:
    """The sum whose centred alignment is largest (Cortes et al., 2012): min v'Tv - 2t'v, v >= 0."""
    inner = _inner_products(task, centred=True)
    # With R'R = inner, that is the least-squares fit of R's last column by the others.
    eigenvalues, V = np.linalg.eigh(inner)
    R = np.sqrt(np.maximum(eigenvalues, 0))[:, None] * V.T
    weights = shares(nnls(R[:, :-1], R[:, -1], maxiter=100 * len(R))[0])
    pair = np.array([[*weights, 0], [*0 * weights, 1]])
    return CombinedSVM(task, weights).combination(
        alignment=_cosines(pair @ inner @ pair.T)[0], by_kernel={"alignment": _cosines(inner)}
    )


def _inner_products(task: Task, centred: bool) -> np.ndarray:
    """The Frobenius products among the K_m and, last, YY'. Rows count by their cost."""
    bank, (rows, cost) = task.bank, task.sample(ALIGNMENT_ROWS)
    progress.report("aligning kernels", 0.1)
    share = cost / cost.sum()
    Y = np.eye(task.n_classes)[task.y[rows]]
    if task.n_classes == 2:
        Y = Y @ [[-1.0], [1.0]]
    offsets = np.zeros((len(bank), len(rows)))
    if centred:
        Y = Y - share @ Y
        means = bank.products(rows, share) / bank.scales[:, None]
        offsets = means - (means @ share)[:, None] / 2
    Y, offsets, root = (
        part.astype(bank.dtype) for part in (Y, offsets, np.sqrt(cost / cost.mean()))
    )
    scales = np.append(bank.scales, 1)

    def products(a: slice, b: slice, tiles: Tiles) -> np.ndarray:
        labels = Y[a] @ Y[b].T
        stack = np.empty((len(scales), *labels.shape), labels.dtype)
        stack[-1] = labels
        for number, tile in tiles:
            np.subtract(tile, offsets[number, a, None], out=stack[number])
            stack[number] -= offsets[number, b]
        stack *= np.outer(root[a], root[b])
        flat = stack.reshape(len(stack), -1)
        return flat @ flat.T

    return bank.sum_over_tiles(rows, products) * np.outer(scales, scales) / len(rows) ** 2


def _cosines(inner: np.ndarray) -> np.ndarray:
    """The cosine of each matrix with the last."""
    lengths = np.sqrt(inner.diagonal()[:-1] * inner[-1, -1])
    return inner[-1, :-1] / np.where(lengths > 0, lengths, 1)


def mean(task: Task) -> Combination:
    return CombinedSVM(task, task.bank.uniform).combination()


def product(task: Task) -> Combination:
    """The weights are exponents, so each is 1."""
    return _svm_on(task, task.bank.multiplied()).combination(np.ones(len(task.bank)))


def pairwise(task: Task) -> Combination:
    """Members are compared by the mean of the bank, which sees the first member's features."""
    bank = task.bank
    assert isinstance(bank, RowBank)
    assert task.pair is not None
    between_members = Sum(bank.kernels, tuple(bank.uniform * bank.scales))
    kernel = Pairwise(between_members, spans_of(task.pair[0]), spans_of(task.pair[1]))
    return _svm_on(task, bank.only(kernel)).combination(bank.uniform)


def _svm_on(task: Task, single: Bank) -> CombinedSVM:
    single, _ = single.normalised(len(task.data.y), task.rng())
    return CombinedSVM(replace(task, bank=single), np.ones(1))
