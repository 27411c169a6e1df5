"""What was found and done, in plain words and in figures."""

import numpy as np
from scipy.special import entr

from kernelshift.arrays import Matrix
from kernelshift.auto import wording
from kernelshift.auto.assessment import Assessment
from kernelshift.auto.candidates import Candidate
from kernelshift.auto.expected import Checked, expected
from kernelshift.auto.policy import Decision
from kernelshift.auto.sample import Sample
from kernelshift.auto.tuning import accuracy
from kernelshift.auto.views import Geometry
from kernelshift.evaluate.skill import fails_on_labels
from kernelshift.learners import Fit
from kernelshift.learners.data import balancing_weights
from kernelshift.learners.least_squares import indicators
from kernelshift.model.head import winners
from kernelshift.params import Params
from kernelshift.report import Figures, Report

SETTINGS = ("members", "view", "kernel", "C")
ROWS_TO_SUGGEST = 20
EDGES = np.linspace(0, 1, 21)


def without_target(is_learnable: bool) -> Report:
    if not is_learnable:
        return {"verdict": "unreliable", "finding": "unlearnable", "summary": wording.UNLEARNABLE}
    return {"verdict": "source_only", "summary": wording.NO_TARGET}


def on_labels(fit: Fit, X: Matrix, y: np.ndarray) -> Report:
    """Another verdict, if the finished model's answers for labelled target rows call for one."""
    chosen = winners(scores := fit.scores(X))
    if not fails_on_labels(fit.head.probabilities(scores), chosen, y):
        return {}
    summary = wording.fails(float(np.mean(chosen == y)), len(y))
    return {"verdict": "unreliable", "finding": "fails_on_labels", "summary": summary}


def on_source(found: Assessment) -> Figures:
    """The source-only model. Its scores say nothing about the target, and are named so."""
    fit, held_out = found.source_only, found.source_only.held_out()
    balancing = balancing_weights(held_out.y, held_out.weight, len(fit.head.classes))[held_out.y]
    said: Figures = {key: value for key, value in fit.report.items() if key in SETTINGS}
    said |= {
        "source_accuracy": accuracy(held_out),
        "source_balanced_accuracy": accuracy(held_out._replace(weight=held_out.weight * balancing)),
        "class_overlap": found.diagnosis.overlap,
    }
    if len(found.sample.labelled):
        said["labelled_target_accuracy"] = _on_labelled(found.candidates[0].probabilities, found)
    if found.tuning and "members" not in said:
        said["tried"] = [
            {
                "view": each.view.name,
                "kernel": each.kernel,
                "C": each.C,
                "source_log_loss": each.loss,
            }
            for each in found.tuning.trials
        ]
    return said


def to_expect(found: Assessment, fit: Fit, params: Params, checked: Checked | None) -> Figures:
    own, chosen = _answers(fit, params, found.sample.X_target)
    if checked and checked.has_taught:  # It is too sure of the rows whose labels it has seen.
        rows, held_back = found.sample.labelled, found.decision.probabilities
        own[rows], chosen[rows] = held_back[rows], found.goal.labels(held_back)[rows]
    return expected(found, own, chosen, checked)


def held_back(found: Assessment) -> Checked | None:
    """How the decision did on the target's own labelled rows, each without its label."""
    rows, data = found.sample.labelled, found.sample.data
    if not len(rows := rows[data.target_positions[rows] < data.inputs.own_target_rows]):
        return None
    probabilities = found.decision.probabilities
    chosen = found.goal.labels(probabilities)[rows]
    return Checked(chosen == data.y_target[rows], probabilities[rows, chosen], has_taught=True)


def answered(fit: Fit, params: Params, X: Matrix, y: np.ndarray) -> Checked:
    """How a fit does on labelled rows that it has not learned from."""
    probabilities, chosen = _answers(fit, params, X)
    return Checked(chosen == y, probabilities[np.arange(len(y)), chosen])


def _answers(fit: Fit, params: Params, X: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities and the labels that users will get, under any threshold of theirs."""
    head = fit.head.with_threshold(params, fit.held_out())
    scores = fit.scorer.scores(X, head.scores)
    return head.probabilities(scores), winners(scores)


def _on_labelled(probabilities: np.ndarray, found: Assessment) -> float:
    rows = found.sample.labelled
    return float(
        np.mean(found.goal.labels(probabilities)[rows] == found.sample.data.y_target[rows])
    )


def on_target(found: Assessment, before: Fit, after: Fit | None) -> Report:
    """The figures on the target, for the source-only model `before` and any adapted one `after`."""
    sample, data, decision = found.sample, found.sample.data, found.decision
    shares = zip(data.classes.tolist(), data.class_shares, _target_shares(decision), strict=True)
    subject = f"{data.classes[1]}" if data.n_classes == 2 else "the likeliest class"
    histograms: Figures = {"measure": f"probability of {subject}", "edges": EDGES}
    labels = []
    for name, fit in {"before": before, "after": after}.items():
        if fit:
            scores, held_out = fit.scores(sample.X_target), fit.held_out()
            source = _histogram(fit.head.probabilities(held_out.scores), held_out.weight)
            histograms[name] = {
                "source": source,
                "target": _histogram(fit.head.probabilities(scores)),
            }
            labels.append(winners(scores))
    report: Report = {
        "finding": decision.finding,
        "shift": _shift(found),
        "changed": float(np.mean(labels[0] != labels[-1])),
        "class_proportions": [
            {"label": label, "source": source, "target": target} for label, source, target in shares
        ],
        "candidates": [_described(candidate, found) for candidate in found.candidates],
        "worth_labelling": worth_labelling(sample, found.geometry, _doubt(found.candidates)),
        "scores": histograms,
        "sample": sample.sizes,
    }
    if len(sample.labelled):
        report["labelled_target_accuracy"] = _on_labelled(decision.probabilities, found)
    return report


def _histogram(probabilities: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    values = probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities.max(axis=1)
    counts = np.histogram(values.clip(0, 1), EDGES, weights=weight)[0]
    return counts / counts.sum()


def _doubt(candidates: list[Candidate]) -> np.ndarray:
    # The source-only model, which comes first, is the rival to all the others together.
    weights = np.append(max(len(candidates) // 3, 1), np.ones(len(candidates) - 1))
    pooled = np.average([each.probabilities for each in candidates], axis=0, weights=weights)
    return entr(pooled).sum(axis=1)


def worth_labelling(sample: Sample, geometry: Geometry, doubt: np.ndarray) -> list[int]:
    """Positions in the target of unlabelled rows that are typical of those in doubt.

    Each is the row that most raises the doubtful rows' similarity to their nearest labelled one.
    The most disputed rows themselves are often outliers, and teach less than random ones.
    """
    doubt, similarity = doubt.astype(np.float32) + np.float32(1e-9), geometry.of_target()
    covered, gains = np.zeros_like(doubt), similarity @ doubt
    reached = similarity[sample.labelled].max(axis=0, initial=0)
    chosen: list[int] = []
    while len(chosen) < ROWS_TO_SUGGEST:
        # Only the rows that are now covered better change what a further row can gain.
        for rows in np.array_split(np.flatnonzero(reached > covered), 8):
            lost = np.minimum(
                np.maximum(similarity[rows], covered[rows, None]), reached[rows, None]
            )
            gains -= doubt[rows] @ lost - doubt[rows] @ covered[rows]
        covered, best = reached, int(gains.argmax())
        if not (similarity[best] > covered + 1e-5).any():
            break
        chosen.append(best)
        reached = np.maximum(covered, similarity[best])
    return sample.data.target_positions[chosen].tolist()


def _target_shares(decision: Decision) -> np.ndarray:
    probabilities = decision.probabilities
    if decision.finding == "moved":
        # The mean would count the outvoted candidates too.
        probabilities = indicators(probabilities.argmax(axis=1), probabilities.shape[1])
    return probabilities.mean(axis=0, dtype=np.float64)


def _shift(found: Assessment) -> Figures | None:
    if found.test is None:
        return None
    diagnosis = found.diagnosis
    return found.test | {
        "shares_p_value": diagnosis.shares_p_value,
        "explained_by_shares": diagnosis.explained,
        "remainder_z": diagnosis.z,
        "distance": diagnosis.distance,
    }


def _described(candidate: Candidate, found: Assessment) -> Figures:
    goal, sample, decision = found.goal, found.sample, found.decision
    labels = goal.labels(candidate.probabilities)
    weight = decision.weights.get(candidate.name, 0.0)
    described = {
        "name": candidate.name,
        "description": wording.candidate(candidate.name),
        "chosen": weight >= 0.01,
        "weight": weight,
        "agreement": np.mean(labels == goal.labels(decision.probabilities)),
        "changed": np.mean(labels != goal.labels(found.candidates[0].probabilities)),
        "source_accuracy": candidate.source_accuracy,
    }
    if len(sample.labelled):
        described["labelled_target_accuracy"] = _on_labelled(candidate.probabilities, found)
    return described
