"""Fixed rules: nothing is learned but the SVM."""

from dataclasses import replace

import numpy as np

from kernelshift.kernels.composite import Pairwise, Sum, spans_of
from kernelshift.mkl.bank import Bank, RowBank
from kernelshift.mkl.svm import SVM
from kernelshift.mkl.task import Learned, Task


def mean(task: Task) -> Learned:
    return SVM(task, task.bank.uniform).learned()


def product(task: Task) -> Learned:
    """The weights are exponents, so each is 1."""
    return _svm_on(task, task.bank.multiplied()).learned(np.ones(len(task.bank)))


def pairwise(task: Task) -> Learned:
    """Members are compared by the mean of the bank, which sees the first member's features."""
    bank = task.bank
    assert isinstance(bank, RowBank)
    assert task.pair is not None
    between_members = Sum(bank.kernels, tuple(bank.uniform * bank.scales))
    kernel = Pairwise(between_members, spans_of(task.pair[0]), spans_of(task.pair[1]))
    return _svm_on(task, bank.only(kernel)).learned(bank.uniform)


def _svm_on(task: Task, single: Bank) -> SVM:
    single, _ = single.normalised(len(task.data.y), task.rng())
    return SVM(replace(task, bank=single), np.ones(1))
