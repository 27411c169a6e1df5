"""Labelled target rows: candidates that learn from them, and a vote weighted by them."""

from collections import Counter
from dataclasses import replace

import numpy as np
from scipy.special import gammaln, softmax

from kernelshift.auto.candidates import Candidate, Learner
from kernelshift.auto.decision import Decision, Finding
from kernelshift.auto.evidence import Evidence
from kernelshift.auto.goal import Goal
from kernelshift.auto.skill import Skill, fails_on_labels
from kernelshift.fingerprint import fingerprints
from kernelshift.model.calibration import Calibration, HeldOut
from kernelshift.model.data import UNLABELLED
from kernelshift.model.folds import stratified_folds
from kernelshift.parallel import map_threads
from kernelshift.shift.proportions import reweighted

# What was decided without labels starts with this much of the say. The rest is shared equally.
HEAD_START = 0.5
# Candidates are overconfident under shift, so this share of each probability is spread evenly.
DOUBT = 0.2
# That a user chose the rows to label by their class.
ODDS_OF_PICKING = 0.1


def steered(evidence: Evidence, decision: Decision) -> Decision:
    """Weigh each explanation by how likely it makes the labels."""
    data, rows = evidence.sample.data, evidence.sample.labelled
    added = _learning_from_labels(evidence)
    if evidence.multi_source:
        added.append(evidence.multi_source.candidate)
    rivals = [evidence.unadapted, evidence.new_shares, *added]
    options = [(decision.probabilities, decision.weights)]
    options += [(rival.probabilities, {rival.name: 1.0}) for rival in rivals]
    priors = [HEAD_START] + [(1 - HEAD_START) / (len(rivals) + 1)] * len(rivals)
    if single := decision.tried:
        options += [(each.probabilities, {each.name: 1.0}) for each in single]
        priors += [priors[-1] / len(single)] * len(single)

    fits = [_log_likelihood(each, rows, data.y_target[rows], evidence.goal) for each, _ in options]
    says = softmax(np.log(priors) + fits)

    weights: dict[str, float] = Counter()  # type: ignore[assignment]
    for say, (_, parts) in zip(says, options, strict=True):
        for name, part in parts.items():
            weights[name] += float(say * part)
    pooled = np.einsum("k,kij->ij", says, [probabilities for probabilities, _ in options])
    y, chosen = data.y_target[rows], evidence.goal.labels(pooled)[rows]
    skill = Skill.of(pooled[rows], y, np.ones(len(y)))
    # A source that could not be learned lends no credit, so the labels have to show some skill.
    is_unproven = skill.is_unproven or np.isinf(skill.error)
    fails = fails_on_labels(pooled[rows], chosen, y)
    fails |= decision.finding == "unlearnable" and is_unproven
    finding: Finding = "fails_on_labels" if fails else "labels"
    accuracy = float(np.mean(chosen == y))
    return Decision(finding, pooled, dict(weights), (*decision.tried, *added), accuracy)


def _log_likelihood(
    probabilities: np.ndarray, rows: np.ndarray, y: np.ndarray, goal: Goal
) -> float:
    """Of the labels y of these rows, which were drawn at random or else picked by their class.

    Ten rows that were picked for being positive must not favour calling every row positive.
    """
    n_classes = probabilities.shape[1]
    # As the candidate would decide, so that finding a rare class can pay for false alarms.
    said = (1 - DOUBT) * reweighted(probabilities, goal.worth(probabilities)) + DOUBT / n_classes
    counts = goal.training_weights(y, np.ones(len(y)))[y]
    counts /= counts.mean()
    at_random = counts @ np.log(said[rows, y])
    # Any numbers of rows of each class are then equally likely.
    sizes = np.bincount(y, counts, n_classes)
    picking = gammaln(sizes + 1).sum() + gammaln(n_classes) - gammaln(len(y) + n_classes)
    by_class = at_random - sizes @ np.log(said.mean(axis=0)) + picking
    return float(np.logaddexp(at_random, by_class + np.log(ODDS_OF_PICKING)))


def _learning_from_labels(evidence: Evidence) -> list[Candidate]:
    """The source with the labelled rows added, without and with self-training, over all views."""
    sample = evidence.sample
    data, rows = sample.data, sample.labelled
    rng = np.random.default_rng(evidence.seed)
    folds = stratified_folds(data.y_target[rows], fingerprints(sample.X_target[rows]), rng)

    def in_view(learner: Learner) -> np.ndarray:
        held_out = HeldOut(_as_scores(learner.ridge.plain().source), data.y, data.weight)
        calibration = replace(
            Calibration.fit(held_out, data.n_classes), offsets=np.zeros(data.n_classes)
        )

        def knowing(seen: np.ndarray) -> np.ndarray:
            scores = learner.ridge.with_labels(seen, data.y_target[seen])
            results = [calibration.probabilities(_as_scores(scores))]
            if evidence.has_enough_rows:
                known = np.full(len(scores), UNLABELLED)
                known[seen] = data.y_target[seen]
                results.append(learner.self_training.run(scores, evidence.stated_shares, known))
            return np.array(results)

        results = knowing(rows)
        for fold in np.unique(folds):
            results[:, rows[folds == fold]] = knowing(rows[folds != fold])[:, rows[folds == fold]]
        return results

    means = np.mean(map_threads(in_view, evidence.learners), axis=0)
    names = ("with_labels", "with_labels/self_trained")
    return [Candidate(name, mean) for name, mean in zip(names, means, strict=False)]


def _as_scores(columns: np.ndarray) -> np.ndarray:
    """In the form that calibration takes."""
    columns = columns.astype(np.float64)
    return columns[:, 1] - columns[:, 0] if columns.shape[1] == 2 else columns
