"""The one SVM that carries a decision: it scores single rows, and is trained on all the data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kernelshift.adapt.choice import make_space
from kernelshift.arrays import stack_rows
from kernelshift.auto.decision import Decision
from kernelshift.auto.evidence import Evidence
from kernelshift.auto.goal import deciding_by
from kernelshift.auto.histograms import Scored
from kernelshift.auto.params import AutoParams
from kernelshift.auto.sample import Sample
from kernelshift.auto.source_only import USUAL_C
from kernelshift.auto.views import View
from kernelshift.fingerprint import fingerprints
from kernelshift.model.calibration import Calibration, HeldOut
from kernelshift.model.data import UNLABELLED, TrainingData
from kernelshift.model.machine import Machine, winners
from kernelshift.model.scaling import Scaling
from kernelshift.parallel import map_threads

# Each sampled target row may stand for this many, to hold its own against a large source.
MAX_TARGET_WEIGHT = 10.0
# If the SVM cannot follow this share of the target's labels, the source is contradicting them,
MIN_FIDELITY = 0.9
# and its rows count this much.
OVERRULED_WEIGHT = 0.01


@dataclass(frozen=True)
class Final:
    machine: Machine
    calibration: Calibration
    held_out: HeldOut
    """Of rows with true labels."""
    description: dict[str, Any]

    def held_out_scores(self) -> HeldOut:
        return self.held_out

    def scored(self, sample: Sample) -> Scored:
        target = self.machine.scores(sample.X_target)
        return Scored(self.calibration, self.held_out.scores, target, self.held_out.weight)


def source_model(evidence: Evidence, new_shares: bool = False) -> Final:
    """The source-only SVM, with its bias moved for the goal and, if asked, for new class shares."""
    model, goal = evidence.source_only, evidence.goal
    machine, calibration, held_out = model.machine, model.calibration, model.held_out
    if new_shares:
        ratios = evidence.share_ratios
        calibration = replace(calibration, offsets=calibration.offsets + np.log(ratios))
        worth = goal.worth(evidence.new_shares.probabilities)
    else:
        worth = goal.worth(calibration.probabilities(held_out.scores), held_out.weight)
    if new_shares or goal.is_weighted:
        machine, calibration = deciding_by(machine, calibration, worth)
        if machine.n_classes == 2:
            held_out = held_out._replace(scores=held_out.scores + machine.bias - model.machine.bias)
    chosen = model.chosen
    description = _described(chosen.view, chosen.kernel, chosen.C, model.solver)
    return Final(machine, calibration, held_out, description)


def final_model(
    data: TrainingData,
    evidence: Evidence,
    decision: Decision,
    params: AutoParams,
    rng: np.random.Generator,
) -> Final:
    if decision.verdict != "adapted" or decision.finding == "new_shares":
        return source_model(evidence, new_shares=decision.finding == "new_shares")
    return _on_both_domains(data, evidence, decision, params, rng)


def _on_both_domains(
    data: TrainingData,
    evidence: Evidence,
    decision: Decision,
    params: AutoParams,
    rng: np.random.Generator,
) -> Final:
    """An SVM on the source and on the target, under its true labels or else the decided ones."""
    sample, goal = evidence.sample, evidence.goal
    y_target = data.y_target.copy()
    is_guess = y_target[sample.target_rows] == UNLABELLED
    y_target[sample.target_rows[is_guess]] = goal.labels(decision.probabilities)[is_guess]
    view, kernel = _best_view(evidence, y_target[sample.target_rows], params)
    rows = np.flatnonzero(y_target != UNLABELLED)
    both, order, scalings = _joined(data, view, rows, y_target[rows])

    source_cost = data.weight * goal.training_weights(data.y, data.weight)[data.y]
    source_cost *= sample.weight_unit
    target_cost = np.full(len(rows), np.clip(len(data.y) / len(rows), 1, MAX_TARGET_WEIGHT))
    is_true = data.y_target[rows] != UNLABELLED
    true_labels = y_target[rows[is_true]]
    # Decided labels already favour the classes that the goal does.
    target_cost[is_true] *= goal.training_weights(true_labels, np.ones(len(true_labels)))[
        true_labels
    ]

    C = params.C or USUAL_C
    space = make_space(both, kernel, scalings, rng, C=C)
    for source_weight in (1.0, OVERRULED_WEIGHT):
        svm = space.fit(C * np.append(source_weight * source_cost, target_cost)[order])
        terms = tuple(replace(term, scaling=view.target) for term in svm.machine.terms)
        machine = replace(svm.machine, terms=terms) if view.is_per_domain else svm.machine
        scores = machine.scores(sample.X_target)
        if np.mean(winners(scores) == y_target[sample.target_rows]) >= MIN_FIDELITY:
            break

    every_row = svm.held_out()
    held_out = HeldOut(*(part[every_row.weight > 0] for part in every_row))
    slope = _slope(scores, decision.probabilities, rng)
    if source_weight == 1:
        slope = min(slope, Calibration.fit(held_out, data.n_classes).slope)
    calibration = Calibration(slope, -np.log(goal.worth(decision.probabilities)))
    description = _described(view, kernel, C, space.describe())
    description |= {"target_rows": len(rows), "source_weight": source_weight}
    return Final(machine, calibration, held_out, description)


def _best_view(evidence: Evidence, labels: np.ndarray, params: AutoParams) -> tuple[View, Any]:
    """The view in which one smooth function explains the labels of both domains best."""
    if params.kernel != "rbf" or params.gamma:
        return evidence.source_only.chosen.view, evidence.source_only.chosen.kernel
    learners = evidence.learners
    misfits = map_threads(lambda learner: learner.self_training.misfit(labels), learners)
    geometry = learners[int(np.argmin(misfits))].geometry
    return geometry.view, geometry.kernel


def _joined(
    data: TrainingData, view: View, rows: np.ndarray, y_target: np.ndarray
) -> tuple[TrainingData, np.ndarray, tuple[Scaling, Scaling]]:
    """These target rows as more source rows, their order by class, and the scalings still to apply.

    Rows with decided labels have weight 0, which marks them among the held-out scores.
    """
    assert data.X_target is not None
    source, target, scaling = data.X, data.X_target[rows], view.target
    prints = fingerprints(target)
    if view.is_per_domain:
        source, target, scaling = view.source.apply(source), view.target.apply(target), Scaling()
    y = np.append(data.y, y_target)
    groups = data.groups.max() + 1 + np.unique(prints, return_inverse=True)[1]
    both = replace(
        data,
        X=stack_rows([source, target]),
        y=y,
        weight=np.append(data.weight, data.y_target[rows] != UNLABELLED),
        domains=np.zeros(len(y), np.intp),
        groups=np.append(data.groups, groups),
        fingerprints=np.append(data.fingerprints, prints),
        positions=np.arange(len(y)),
        X_target=None,
        y_target=data.y_target[:0],
    )
    order = np.argsort(y, kind="stable")
    return both.take(order), order, (scaling, scaling)


def _slope(scores: np.ndarray, probabilities: np.ndarray, rng: np.random.Generator) -> float:
    """Calibration's slope for labels drawn from `probabilities`, which hold the vote's doubt."""
    drawn = (probabilities.cumsum(axis=1)[:, :-1] < rng.random((len(scores), 1))).sum(axis=1)
    held_out = HeldOut(scores, drawn, np.ones(len(drawn)))
    return Calibration.fit(held_out, probabilities.shape[1]).slope


def _described(view: View, kernel: Any, C: float, solver: dict[str, Any]) -> dict[str, Any]:
    return {"view": view.name, "kernel": kernel, "C": C, **solver}
