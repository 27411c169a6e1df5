"""Fixed rules: nothing is learned but the SVM."""

from dataclasses import replace

import numpy as np

from kernelshift.kernels.composite import Pairwise, Sum, spans_of
from kernelshift.methods.mkl.bank import Bank, RowBank
from kernelshift.methods.mkl.svm import CombinedSVM
from kernelshift.methods.mkl.task import Combination, Task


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
