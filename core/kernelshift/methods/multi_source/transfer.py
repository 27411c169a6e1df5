"""Several sources and a target under one kernel, to which coupled SVMs are then fitted."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kernelshift import progress
from kernelshift.arrays import Matrix, sample_rows
from kernelshift.kernels import Linear, make_kernel
from kernelshift.learners.data import TrainingData
from kernelshift.learners.folds import (
    ENOUGH_OF_A_CLASS,
    ENOUGH_ROWS,
    FOLDS,
    out_of_fold,
    stratified_folds,
)
from kernelshift.methods.kmm import MAX_JOINT_ROWS, Match, TargetMean, effective_rows
from kernelshift.methods.multi_source.dual import CoupledDuals, solve_coupled
from kernelshift.methods.multi_source.extreme_points import nearby_blocks, representation
from kernelshift.methods.multi_source.relevance import Probes, relevance
from kernelshift.methods.multi_source.rows import LabelledRows
from kernelshift.model.calibration import HeldOut
from kernelshift.model.head import one_vs_one_scores
from kernelshift.model.scorer import Scorer
from kernelshift.model.term import Term
from kernelshift.parallel import single_threaded_blas
from kernelshift.params import MultiSourceParams
from kernelshift.solver import Gram, KernelGram, training_dtype
from kernelshift.solver.decomposition import DIRECT_SIZE

# In calibration, all source rows together count as much as this many labelled target rows.
SOURCES_AS_TARGET_ROWS = 30
# With this many labelled target rows, and this many of each class, the sources' are not needed.
ENOUGH_TARGET_ROWS = 300
ENOUGH_OF_A_TARGET_CLASS = 20
# Up to this many rows the kernel is stored at once, as every stage reads most of it.
MAX_STORED_ROWS = 3000
# Up to this many columns, even a dozen fits compute their values faster than they would store them.
MAX_QUICK_COLUMNS = 40
# Extreme points cost the same for each row, and the full fit as much as it has support vectors.
MIN_SUPPORT_TO_COMPRESS = 6000
MAX_SHARE_KEPT = 0.3
PILOT_BLOCKS = 2
# Held-out scores need fewer digits than the model.
FOLD_TOL = 0.01
# Few target rows must be heard beside many source rows, yet not pull the target away on their own.
TARGET_COST_FACTOR = 10
# The coupling is this times the kernel's variance, if above 1: the larger that is, the less a step
# away costs the target, whose few labels would then decide alone.
DEFAULT_COUPLING = 100.0
MAX_DEFAULT_COUPLING = 1e8
VARIANCE_ROWS = 500


class Setting(NamedTuple):
    C: float
    C_target: float
    coupling: float


class Transfer:
    """All that does not depend on a `Setting`: kernel, weights, representatives and probes."""

    def __init__(
        self,
        data: TrainingData,
        params: MultiSourceParams,
        rng: np.random.Generator,
        *,
        many_fits: bool = False,
    ) -> None:
        self.rows = rows = LabelledRows.of(data, params, rng)
        self.tol = params.tol
        target: Matrix | None = None
        if data.X_target is not None:
            target = rows.scaling.apply(sample_rows(data.X_target, MAX_JOINT_ROWS, rng))
        self.kernel = make_kernel(
            params.kernel,
            [rows.X] if target is None else [rows.X, target],
            rng,
            gamma=params.gamma,
            degree=params.degree,
            coef0=params.coef0,
        )
        # The other kernels span a constant, through which a domain can shift its scores anyway.
        self.own_biases = (
            params.kernel == "linear" if params.own_biases is None else params.own_biases
        )
        self.many_fits = many_fits
        self.folds = stratified_folds(rows.kinds, rows.groups, rng)

        self.matches = self._match(target, params, rng)
        self.factors = np.ones(len(rows.y))  # KMM multiplies each row's weight by these.
        for source, match in zip(rows.sources, self.matches, strict=True):
            self.factors[source] += params.kmm_share * (match.weights - 1)

        progress.report("weighing sources", 0.4)
        self.probes: Probes | None = None
        may_compress = params.compress == "auto" and len(rows.y) > MIN_SUPPORT_TO_COMPRESS
        if len(rows.target) or may_compress:
            self.probes = Probes.of(
                self.gram, rows.y, rows.n_classes, rows.sources, rows.target, rng
            )
        # From the rows' weights to those of the extreme points, if these are used.
        self.handover: sparse.csr_array | None = None
        if params.compress is True or (may_compress and self._has_many_support_vectors()):
            progress.report("finding extreme points", 0.5)
            self.handover = self._extreme_points(params)

    def __getstate__(self) -> dict[str, Any]:
        """The state without the kernel matrix, which can be computed again."""
        return {name: value for name, value in vars(self).items() if name != "gram"}

    @cached_property
    def gram(self) -> Gram:
        count = len(self.rows.y)
        gram = KernelGram.of(self.kernel, self.rows.X, training_dtype(self.kernel, count, self.tol))
        small_pairs = 2 * count <= self.rows.n_classes * DIRECT_SIZE
        often_read = self.many_fits and self.rows.X.shape[1] > MAX_QUICK_COLUMNS
        worth_storing = count <= MAX_STORED_ROWS or gram.basis.costly or small_pairs or often_read
        return gram.cached() if worth_storing else gram

    def release(self) -> None:
        """Free the kernel matrix. It is computed again if needed."""
        vars(self).pop("gram", None)

    def first_setting(self, params: MultiSourceParams) -> Setting:
        """The setting that `params` give, with defaults for the rest."""
        coupling = params.coupling
        if coupling is None:
            rows = np.arange(0, len(self.gram), 1 + len(self.gram) // VARIANCE_ROWS)
            even = np.full(len(rows), 1 / len(rows))
            variance = float(
                even @ (self.gram.diagonal[rows] - self.gram.product(rows, even, rows))
            )
            coupling = min(DEFAULT_COUPLING * max(1.0, variance), MAX_DEFAULT_COUPLING)
        return Setting(params.C, params.C_target or TARGET_COST_FACTOR * params.C, coupling)

    def fit(
        self, setting: Setting, hidden: np.ndarray | None = None, start: "CoupledSVM | None" = None
    ) -> "CoupledSVM":
        """Fit the coupled SVMs. Rows marked `hidden` are left out, of the relevances too."""
        rows = self.rows
        visible = np.ones(len(rows.y), bool) if hidden is None else ~hidden
        trust = np.ones(len(rows.sources))
        if self.probes is not None:
            trust = self.probes.trust(visible[rows.target])
        g = relevance(np.array([match.mmd2 for match in self.matches]), trust)

        cost = rows.cost * self.factors * visible
        if self.handover is not None:
            cost = self.handover @ cost
        C = cost * np.where(rows.domains, setting.C, setting.C_target)
        is_dense_linear = isinstance(self.kernel, Linear) and not sparse.issparse(rows.X)
        with single_threaded_blas():
            duals = solve_coupled(
                self.gram,
                rows.y,
                rows.n_classes,
                rows.domains,
                C,
                g,
                setting.coupling,
                own_biases=self.own_biases,
                tol=self.tol if hidden is None else max(self.tol, FOLD_TOL),
                start=None if start is None else start.duals,
                features=rows.X if is_dense_linear else None,
            )
        return CoupledSVM(self, setting, g, C > 0, duals)

    def _match(
        self, target: Matrix | None, params: MultiSourceParams, rng: np.random.Generator
    ) -> list[Match]:
        rows, matches = self.rows, []
        mean = None if target is None else TargetMean(self.kernel, target, params)
        for number, source in enumerate(rows.sources):
            weight = rows.weight[source]
            if mean is None:
                matches.append(Match(np.ones(len(source)), 0.0, float(weight.sum())))
                continue
            start, end = 0.4 * np.array([number, number + 1]) / len(rows.sources)
            with progress.part(start, end, "matching means"):
                gram, reweigh = self.gram.take(source), params.kmm_share > 0
                matches.append(mean.match(rows.X[source], weight, rng, gram, reweigh=reweigh))
        return matches

    def _has_many_support_vectors(self) -> bool:
        assert self.probes is not None
        in_a_pair = 2 * len(self.rows.y) / self.rows.n_classes
        return self.probes.support_share * in_a_pair > MIN_SUPPORT_TO_COMPRESS

    def _extreme_points(self, params: MultiSourceParams) -> sparse.csr_array | None:
        """The handover to extreme points, or None if a trial shows that too many are extreme."""
        gram = self.gram.precise()
        blocks = nearby_blocks(gram, self.rows.kinds)
        if params.compress == "auto":
            pilot = sorted(blocks, key=len)[-PILOT_BLOCKS:]
            trial = representation(gram, pilot, params.compress_tol)
            if np.count_nonzero(trial.diagonal()) > MAX_SHARE_KEPT * sum(map(len, pilot)):
                return None
        return representation(gram, blocks, params.compress_tol)


@dataclass(frozen=True)
class CoupledSVM:
    transfer: Transfer
    setting: Setting
    relevance: np.ndarray
    is_kept: np.ndarray
    """Which rows the solver saw."""
    duals: CoupledDuals

    def scorer(self) -> Scorer:
        """The target's SVM."""
        transfer, rows, own = self.transfer, self.transfer.rows, self.duals.of_domain(0)
        term = Term.of(
            transfer.kernel, rows.scaling, rows.X, own.coef, classes=rows.y, tol=transfer.tol
        )
        return Scorer((term,), own.bias)

    def held_out_target(self) -> HeldOut:
        """Cross-validated scores of the labelled target rows, in their order."""
        return self._cross_validate(self.transfer.rows.domains == 0)

    def held_out(self) -> HeldOut:
        """Scores to calibrate on. Source rows make up for a lack of labelled target rows."""
        rows, in_target = self.transfer.rows, self.transfer.rows.domains == 0
        sizes = np.bincount(rows.y[in_target], minlength=rows.n_classes)
        if sizes.sum() >= ENOUGH_TARGET_ROWS and sizes.min() >= ENOUGH_OF_A_TARGET_CLASS:
            held_out = self.held_out_target()
        else:
            share = max(ENOUGH_ROWS / len(rows.y), ENOUGH_OF_A_CLASS / np.bincount(rows.y).min())
            wanted = in_target | (self.transfer.folds < share * FOLDS)
            weight = wanted * rows.weight * np.append(0, self.relevance)[rows.domains]
            weight *= SOURCES_AS_TARGET_ROWS * self.relevance.sum() / (weight.sum() or 1)
            held_out = self._cross_validate(wanted, np.where(in_target, rows.weight, weight))
        self.transfer.release()
        return held_out

    def describe_sources(self, names: list[Any]) -> list[dict[str, Any]]:
        transfer, rows = self.transfer, self.transfer.rows
        accuracies: list[Any] = [None] * len(names)
        if transfer.probes is not None and len(rows.target):
            accuracies = transfer.probes.accuracies()
        return [
            {
                "source": names[number],
                "relevance": float(self.relevance[number]),
                "mmd2": transfer.matches[number].mmd2,
                "target_accuracy": accuracies[number],
                "rows": int(rows.source_sizes[number]),
                "rows_kept": int(np.count_nonzero(self.is_kept[source])),
                "effective_rows": effective_rows(transfer.factors[source], rows.weight[source]),
            }
            for number, source in enumerate(rows.sources)
        ]

    def _cross_validate(self, wanted: np.ndarray, weight: np.ndarray | None = None) -> HeldOut:
        """Each wanted row is scored by its own domain's SVM, fitted without the row's fold."""
        transfer, rows = self.transfer, self.transfer.rows
        gram, weight = transfer.gram, rows.weight if weight is None else weight

        def score_fold(is_held_out: np.ndarray) -> np.ndarray:
            duals = transfer.fit(self.setting, is_held_out, self).duals
            positions, domains = np.flatnonzero(is_held_out), rows.domains[is_held_out]
            outputs = np.zeros((len(positions), duals.coef.shape[1]))
            for domain in np.unique(domains):
                own = domains == domain
                outputs[own] = duals.of_domain(domain).outputs(gram, rows.y, positions[own])
            return one_vs_one_scores(outputs, rows.n_classes)

        # Without a stored matrix, each fit uses all threads itself, and may store one.
        folds = np.where(wanted, transfer.folds, -1)
        scores = out_of_fold(folds, score_fold, side_by_side=gram.is_stored)[1]
        return HeldOut(scores, rows.y[wanted], weight[wanted])
