"""Multiple kernel learning as a method: prepare a task, run its algorithm, and report."""

from pkgutil import resolve_name

import numpy as np

from kernelshift import progress
from kernelshift.kernels import Linear
from kernelshift.kernels.composite import unwrapped
from kernelshift.learners import Fit
from kernelshift.learners.data import TrainingData
from kernelshift.methods.mkl import ALGORITHMS
from kernelshift.methods.mkl.params import MKLParams
from kernelshift.methods.mkl.preparation import set_up
from kernelshift.methods.mkl.task import Combination, Task
from kernelshift.model.scaling import Scaling
from kernelshift.model.scorer import Scorer
from kernelshift.model.term import Term
from kernelshift.report import Report


def fit_mkl(
    data: TrainingData,
    params: MKLParams,
    rng: np.random.Generator,
    matrices: list[np.ndarray] | None = None,
) -> Fit:
    """With `matrices`, the scorer is the bias alone, and the terms are left to the estimator."""
    progress.report("preparing kernels", 0.0)
    task = set_up(data, params, rng, matrices)
    learn = resolve_name(f"kernelshift.methods.mkl.{ALGORITHMS[params.algorithm].learn}")
    with progress.part(0.05, 1):
        combination: Combination = learn(task)

    terms, matrix_terms = (combination.terms, []) if matrices is None else ([], combination.terms)
    terms = terms or [linear_term(np.zeros((len(combination.bias), data.X.shape[1])))]
    scorer = Scorer(tuple(terms), combination.bias)
    head = data.head(one_vs_one=combination.one_vs_one)
    shown = {
        "kernel_names_": list(task.kernels),
        "kernels_": list(task.kernels.values()),
        "kernel_weights_": task.for_all_kernels(combination.weights),
        "kernel_scales_": task.for_all_kernels(task.bank.scales),
        "_matrix_terms": matrix_terms,
    }
    return Fit(scorer, head, combination.held_out, _report(task, combination), shown)


def linear_term(weights: np.ndarray) -> Term:
    return Term(Linear(), Scaling(), weights, (), len(weights))


def _report(task: Task, combination: Combination) -> Report:
    figures = {"weight": combination.weights, "scale": task.bank.scales} | combination.by_kernel
    table = {name: task.for_all_kernels(values).tolist() for name, values in figures.items()}
    kernels = [
        {"name": name}
        | ({"gamma": gamma} if (gamma := getattr(unwrapped(kernel)[0], "gamma", 0)) else {})
        | {figure: values[place] for figure, values in table.items()}
        for place, (name, kernel) in enumerate(task.kernels.items())
    ]
    return combination.report | {
        "algorithm": task.params.algorithm,
        "kernel_weights": dict(zip(task.kernels, table["weight"], strict=True)),
        "kernels": kernels,
    }
