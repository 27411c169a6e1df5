"""Multiple kernel learning as a method: prepare a task, run its algorithm, and report."""

from pkgutil import resolve_name
from typing import Any

import numpy as np

from kernelshift import progress
from kernelshift.kernels import Linear
from kernelshift.kernels.composite import unwrapped
from kernelshift.mkl.algorithms import ALGORITHMS
from kernelshift.mkl.params import MKLParams
from kernelshift.mkl.preparation import Setup, set_up
from kernelshift.mkl.task import Learned
from kernelshift.model.data import TrainingData
from kernelshift.model.finishing import Fit
from kernelshift.model.machine import Machine
from kernelshift.model.scaling import Scaling
from kernelshift.model.term import Term


def fit_mkl(
    data: TrainingData,
    params: MKLParams,
    rng: np.random.Generator,
    matrices: list[np.ndarray] | None = None,
) -> Fit:
    """With `matrices`, the machine is the bias alone, and the terms are left to the estimator."""
    progress.report("preparing kernels", 0.0)
    setup = set_up(data, params, rng, matrices)
    learn = resolve_name(f"kernelshift.mkl.{ALGORITHMS[params.algorithm].learn}")
    with progress.part(0.05, 1):
        learned: Learned = learn(setup.task)

    terms, matrix_terms = (learned.terms, []) if matrices is None else ([], learned.terms)
    terms = terms or [linear_term(np.zeros((len(learned.bias), data.X.shape[1])))]
    machine = Machine(tuple(terms), learned.bias, data.n_classes, learned.duels)
    shown = {
        "kernel_names_": list(setup.kernels),
        "kernels_": list(setup.kernels.values()),
        "kernel_weights_": setup.for_all_kernels(learned.weights),
        "kernel_scales_": setup.for_all_kernels(setup.task.bank.scales),
        "_matrix_terms": matrix_terms,
    }
    return Fit(machine, learned.held_out, _report(setup, learned), attributes=shown)


def linear_term(weights: np.ndarray) -> Term:
    return Term(Linear(), Scaling(), weights, (), len(weights))


def _report(setup: Setup, learned: Learned) -> dict[str, Any]:
    figures = {"weight": learned.weights, "scale": setup.task.bank.scales} | learned.by_kernel
    table = {name: setup.for_all_kernels(values).tolist() for name, values in figures.items()}
    kernels = [
        {"name": name}
        | ({"gamma": gamma} if (gamma := getattr(unwrapped(kernel)[0], "gamma", 0)) else {})
        | {figure: values[place] for figure, values in table.items()}
        for place, (name, kernel) in enumerate(setup.kernels.items())
    ]
    return {
        "algorithm": setup.task.params.algorithm,
        "kernel_weights": dict(zip(setup.kernels, table["weight"], strict=True)),
        "kernels": kernels,
    } | learned.report
