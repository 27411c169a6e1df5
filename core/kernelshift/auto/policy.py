"""The policy: pure functions from a diagnosis and candidates to a decision, and their constants."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import gammaln, softmax

from kernelshift.auto.candidates import Candidate
from kernelshift.auto.diagnose import Diagnosis
from kernelshift.auto.goal import Goal
from kernelshift.auto.source_only import Shift
from kernelshift.evaluate.skill import Skill, fails_on_labels
from kernelshift.report import Verdict
from kernelshift.shift.proportions import Mixture, reweighted, towards

Finding = Literal[
    "few_rows",
    "no_shift",
    "little_change",
    "rare_class",
    "new_shares",
    "rescaled",
    "moved",
    "moved_with_overlap",
    "moved_with_shares",
    "labels",
    "unlearnable",
    "too_far",
    "disagreement",
    "fails_on_labels",
]
VERDICTS: dict[Verdict, tuple[Finding, ...]] = {
    "source_only": ("few_rows", "no_shift", "little_change", "rare_class"),
    "adapted": (
        "new_shares",
        "rescaled",
        "moved",
        "moved_with_overlap",
        "moved_with_shares",
        "labels",
    ),
    "unreliable": ("unlearnable", "too_far", "disagreement", "fails_on_labels"),
}

MIN_TARGET_ROWS = 20
"""Fewer rows than this say nothing reliable about the target's distribution."""
SHIFT_Z = 4.0
"""The classes have moved if the mixture's residual is this many times its noise."""
SHARES_ALPHA = 0.01
"""The class shares have changed if their p-value is at most this."""
MAX_OVERLAP = 0.10
"""Classes overlap if more of the source rows than this are likelier under another class."""
MAX_DISTANCE = 0.5
"""The target is far if the residual is more than this share of its variance."""
SHARES_EXPLAIN = 0.5
"""If new class shares explain this much of the shift, per-domain statistics would mislead."""
MAX_SOURCE_LOSS = 0.05
"""A candidate has no vote if its accuracy on the source is this far below the best one's."""
MODEST_VOTES = 2.0
"""A candidate that assumes nothing about the class shares has this many votes, and others one."""
MIN_AGREEMENT, AGREEMENT_PER_DISTANCE = 0.4, 0.1
"""The candidates must agree this much, and more for distance that rescaling does not bridge."""
MIN_CHANGE = 0.005
"""Adapting must change this share of the labels to be worth it."""
RISK = 0.02
"""With overlapping classes, adapting may cost this much accuracy if the source was right."""
COLLAPSED = 0.9
"""A model has collapsed if it gives this share of the target one label."""
FLOOR = 1e-3
"""No probability is taken to be below this when two are pooled."""
PRIOR_OF_DECISION = 0.5
"""What was decided without labels has this prior weight. Its rivals share the rest."""
DOUBT = 0.2
"""Candidates are overconfident under shift, so this share of each probability is spread evenly."""
ODDS_OF_PICKING = 0.1
"""The prior odds that a user chose the rows to label by their class, and not at random."""


@dataclass(frozen=True)
class Decision:
    finding: Finding
    probabilities: np.ndarray
    weights: dict[str, float]
    """Each candidate's weight in the probabilities, by name."""
    labelled_accuracy: float | None = None
    """The accuracy on the labelled target rows, each judged without its own label."""

    @classmethod
    def following(cls, candidate: Candidate, finding: Finding) -> "Decision":
        return cls(finding, candidate.probabilities, {candidate.name: 1.0})

    @property
    def changes_model(self) -> bool:
        """Labels that show every candidate to be poor still pick the best of them."""
        return self.verdict == "adapted" or self.finding == "fails_on_labels"

    @property
    def verdict(self) -> Verdict:
        return next(verdict for verdict, findings in VERDICTS.items() if self.finding in findings)


def shift_of(mixture: Mixture | None) -> Shift:
    if mixture is None or mixture.z < SHIFT_Z:
        return "none"
    return "far" if mixture.distance > MAX_DISTANCE else "near"


def has_moved(found: Diagnosis) -> bool:
    """Whether the classes themselves have moved, beyond any change in their shares."""
    # With overlapping classes a correction for new shares is large, so it needs a cleaner fit.
    is_risky = found.overlap > MAX_OVERLAP and found.shares_p_value <= SHARES_ALPHA
    is_judged = found.is_learnable and found.target_rows >= MIN_TARGET_ROWS
    return is_judged and found.z >= SHIFT_Z / (2 if is_risky else 1)


def may_rescale(found: Diagnosis, goal: Goal) -> bool:
    """Whether `decide` needs the source-only model on columns standardised in each domain."""
    is_far, overlaps = found.distance > MAX_DISTANCE, found.overlap > MAX_OVERLAP
    if found.rescaled_z >= SHIFT_Z:
        return False
    if goal.has_rare_class:
        # Such a class hardly affects the columns' statistics, so those can be trusted.
        return is_far or not overlaps
    # Guessed labels blur the ranking within each side, which a threshold needs.
    return goal.sets_threshold and is_far and overlaps


def decide(
    found: Diagnosis,
    goal: Goal,
    unadapted: Candidate,
    new_shares: Candidate,
    adapted: Sequence[Candidate] = (),
    rescaled: Candidate | None = None,
) -> Decision:
    """The decision without target labels. `adapted` is needed only if the classes have moved."""
    if not found.is_learnable:
        return Decision.following(unadapted, "unlearnable")
    if not has_moved(found):
        has_rows = found.target_rows >= MIN_TARGET_ROWS
        if goal.stated_shares is not None or (has_rows and found.shares_p_value <= SHARES_ALPHA):
            return Decision.following(new_shares, "new_shares")
        return Decision.following(unadapted, "no_shift" if has_rows else "few_rows")

    is_far = found.distance > MAX_DISTANCE
    if goal.has_rare_class:
        # Most rows guessed to be in a rare class are not, so guesses would spoil the ranking.
        if rescaled:
            return Decision.following(rescaled, "rescaled")
        return Decision.following(unadapted, "too_far" if is_far else "rare_class")
    if (decision := _vote(found, goal, adapted)) is None:
        return Decision.following(unadapted, "too_far" if is_far else "disagreement")
    if found.overlap > MAX_OVERLAP:
        decision = _cautious(found, goal, decision, unadapted, new_shares, rescaled)
    changed = np.mean(goal.labels(decision.probabilities) != goal.labels(unadapted.probabilities))
    # Candidates that saw only a sample would differ by this much with no shift at all.
    if decision.verdict == "adapted" and changed < MIN_CHANGE + 2 * found.sampling_loss:
        return Decision.following(unadapted, "little_change")
    return decision


def _vote(found: Diagnosis, goal: Goal, candidates: Sequence[Candidate]) -> Decision | None:
    """The candidates' mean, unless they disagree. No score ranked them better than that."""
    is_offset = found.rescaled_z < SHIFT_Z
    if is_offset and found.distance > MAX_DISTANCE:
        # Offsets and gains are all of a large shift, so views that keep them can only mislead.
        candidates = [each for each in candidates if each.is_per_domain]
    elif not is_offset and found.explained > SHARES_EXPLAIN:
        candidates = [each for each in candidates if not each.is_per_domain]
    least = max(each.source_accuracy or 0 for each in candidates) - MAX_SOURCE_LOSS
    voters = [each for each in candidates if (each.source_accuracy or least) >= least]
    weights = np.array([MODEST_VOTES if each.is_modest else 1 for each in voters])
    weights = weights / weights.sum()
    ballots = np.array([each.probabilities for each in voters])
    vote = np.tensordot(weights, ballots, 1)
    needed = MIN_AGREEMENT + (0 if is_offset else AGREEMENT_PER_DISTANCE * found.distance)
    if _agreement(ballots, vote, goal) < needed:
        return None
    return Decision("moved", vote, dict(zip((each.name for each in voters), weights, strict=True)))


def _cautious(
    found: Diagnosis,
    goal: Goal,
    vote: Decision,
    unadapted: Candidate,
    new_shares: Candidate,
    rescaled: Candidate | None,
) -> Decision:
    """The decision where classes overlap, so that no gap shows where the boundary belongs.

    More high scores may mean inputs that are truly higher, more positives, or a sensor's offset,
    and these call for no correction or for opposite ones. A boundary's regret is quadratic in its
    error, so a part of the step gives most of the gain for a small part of the risk.
    """
    start, is_offset = unadapted.probabilities, found.rescaled_z < SHIFT_Z
    if goal.stated_shares is not None:
        # With the shares known, the three explanations put the boundary in the same place.
        pooled = towards(_pooled(start, vote.probabilities, 0.5), goal.stated_shares)
        return Decision("moved_with_shares", pooled, _blend({unadapted.name: 1}, vote.weights, 0.5))
    if found.distance > MAX_DISTANCE:
        # The source-only model is no guide out there, so the risk of a step cannot be bounded.
        if not is_offset:
            return Decision.following(unadapted, "too_far")
        # An offset looks just like a target chosen for its high values, unless it is so large that
        # the source-only model gives nearly all rows one label.
        if np.bincount(start.argmax(axis=1)).max() > COLLAPSED * len(start):
            return Decision.following(rescaled, "rescaled") if rescaled else vote
    share = 0.0 if is_offset else 0.5
    aim = (1 - share) * vote.probabilities + share * new_shares.probabilities
    step = _longest_safe_step(start, aim, goal)
    weights = _blend({unadapted.name: 1}, _blend(vote.weights, {new_shares.name: 1}, share), step)
    return Decision("moved_with_overlap", _pooled(start, aim, step), weights)


def weigh_by_labels(
    decision: Decision,
    goal: Goal,
    rivals: Sequence[Candidate],
    adapted: Sequence[Candidate],
    rows: np.ndarray,
    y: np.ndarray,
) -> Decision:
    """Weigh the decision and each candidate by how likely it makes the labels y of these rows.

    The `adapted` candidates together start with the weight of one rival.
    """
    options = [decision, *(Decision.following(each, "labels") for each in (*rivals, *adapted))]
    prior = (1 - PRIOR_OF_DECISION) / (len(rivals) + 1)
    priors = [PRIOR_OF_DECISION, *(prior for _ in rivals), *(prior / len(adapted) for _ in adapted)]
    fits = [_log_likelihood(option.probabilities, rows, y, goal) for option in options]
    posterior = softmax(np.log(priors) + fits)

    weights: dict[str, float] = defaultdict(float)
    for share, option in zip(posterior, options, strict=True):
        for name, weight in option.weights.items():
            weights[name] += float(share * weight)
    pooled = np.einsum("k,kij->ij", posterior, [option.probabilities for option in options])
    chosen, skill = goal.labels(pooled)[rows], Skill.of(pooled[rows], y, np.ones(len(y)))
    fails = fails_on_labels(pooled[rows], chosen, y)
    # A source that could not be learned lends no credit, so the labels have to show some skill.
    fails |= decision.finding == "unlearnable" and (skill.is_unproven or np.isinf(skill.error))
    finding: Finding = "fails_on_labels" if fails else "labels"
    return Decision(finding, pooled, dict(weights), float(np.mean(chosen == y)))


def _log_likelihood(
    probabilities: np.ndarray, rows: np.ndarray, y: np.ndarray, goal: Goal
) -> float:
    """The log likelihood of the labels y of rows drawn at random, or else picked by class.

    Ten rows that were picked for being positive must not favour calling every row positive.
    """
    n_classes = probabilities.shape[1]
    # The odds follow the goal, so that finding a rare class can pay for false alarms.
    said = (1 - DOUBT) * reweighted(probabilities, goal.utility(probabilities)) + DOUBT / n_classes
    counts = goal.training_weights(y, np.ones(len(y)))[y]
    counts /= counts.mean()
    at_random = counts @ np.log(said[rows, y])
    # Any numbers of rows of each class are then equally likely.
    sizes = np.bincount(y, counts, n_classes)
    picking = gammaln(sizes + 1).sum() + gammaln(n_classes) - gammaln(len(y) + n_classes)
    by_class = at_random - sizes @ np.log(said.mean(axis=0)) + picking
    return float(np.logaddexp(at_random, by_class + np.log(ODDS_OF_PICKING)))


def _agreement(ballots: np.ndarray, vote: np.ndarray, goal: Goal) -> float:
    """How often candidates side with the vote, where 0 is chance and 1 is always."""
    chance = 1 / vote.shape[1]
    agreeing = (ballots * goal.utility(vote)).argmax(axis=2) == goal.labels(vote)
    return float((agreeing.mean() - chance) / (1 - chance))


def _longest_safe_step(start: np.ndarray, aim: np.ndarray, goal: Goal) -> float:
    """The longest step whose expected loss is within RISK if `start` is the truth."""
    value = start * goal.utility(start)
    for step in np.linspace(1, 0, 20, endpoint=False):
        labels = goal.labels(_pooled(start, aim, step))
        if np.mean(value.max(axis=1) - value[np.arange(len(value)), labels]) <= RISK:
            return float(step)
    return 0.0


def _pooled(start: np.ndarray, aim: np.ndarray, step: float) -> np.ndarray:
    logits = (1 - step) * np.log(start + FLOOR) + step * np.log(aim + FLOOR)
    return softmax(logits, axis=1)


def _blend(first: dict[str, float], second: dict[str, float], share: float) -> dict[str, float]:
    """Weights by name, of which `second` has this share."""
    return {
        name: (1 - share) * first.get(name, 0) + share * second.get(name, 0)
        for name in first | second
    }
