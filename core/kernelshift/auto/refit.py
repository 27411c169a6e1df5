"""The one SVM that carries a decision: it scores single rows, and is trained on all the data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kernelshift.adapt.choice import make_space
from kernelshift.arrays import stack_rows
from kernelshift.auto.decision import Decision
from kernelshift.auto.evidence import Evidence
from kernelshift.auto.goal import Goal
from kernelshift.auto.histograms import Scored
from kernelshift.auto.sample import Sample
from kernelshift.auto.source_only import USUAL_C, SourceOnly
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
# Stated class shares are no guess, so then the source may not pull the boundary back.
MIN_FIDELITY_TO_SHARES = 0.97
MAX_CONFIRMING_CHANGE = 0.03


@dataclass(frozen=True)
class Final:
    machine: Machine
    calibration: Calibration
    held_out: HeldOut
    """Of rows with true labels."""
    description: dict[str, Any]
    on_target: HeldOut | None = None
    """If given, what a threshold is set on in place of `held_out`."""

    def held_out_scores(self) -> HeldOut:
        return self.on_target or self.held_out

    def moved(self, worth: np.ndarray) -> "Final":
        """With biases such that the label is the largest of `probability * worth`."""
        offsets, count = self.calibration.offsets + np.log(worth), len(worth)
        first, second = np.triu_indices(count, 1)
        # With more than two classes, a duel's score counts for its winner and against its loser.
        slope = self.calibration.slope * (1 if count == 2 else 2)
        steps = (offsets[second] - offsets[first]) / slope
        scores = self.held_out.scores + (
            steps if count == 2 else (offsets - offsets.mean()) * 2 / slope
        )
        return Final(
            replace(self.machine, bias=self.machine.bias + steps),
            Calibration(self.calibration.slope, -np.log(worth)),
            self.held_out._replace(scores=scores),
            self.description,
        )

    def scored(self, sample: Sample) -> Scored:
        target = self.machine.scores(sample.X_target)
        return Scored(self.calibration, self.held_out.scores, target, self.held_out.weight)


def final_model(evidence: Evidence, decision: Decision, rng: np.random.Generator) -> Final:
    if not decision.changes_model:
        return source_model(evidence)
    if decision.finding == "new_shares":
        return _corrected(evidence)
    if decision.finding == "rescaled":
        return _deciding(_as_final(evidence.rescaled_model), evidence.goal)
    return _on_both_domains(evidence, decision, rng)


def source_model(evidence: Evidence) -> Final:
    return _deciding(_as_final(evidence.source_only), evidence.goal)


def _as_final(model: SourceOnly) -> Final:
    chosen = model.chosen
    description = _described(chosen.view, chosen.kernel, chosen.C, model.solver)
    return Final(model.machine, model.calibration, model.held_out, description)


def _deciding(final: Final, goal: Goal) -> Final:
    """With the boundary where the goal wants it. Class weights alone do not get it there."""
    if not goal.is_weighted:
        return final
    probabilities = final.calibration.probabilities(final.held_out.scores)
    return final.moved(goal.worth(probabilities, final.held_out.weight))


def _corrected(evidence: Evidence) -> Final:
    """The source-only model for the target's class shares."""
    final = _as_final(evidence.source_only)
    offsets = final.calibration.offsets + np.log(evidence.share_ratios)
    final = replace(final, calibration=replace(final.calibration, offsets=offsets))
    return final.moved(evidence.goal.worth(evidence.new_shares.probabilities))


def _on_both_domains(evidence: Evidence, decision: Decision, rng: np.random.Generator) -> Final:
    """An SVM on the source and on the target, under its true labels or else the decided ones."""
    data, sample, goal = evidence.data, evidence.sample, evidence.goal
    decided = goal.labels(decision.probabilities)
    decided[sample.labelled] = sample.data.y_target[sample.labelled]
    changed = np.mean(decided != goal.labels(evidence.unadapted.probabilities))
    # Guessed labels add only noise to a source-only model that the true ones confirm.
    is_confirmed = (
        len(sample.labelled) > 0
        and evidence.shift == "none"
        and changed < MAX_CONFIRMING_CHANGE + 2 * evidence.handicap
    )
    uses_guesses = not (goal.has_rare_class or is_confirmed)
    chosen = evidence.source_only.chosen
    view, kernel, C = chosen.view, chosen.kernel, chosen.C
    if not is_confirmed:
        (view, kernel), C = _best_view(evidence, decided), evidence.params.C or USUAL_C
    y_target = data.y_target.copy()
    if uses_guesses:
        y_target[sample.target_rows] = decided
    rows = np.flatnonzero(y_target != UNLABELLED)
    both, order, scalings = _joined(data, view, rows, y_target[rows])

    class_costs = goal.training_weights(data.y, data.weight)
    source_cost = sample.weight_unit * data.weight * class_costs[data.y]
    target_cost = np.full(
        len(rows),
        np.clip(len(data.y) / len(rows), 1, 1 if is_confirmed else MAX_TARGET_WEIGHT),
        float,
    )
    # Decided labels already favour the classes that the goal does.
    is_true = data.y_target[rows] != UNLABELLED
    target_cost[is_true] *= class_costs[y_target[rows[is_true]]]

    space = make_space(both, kernel, scalings, rng, C=C)
    fidelity = MIN_FIDELITY if evidence.stated_shares is None else MIN_FIDELITY_TO_SHARES
    for source_weight in (1.0, OVERRULED_WEIGHT):
        svm = space.fit(C * np.append(source_weight * source_cost, target_cost)[order])
        terms = tuple(replace(term, scaling=view.target) for term in svm.machine.terms)
        machine = replace(svm.machine, terms=terms) if view.is_per_domain else svm.machine
        scores = machine.scores(sample.X_target)
        if not uses_guesses or np.mean(winners(scores) == decided) >= fidelity:
            break

    every_row = svm.held_out()
    held_out = HeldOut(*(part[every_row.weight > 0] for part in every_row))
    description = _described(view, kernel, C, space.describe())
    description |= {"target_rows": len(rows), "source_weight": source_weight}
    final = Final(machine, Calibration.fit(held_out, data.n_classes), held_out, description)
    if not uses_guesses:
        return _deciding(final, goal)
    # Labels drawn from the decision carry its doubt into the probabilities and any threshold.
    on_target = HeldOut(scores, _drawn(decision.probabilities, rng), np.ones(len(scores)))
    slope = Calibration.fit(on_target, data.n_classes).slope
    if source_weight == 1:
        slope = min(slope, final.calibration.slope)
    calibration = Calibration(slope, -np.log(goal.worth(decision.probabilities)))
    # Unless the view brings the domains together, the source's scores say little about recall.
    sets_recall = evidence.params.target_recall and not view.is_per_domain and np.ptp(on_target.y)
    return replace(final, calibration=calibration, on_target=on_target if sets_recall else None)


def _best_view(evidence: Evidence, labels: np.ndarray) -> tuple[View, Any]:
    """The view in which one smooth function explains the labels of both domains best."""
    if evidence.params.kernel != "rbf" or evidence.params.gamma or not evidence.has_enough_rows:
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


def _drawn(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    below = probabilities.cumsum(axis=1)[:, :-1] < rng.random((len(probabilities), 1))
    return below.sum(axis=1)


def _described(view: View, kernel: Any, C: float, solver: dict[str, Any]) -> dict[str, Any]:
    return {"view": view.name, "kernel": kernel, "C": C, **solver}
