"""What was found and done, in plain words and in figures."""

from typing import Any

import numpy as np

from kernelshift.auto import wording
from kernelshift.auto.candidates import Candidate
from kernelshift.auto.decision import Decision
from kernelshift.auto.evidence import Evidence
from kernelshift.auto.histograms import Scored, histograms
from kernelshift.auto.ridge import indicators
from kernelshift.auto.skill import fails_on_labels
from kernelshift.auto.source_only import accuracy
from kernelshift.auto.suggestions import worth_labelling
from kernelshift.model.calibration import Calibration
from kernelshift.model.data import balancing_weights
from kernelshift.model.machine import winners
from kernelshift.shift import mmd_test

PERMUTATIONS = 199


def without_target(is_learnable: bool) -> dict[str, Any]:
    if not is_learnable:
        return {"verdict": "unreliable", "finding": "unlearnable", "summary": wording.UNLEARNABLE}
    return {"verdict": "source_only", "summary": wording.NO_TARGET}


def on_labels(calibration: Calibration, scores: np.ndarray, y: np.ndarray) -> dict[str, Any]:
    """Another verdict, if the finished model's scores of labelled target rows call for one."""
    chosen = winners(scores)
    if not len(y) or not fails_on_labels(calibration.probabilities(scores), chosen, y):
        return {}
    summary = wording.fails(float(np.mean(chosen == y)), len(y))
    return {"verdict": "unreliable", "finding": "fails_on_labels", "summary": summary}


def on_source(evidence: Evidence) -> dict[str, Any]:
    """The source-only model. Its scores say nothing about the target, and are named so."""
    model = evidence.source_only
    chosen, held_out = model.chosen, model.held_out
    balancing = balancing_weights(held_out.y, held_out.weight, model.machine.n_classes)[held_out.y]
    tried = [
        {
            "view": trial.view.name,
            "kernel": trial.kernel,
            "C": trial.C,
            "source_log_loss": trial.loss,
        }
        for trial in model.trials
    ]
    return {
        "view": chosen.view.name,
        "kernel": chosen.kernel,
        "C": chosen.C,
        "source_accuracy": accuracy(held_out),
        "source_balanced_accuracy": accuracy(held_out._replace(weight=held_out.weight * balancing)),
        "class_overlap": evidence.overlap,
        "tried": tried,
    }


def on_target(
    evidence: Evidence, decision: Decision, before: Scored, after: Scored | None
) -> dict[str, Any]:
    """`after` is the adapted model, if there is one, and `before` the source-only one."""
    sample, data = evidence.sample, evidence.sample.data
    candidates = [evidence.unadapted, evidence.new_shares, *decision.tried]
    shares = zip(data.classes.tolist(), sample.source_shares, _target_shares(decision), strict=True)
    labelled = decision.labelled_accuracy
    return {
        "finding": decision.finding,
        "shift": _shift(evidence),
        "changed": np.mean(winners(before.target) != winners(after.target)) if after else 0.0,
        "class_proportions": [
            {"label": label, "source": source, "target": target} for label, source, target in shares
        ],
        "candidates": [_described(candidate, evidence, decision) for candidate in candidates],
        "worth_labelling": worth_labelling(evidence, candidates),
        "scores": histograms(data.classes, before, after),
        "sample": {
            "source_rows": len(data.y),
            "target_rows": len(sample.target_rows),
            "labelled_target_rows": len(sample.labelled),
        },
    } | ({} if labelled is None else {"labelled_target_accuracy": labelled})


def _target_shares(decision: Decision) -> np.ndarray:
    probabilities = decision.probabilities
    if decision.finding == "moved":
        # The mean would count the outvoted candidates too.
        probabilities = indicators(probabilities.argmax(axis=1), probabilities.shape[1])
    return probabilities.mean(axis=0, dtype=np.float64)


def _shift(evidence: Evidence) -> dict[str, Any] | None:
    if not evidence.has_enough_rows:
        return None
    data, view = evidence.sample.data, evidence.plain[-1].view
    rng = np.random.default_rng(evidence.seed)
    # The sample favours rare classes, which a test of the domains must not see as a shift.
    is_drawn = rng.random(len(data.y)) < data.weight / np.quantile(data.weight, 0.9)
    domains = (view.source.apply(data.X[is_drawn]), view.target.apply(data.X_target))
    test = mmd_test(*domains, kernel="rbf", permutations=PERMUTATIONS, random_state=rng)
    return {
        "mmd2": test.mmd2,
        "p_value": test.p_value,
        "separability": test.separability,
        "shares_p_value": evidence.shares_p_value,
        "explained_by_shares": evidence.mixture.explained,
        "remainder_z": evidence.mixture.z,
        "distance": evidence.mixture.distance,
    }


def _described(candidate: Candidate, evidence: Evidence, decision: Decision) -> dict[str, Any]:
    goal, sample = evidence.goal, evidence.sample
    labels = goal.labels(candidate.probabilities)
    weight = decision.weights.get(candidate.name, 0.0)
    described = {
        "name": candidate.name,
        "description": wording.candidate(candidate.name),
        "chosen": weight >= 0.01,
        "weight": weight,
        "agreement": np.mean(labels == goal.labels(decision.probabilities)),
        "changed": np.mean(labels != goal.labels(evidence.unadapted.probabilities)),
        "source_accuracy": candidate.source_accuracy,
    }
    if len(rows := sample.labelled):
        described["labelled_target_accuracy"] = np.mean(labels[rows] == sample.data.y_target[rows])
    return described
