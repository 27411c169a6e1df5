"""The one model that carries a decision: it scores single rows, whatever made the decision."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kernelshift.arrays import stack_rows
from kernelshift.auto.assessment import Assessment
from kernelshift.auto.goal import Goal
from kernelshift.auto.policy import MIN_TARGET_ROWS
from kernelshift.auto.tuning import USUAL_C, described
from kernelshift.auto.views import View
from kernelshift.fingerprint import fingerprints
from kernelshift.kernels import Kernel
from kernelshift.learners import Fit
from kernelshift.learners.data import UNLABELLED, TrainingData
from kernelshift.learners.folds import stratified_sample
from kernelshift.learners.svm import make_svm
from kernelshift.model.calibration import Calibration, HeldOut
from kernelshift.model.head import winners
from kernelshift.model.scaling import Scaling
from kernelshift.parallel import map_threads
from kernelshift.params import AutoParams

# The SVM sees a sample of a larger source, as its time grows faster than its rows.
MAX_SOURCE_ROWS = 67_000
# Each sampled target row may stand for this many, to hold its own against a large source.
MAX_TARGET_WEIGHT = 10.0
# If the SVM cannot follow this share of the target's labels, the source is contradicting them.
MIN_FIDELITY = 0.9
# The rows of a source that contradicts the target's labels count this much.
OVERRULED_WEIGHT = 0.01
# Stated class shares are no guess, so then the source may not pull the boundary back.
MIN_FIDELITY_TO_SHARES = 0.97
MAX_CONFIRMING_CHANGE = 0.03
# Overruling the source must make the SVM follow this much more of the rows that it has not seen.
MIN_OVERRULING_GAIN = 0.04


@dataclass
class Attempt:
    """An SVM on both domains."""

    fit: Fit
    view: View
    source_weight: float
    target_rows: np.ndarray
    """For each of its rows, the number among the target's, or else a negative one."""

    @cached_property
    def held_out(self) -> HeldOut:
        return self.fit.held_out()

    @property
    def following(self) -> float:
        """The share of the target's held-out rows that get their labels."""
        is_target = self.target_rows[self.held_out.rows] >= 0
        is_right = winners(self.held_out.scores) == self.held_out.y
        return float(np.sum(is_right & is_target) / max(is_target.sum(), 1))


def adapted(
    data: TrainingData, params: AutoParams, found: Assessment, rng: np.random.Generator
) -> Fit:
    """The model for a decision that changes the source-only one."""
    if (followed := found.decision.followed) and followed.fit:
        utility = found.goal.utility(followed.probabilities)
        return _favouring(followed.fit, utility, followed.share_ratios)
    rows, stands_for = stratified_sample(data.y, MAX_SOURCE_ROWS, rng)
    data = replace(data.take(rows), weight=data.weight[rows] * stands_for / stands_for.mean())
    return _on_both_domains(data, params, found, rng)


def for_goal(fit: Fit, goal: Goal, *, has_text: bool = False) -> Fit:
    """The fit with its boundary where the goal wants it. Class weights alone fall short.

    On text an SVM's own boundary leans far to the commoner class, so it is moved for any goal.
    """
    if not (goal.is_weighted or has_text):
        return fit
    held_out = fit.held_out()
    return _favouring(fit, goal.utility(fit.head.probabilities(held_out.scores), held_out.weight))


def _favouring(fit: Fit, utility: np.ndarray, share_ratios: Any = 1.0) -> Fit:
    """The fit with a head for new class shares, whose label has the best expected utility."""
    calibration, held_out = fit.head.calibration, fit.held_out()
    assert calibration is not None
    moves = (calibration.offsets + np.log(share_ratios * utility)) / calibration.slope
    head, scores = replace(fit.head, offsets=None).moved(moves, held_out.scores)
    head = replace(head, calibration=Calibration(calibration.slope, -np.log(utility)))
    return replace(fit, head=head).calibrated(held_out._replace(scores=scores))


def _on_both_domains(
    data: TrainingData, params: AutoParams, found: Assessment, rng: np.random.Generator
) -> Fit:
    """An SVM on the source and on the target, under its true labels or else the decided ones."""
    sample, goal, probabilities = found.sample, found.goal, found.decision.probabilities
    decided = goal.labels(probabilities)
    decided[sample.labelled] = sample.data.y_target[sample.labelled]
    changed = np.mean(decided != goal.labels(found.candidates[0].probabilities))
    # Guessed labels add only noise to a source-only model that the true ones confirm.
    is_confirmed = found.shift == "none" and changed < MAX_CONFIRMING_CHANGE
    uses_guesses = not (goal.has_rare_class or is_confirmed)
    assert found.tuning is not None
    chosen = found.tuning.chosen
    view, kernel, C = chosen.view, chosen.kernel, chosen.C if is_confirmed else params.C or USUAL_C
    is_free = not params.fixes_kernel and len(decided) >= MIN_TARGET_ROWS
    if is_free and not is_confirmed:
        # The best view is the one in which a smooth function explains both domains' labels.
        misfits = map_threads(lambda each: each.self_training.misfit(decided), found.learners)
        geometry = found.learners[int(np.argmin(misfits))].geometry
        view, kernel = geometry.view, geometry.kernel
    y_target = data.y_target.copy()
    if uses_guesses:
        y_target[sample.target_rows] = decided
    rows = np.flatnonzero(y_target != UNLABELLED)

    class_costs = goal.training_weights(data.y, data.weight)
    source_cost = sample.weight_unit * data.weight * class_costs[data.y]
    # Decided labels already favour the classes that the goal does.
    is_true = data.y_target[rows] != UNLABELLED
    target_cost = np.where(is_true, class_costs[y_target[rows]], 1.0)
    target_cost *= np.clip(len(data.y) / len(rows), 1, 1 if is_confirmed else MAX_TARGET_WEIGHT)

    def attempt(view: View, kernel: Kernel, source_weight: float) -> Attempt:
        both, order, scalings = _joined(data, view, rows, y_target[rows])
        costs = C * np.append(source_weight * source_cost, target_cost)[order]
        fit = make_svm(both, kernel, scalings, rng, C=C).fit(costs)
        if view.is_per_domain:
            fit = replace(fit, scorer=fit.scorer.with_scalings(lambda _: view.target))
        return Attempt(described(fit, view, kernel, C), view, source_weight, order - len(data.y))

    best = attempt(view, kernel, 1.0)
    fidelity = MIN_FIDELITY if goal.stated_shares is None else MIN_FIDELITY_TO_SHARES
    if uses_guesses and np.mean(winners(best.fit.scores(sample.X_target)) == decided) < fidelity:
        best = attempt(view, kernel, OVERRULED_WEIGHT)
    # If the labels mean something new, an SVM can learn both meanings by heart and follow neither.
    # The view that fits both is then no guide, so the source's own is tried too.
    if is_true.any() and not is_confirmed and best.following < MIN_FIDELITY:
        is_same = view is chosen.view and kernel == chosen.kernel
        for pair in [(view, kernel), (chosen.view, chosen.kernel)][is_same:]:
            other = attempt(*pair, OVERRULED_WEIGHT**2)
            if other.following > best.following + MIN_OVERRULING_GAIN:
                best = other

    fit, source_weight, held_out = best.fit, best.source_weight, best.held_out
    scores, target_row = fit.scores(sample.X_target), best.target_rows[held_out.rows]
    is_trusted = (target_row >= 0) & is_true[target_row.clip(0)]
    if source_weight == 1 or len(np.unique(held_out.y[is_trusted])) < data.n_classes:
        is_trusted |= target_row < 0
    held_out = HeldOut(*(part[is_trusted] for part in held_out[:3]))
    fit = fit.calibrated(held_out)
    fit.report.update({"target_rows": len(rows), "source_weight": source_weight})
    if not uses_guesses:
        return for_goal(fit, goal)
    # Labels drawn from the decision carry its doubt into the probabilities and any threshold.
    on_target = HeldOut(scores, _drawn(probabilities, rng), np.ones(len(scores)))
    slope = Calibration.fit(on_target, data.n_classes).slope
    if source_weight == 1 and fit.head.calibration:
        slope = min(slope, fit.head.calibration.slope)
    head = replace(fit.head, calibration=Calibration(slope, -np.log(goal.utility(probabilities))))
    # Unless the view brings the domains together, the source's scores say little about recall.
    sets_recall = params.target_recall and not best.view.is_per_domain and np.ptp(on_target.y)
    return replace(fit, head=head).calibrated(on_target if sets_recall else held_out)


def _joined(
    data: TrainingData, view: View, rows: np.ndarray, y_target: np.ndarray
) -> tuple[TrainingData, np.ndarray, tuple[Scaling, Scaling]]:
    """These target rows as more source rows, their order, and the scalings still to apply."""
    assert data.X_target is not None
    source, target, scaling = data.X, data.X_target[rows], view.target
    prints = fingerprints(target)
    if view.is_per_domain:
        source, target, scaling = view.source.apply(source), view.target.apply(target), Scaling()
    y = np.append(data.y, y_target)
    groups = data.groups.max() + 1 + np.unique(prints, return_inverse=True)[1]
    both = replace(
        data.without_target(),
        X=stack_rows([source, target]),
        y=y,
        weight=np.append(data.weight, np.ones(len(rows))),
        domains=np.zeros(len(y), np.intp),
        groups=np.append(data.groups, groups),
        fingerprints=np.append(data.fingerprints, prints),
        positions=np.arange(len(y)),
    )
    order = np.argsort(y, kind="stable")
    return both.take(order), order, (scaling, scaling)


def _drawn(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    below = probabilities.cumsum(axis=1)[:, :-1] < rng.random((len(probabilities), 1))
    return below.sum(axis=1)
