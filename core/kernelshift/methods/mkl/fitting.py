"""Multiple kernel learning as a method: prepare a task, run its algorithm, and report."""

from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np
from scipy import sparse

from kernelshift import progress
from kernelshift.arrays import Matrix, sample_indices, stack_rows
from kernelshift.errors import InvalidInput
from kernelshift.kernels import Linear
from kernelshift.kernels.composite import unwrapped
from kernelshift.learners import Fit
from kernelshift.learners.data import UNLABELLED, TrainingData
from kernelshift.learners.folds import stratified_sample
from kernelshift.learners.svm.dual import DualSVM
from kernelshift.methods import contrasts
from kernelshift.methods.mkl import ALGORITHMS, columns
from kernelshift.methods.mkl.bank import Bank, RowBank
from kernelshift.methods.mkl.params import MKLParams
from kernelshift.methods.mkl.precomputed import MatrixBank
from kernelshift.methods.mkl.specs import ColumnLookup, named_kernels
from kernelshift.methods.mkl.task import Combination, Task
from kernelshift.model.scaling import Scaling
from kernelshift.model.scorer import Scorer
from kernelshift.model.term import Term
from kernelshift.params import class_shares
from kernelshift.report import Report
from kernelshift.solver.gram import MIN_FLOAT32_ROWS, MIN_FLOAT32_TOL


def fit_mkl(data: TrainingData, params: MKLParams, rng: np.random.Generator) -> Fit:
    """Fit the algorithm. On precomputed kernels, the estimator evaluates the terms."""
    progress.report("preparing kernels", 0.0)
    task = set_up(data, params, rng)
    learn = resolve_name(f"kernelshift.methods.mkl.{ALGORITHMS[params.algorithm].learn}")
    with progress.part(0.05, 1):
        combination: Combination = learn(task)

    terms, matrix_terms = ([], combination.terms) if params._matrices else (combination.terms, [])
    if not terms:
        zeros = np.zeros((len(combination.bias), data.X.shape[1]))
        terms = [Term(Linear(), Scaling(), zeros, (), len(zeros))]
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


def set_up(data: TrainingData, params: MKLParams, rng: np.random.Generator) -> Task:
    """The task for these rows. On precomputed kernels, a row's one feature is its position."""
    labelled = np.flatnonzero(data.y_target != UNLABELLED)
    unlabelled = np.flatnonzero(data.y_target == UNLABELLED)
    wanted = params.adapt or ALGORITHMS[params.algorithm].reads_target
    sampled = unlabelled[sample_indices(len(unlabelled), DualSVM.max_direction_rows, rng)]
    target = np.append(labelled, sampled if wanted else sampled[:0])
    params.check_rows(len(data.y) + len(labelled))

    coarse = len(data.y) + len(target) >= MIN_FLOAT32_ROWS and params.tol >= MIN_FLOAT32_TOL
    dtype = np.float32 if coarse else np.float64
    bank: Bank
    if (matrices := params._matrices) is None:
        bank, kernels, in_bank, pair = _row_bank(data, params, target, dtype, rng)
    else:
        kernels, pair = {f"matrix {number}": None for number in range(len(matrices))}, None
        bank = MatrixBank(
            matrices=matrices,
            factors=tuple((number,) for number in range(len(matrices))),
            positions=_rows(data, (Scaling(), Scaling()), target)[:, 0].astype(np.intp),
            scales=np.ones(len(matrices)),
            dtype=dtype,
            tol=params.tol,
        )
        bank, in_bank = bank.normalised(len(data.y), rng)

    return Task(
        bank=bank,
        data=data,
        params=params,
        y=np.append(data.y, data.y_target[labelled]),
        cost=np.append(data.cost, data.class_weight[data.y_target[labelled]]),
        contrast=_contrast(data, params, len(target), rng) if len(target) else None,
        seed=int(rng.integers(2**31)),
        kernels=kernels,
        in_bank=in_bank,
        pair=pair,
    )


def _row_bank(
    data: TrainingData, params: MKLParams, target: np.ndarray, dtype: Any, rng: np.random.Generator
) -> tuple[RowBank, dict[str, Any], np.ndarray, Any]:
    """The `bank`, `kernels`, `in_bank` and `pair` of a `Task`."""
    lookup, pair = _lookup(data, params)
    scalings = _scalings(data, params, pair)
    Z = _rows(data, scalings, target)
    # Kernels between the members of pairs take their bandwidths and scales from those members.
    seen = Z if pair is None else stack_rows([Z[:, features] for features in pair])
    kernels = named_kernels(params.specs, lookup, seen, rng, widen=params.algorithm == "product")
    present = np.flatnonzero([kernel is not None for kernel in kernels.values()])
    if not len(present):
        raise InvalidInput("`kernels` names only columns that are left out of the model.")
    bank, varying = RowBank(
        kernels=tuple(kernel for kernel in kernels.values() if kernel is not None),
        Z=seen,
        scaling=scalings[1],
        scales=np.ones(len(present)),
        dtype=dtype,
        tol=params.tol,
    ).normalised(len(data.y) if pair is None else seen.shape[0], rng)
    return replace(bank, Z=Z), kernels, present[varying], pair


def _rows(data: TrainingData, scalings: tuple[Scaling, Scaling], target: np.ndarray) -> Matrix:
    source = scalings[0].apply(data.X)
    if data.X_target is None or not len(target):
        return source
    return stack_rows([source, scalings[1].apply(data.X_target[target])])


def _contrast(
    data: TrainingData, params: MKLParams, n_target: int, rng: np.random.Generator
) -> np.ndarray:
    rows, stands_for = stratified_sample(data.y, DualSVM.max_direction_rows, rng)
    weight = np.zeros(len(data.y))
    weight[rows] = data.weight[rows] * stands_for
    if not params.target_proportions:
        return contrasts.marginal(weight, n_target)[:, 0]
    shares = class_shares(params.target_proportions, data.classes.tolist())
    return contrasts.reweighted(data.y, weight, shares, n_target)[:, 0]


def _lookup(data: TrainingData, params: MKLParams) -> tuple[ColumnLookup, Any]:
    """What the kernels see: a row, or one member of a pair. Then the members' features, if so."""
    encoder = data.encoder
    lookup = ColumnLookup(
        partial(columns.positions, columns=encoder.columns, parameter="kernels"),
        partial(columns.label, encoder=encoder),
        partial(columns.features, encoder=encoder),
    )
    if params.algorithm != "pairwise":
        return lookup, None

    pairs = columns.paired_positions(params.pair, encoder.columns)
    matched = columns.paired_features(pairs, encoder)
    first, second = np.hstack(matched)
    if not len(first):
        raise InvalidInput("The members of a pair have no feature in common. Check `pair`.")
    # Either member's column stands for both.
    owners = np.repeat(pairs, [features.shape[1] for features in matched], axis=0)
    members = lookup._replace(
        positions=lambda named: lookup.positions(named or [left for left, _ in pairs]),
        features=lambda chosen: np.flatnonzero(np.isin(owners, chosen).any(axis=1)),
    )
    return members, (first, second)


def _scalings(data: TrainingData, params: MKLParams, pair: Any) -> tuple[Scaling, Scaling]:
    if pair is not None and not sparse.issparse(data.X):
        # Both members must be scaled alike, so the statistics are of each pair in both orders.
        swap = np.arange(data.X.shape[1])
        swap[pair[0]], swap[pair[1]] = pair[1], pair[0]
        X, target = (
            None if rows is None else np.vstack([rows, rows[:, swap]])
            for rows in (data.X, data.X_target)
        )
        data = replace(data, X=X, weight=np.tile(data.weight, 2), X_target=target)
    if params.scaling != "none" or sparse.issparse(data.X):
        return data.scalings(params.scaling)
    kinds = {spec.kernel for spec in params.specs}
    if "linear" not in kinds or "poly" in kinds:
        return Scaling(), Scaling()
    return data.centrings()  # The other kernels do not depend on the origin.
