"""From the evidence to a verdict, and to class probabilities for the sample's target rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import softmax

from kernelshift.auto.candidates import Candidate
from kernelshift.auto.evidence import Evidence
from kernelshift.auto.goal import Goal
from kernelshift.auto.rules import DEFAULT_RULES, Rules
from kernelshift.model.rule import sets_threshold
from kernelshift.shift.proportions import towards

Verdict = Literal["adapted", "source_only", "unreliable"]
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

SHARES_ALPHA = 0.01
# Unless rescaling bridges it, each unit of distance calls for this much more agreement.
AGREEMENT_PER_DISTANCE = 0.1
COLLAPSED = 0.9
MIN_CHANGE = 0.005
# No probability is taken to be below this when two are pooled.
FLOOR = 1e-3


@dataclass(frozen=True)
class Decision:
    finding: Finding
    probabilities: np.ndarray
    weights: dict[str, float]
    """The say that each candidate had, by name."""
    tried: tuple[Candidate, ...] = ()
    """Beyond the source-only model and its correction for new shares."""
    labelled_accuracy: float | None = None
    """On the labelled target rows, each judged without its own label."""

    @property
    def changes_model(self) -> bool:
        """Labels that show every candidate to be poor still pick the best of them."""
        return self.verdict == "adapted" or self.finding == "fails_on_labels"

    @property
    def verdict(self) -> Verdict:
        return next(verdict for verdict, findings in VERDICTS.items() if self.finding in findings)


def decide(evidence: Evidence, rules: Rules = DEFAULT_RULES) -> Decision:
    """Without target labels."""
    if not evidence.is_learnable:
        return _kept(evidence, "unlearnable")
    if not evidence.has_enough_rows:
        return _unmoved(evidence, "few_rows")
    # With overlapping classes a correction for new shares is large, so it needs a cleaner fit.
    is_risky = evidence.overlap > rules.max_overlap and evidence.shares_p_value <= SHARES_ALPHA
    if evidence.mixture.z < rules.shift_z / (2 if is_risky else 1):
        return _unmoved(evidence, "no_shift")
    if evidence.goal.has_rare_class:
        return _with_rare_class(evidence, rules)
    tried = tuple(evidence.candidates)
    if (
        len(evidence.sample.data.domain_names) > 1
        and not len(evidence.sample.labelled)
        and evidence.multi_source
    ):
        tried += (evidence.multi_source.candidate,)
    decision = _vote(evidence, tried, rules)
    return replace(decision, tried=tried + decision.tried)


def _vote(evidence: Evidence, candidates: Sequence[Candidate], rules: Rules) -> Decision:
    """A plain vote: no score without target labels ranked candidates better than their mean."""
    unadapted, goal = evidence.unadapted.probabilities, evidence.goal
    distance, is_offset = evidence.mixture.distance, evidence.rescaled_z < rules.shift_z
    if is_offset and distance > rules.max_distance:
        # Offsets and gains are all of a large shift, so views that keep them can only mislead.
        candidates = [each for each in candidates if each.is_per_domain]
    elif not is_offset and evidence.mixture.explained > rules.shares_explain:
        candidates = [each for each in candidates if not each.is_per_domain]
    least = max(each.source_accuracy or 0 for each in candidates) - rules.max_source_loss
    voters = [each for each in candidates if (each.source_accuracy or least) >= least]
    says = np.array([rules.modest_votes if each.is_modest else 1 for each in voters])
    says = says / says.sum()
    ballots = np.array([each.probabilities for each in voters])
    vote = np.tensordot(says, ballots, 1)
    needed = rules.min_agreement + (0 if is_offset else AGREEMENT_PER_DISTANCE * distance)
    if _agreement(ballots, vote, goal) < needed:
        return _kept(evidence, "too_far" if distance > rules.max_distance else "disagreement")
    decision = Decision("moved", vote, dict(zip((each.name for each in voters), says, strict=True)))
    if evidence.overlap > rules.max_overlap:
        decision = _cautious(evidence, decision, rules)
    changed = np.mean(goal.labels(decision.probabilities) != goal.labels(unadapted))
    # Candidates that saw only a sample would differ by this much with no shift at all.
    if decision.verdict == "adapted" and changed < MIN_CHANGE + 2 * evidence.handicap:
        return _kept(evidence, "little_change")
    return decision


def _agreement(ballots: np.ndarray, vote: np.ndarray, goal: Goal) -> float:
    """How often candidates side with the vote, where 0 is chance and 1 is always."""
    chance = 1 / vote.shape[1]
    agreeing = (ballots * goal.worth(vote)).argmax(axis=2) == goal.labels(vote)
    return float((agreeing.mean() - chance) / (1 - chance))


def _kept(evidence: Evidence, finding: Finding) -> Decision:
    return Decision(finding, evidence.unadapted.probabilities, {evidence.unadapted.name: 1.0})


def _unmoved(evidence: Evidence, finding: Finding) -> Decision:
    """Nothing shows that the classes moved, but their shares may have changed."""
    if evidence.stated_shares is None and (
        finding == "few_rows" or evidence.shares_p_value > SHARES_ALPHA
    ):
        return _kept(evidence, finding)
    corrected = evidence.new_shares
    return Decision("new_shares", corrected.probabilities, {corrected.name: 1.0})


def _rescaled(evidence: Evidence) -> Decision:
    rescaled = evidence.rescaled
    return Decision("rescaled", rescaled.probabilities, {rescaled.name: 1.0}, (rescaled,))


def _with_rare_class(evidence: Evidence, rules: Rules) -> Decision:
    """Most rows guessed to be in a rare class are not, so guessed labels would spoil the ranking.

    Such a class hardly affects the columns' statistics, so those can be trusted all the more.
    """
    is_far = evidence.mixture.distance > rules.max_distance
    if evidence.rescaled_z < rules.shift_z and (is_far or evidence.overlap <= rules.max_overlap):
        return _rescaled(evidence)
    return _kept(evidence, "too_far" if is_far else "rare_class")


def _cautious(evidence: Evidence, vote: Decision, rules: Rules) -> Decision:
    """Where classes overlap, no gap in the target shows where the boundary belongs.

    More high scores may mean inputs that are truly higher, more positives, or a sensor's offset,
    and these call for no correction or for opposite ones. A boundary's regret is quadratic in its
    error, so a part of the step gives most of the gain for a small part of the risk.
    """
    unadapted, corrected = evidence.unadapted, evidence.new_shares
    if evidence.stated_shares is not None:
        # With the shares known, the three explanations put the boundary in the same place.
        pooled = _pooled(unadapted.probabilities, vote.probabilities, 0.5)
        weights = _blend({unadapted.name: 1.0}, vote.weights, 0.5)
        return Decision("moved_with_shares", towards(pooled, evidence.stated_shares), weights)

    is_offset = evidence.rescaled_z < rules.shift_z
    if evidence.mixture.distance > rules.max_distance:
        # The source-only model is no guide out there, so the risk of a step cannot be bounded.
        if not is_offset:
            return _kept(evidence, "too_far")
        # An offset looks just like a target chosen for its high values, unless it is so large that
        # the source-only model gives nearly all rows one label.
        if np.bincount(unadapted.probabilities.argmax(axis=1)).max() > COLLAPSED * len(
            vote.probabilities
        ):
            # Guessed labels blur the ranking within each side, which a threshold needs.
            return _rescaled(evidence) if sets_threshold(evidence.params) else vote
    share = 0.0 if is_offset else 0.5
    aim = (1 - share) * vote.probabilities + share * corrected.probabilities
    step = _longest_safe_step(unadapted.probabilities, aim, evidence.goal, rules.risk)
    weights = _blend(
        {unadapted.name: 1.0}, _blend(vote.weights, {corrected.name: 1.0}, share), step
    )
    return Decision("moved_with_overlap", _pooled(unadapted.probabilities, aim, step), weights)


def _longest_safe_step(start: np.ndarray, aim: np.ndarray, goal: Goal, risk: float) -> float:
    """The longest whose expected loss is within `risk` if `start` is the truth."""
    value = start * goal.worth(start)
    for step in np.linspace(1, 0, 20, endpoint=False):
        labels = goal.labels(_pooled(start, aim, step))
        if np.mean(value.max(axis=1) - value[np.arange(len(value)), labels]) <= risk:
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
