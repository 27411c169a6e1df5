"""The policy: pure functions from a diagnosis and candidates to a decision, and their constants."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import gammaln, softmax

from kernelshift.auto.candidates import Candidate
from kernelshift.auto.diagnose import Diagnosis
from kernelshift.auto.goal import Goal
from kernelshift.auto.sample import Sample
from kernelshift.auto.tuning import Shift
from kernelshift.evaluate.skill import Skill, fails_on_labels
from kernelshift.report import Verdict
from kernelshift.shift.proportions import Mixture, reweighted

Finding = Literal[
    "few_rows",
    "no_shift",
    "no_clear_gain",
    "checked_by_labels",
    "new_shares",
    "rescaled",
    "strayed",
    "moved",
    "moved_with_shares",
    "labels",
    "unlearnable",
    "too_far",
    "disagreement",
    "fails_on_labels",
]
VERDICTS: dict[Verdict, tuple[Finding, ...]] = {
    "source_only": ("few_rows", "no_shift", "no_clear_gain", "checked_by_labels"),
    "adapted": ("new_shares", "rescaled", "strayed", "moved", "moved_with_shares", "labels"),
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
MAX_MORE_ERRORS = 1.2
"""Doing without columns may multiply the errors on the source by this."""
MODEST_VOTES = 2.0
"""A candidate that assumes nothing about the class shares has this many votes, and others one."""
CLEAR_CONFIDENCE = 0.95
"""Classes are clear if the mean top probability on held-out source rows is at least this."""
ROWS_TO_SEE_SHAPE = 100
"""With fewer target rows, new class shares can pass for a plain offset."""
MIN_TO_WIN = 0.03
"""A vote is not worth its time and risk if the source-only model has lost less confidence."""
MIN_AGREEMENT = 0.5
"""The voters must side with their vote this often, where 0 is chance and 1 is always."""
MAX_DISSENT = 0.2
"""If a vote is declined and more of its ballots than this differ, nothing can be relied on."""
COLLAPSED = 0.9
"""A model has collapsed if it gives more than this share of the target one label."""
PRIOR_OF_DECISION = 0.5
"""What was decided without labels has this prior weight. Its rivals share the rest."""
KEEP_THE_MIX = 0.2
"""With this much of the labels' support the mix is kept, as it ranks rows better than a refit."""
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
    followed: Candidate | None = None
    """The one candidate whose probabilities these are, unless they are pooled."""

    @classmethod
    def following(cls, candidate: Candidate, finding: Finding) -> "Decision":
        return cls(finding, candidate.probabilities, {candidate.name: 1.0}, candidate)

    @property
    def changes_model(self) -> bool:
        return list(self.weights) != ["source_only"]

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.finding)


def verdict_of(finding: Finding) -> Verdict:
    return next(verdict for verdict, findings in VERDICTS.items() if finding in findings)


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


def calls_for_vote(found: Diagnosis, goal: Goal) -> bool:
    """Whether the target's own structure could show where its classes have moved to.

    Where classes overlap, no gap shows the boundary: more high scores may mean truly higher inputs,
    more positives or a sensor's offset. And most rows guessed to be in a rare class are not.
    """
    is_separate = found.overlap <= MAX_OVERLAP and not goal.has_rare_class
    return has_moved(found) and is_separate and _to_win(found) >= MIN_TO_WIN


def calls_for_rivals(
    found: Diagnosis, goal: Goal, corrected: Sequence[Candidate], sample: Sample
) -> bool:
    """Whether labelled rows should also weigh candidates other than the corrected mix.

    They end in a single SVM, which gains where classes are apart or where the source misleads.
    """
    if not (corrected and found.is_learnable) or len(sample.data.domain_names) > 1:
        return True
    rows, probabilities = sample.labelled, corrected[0].probabilities
    said, chosen = probabilities[rows], goal.labels(probabilities)[rows]
    return found.overlap <= MAX_OVERLAP or fails_on_labels(said, chosen, sample.data.y_target[rows])


def may_be_offset(found: Diagnosis) -> bool:
    """Whether `rescaled_z` could change the decision, and so is worth measuring."""
    return has_moved(found) and (found.overlap <= MAX_OVERLAP or found.distance > MAX_DISTANCE)


def decide(
    found: Diagnosis,
    goal: Goal,
    unadapted: Candidate,
    new_shares: Candidate,
    voters: Sequence[Candidate] = (),
    rescaled: Candidate | None = None,
    without_strayed: Candidate | None = None,
) -> Decision:
    """The decision without target labels. There are `voters` if the diagnosis calls for a vote."""
    if not found.is_learnable:
        return Decision.following(unadapted, "unlearnable")
    if not has_moved(found):
        has_rows = found.target_rows >= MIN_TARGET_ROWS
        if goal.stated_shares is not None or (has_rows and found.shares_p_value <= SHARES_ALPHA):
            return Decision.following(new_shares, "new_shares")
        return Decision.following(unadapted, "no_shift" if has_rows else "few_rows")

    dissent = 0.0
    if voters:
        vote, dissent = _vote(found, goal, voters)
        if _promises_gain(vote, dissent, _handicap(voters, unadapted), found, goal):
            return vote
    # An offset looks just like a target chosen for its high values, unless it is this large.
    is_stranded = found.distance > MAX_DISTANCE and _has_collapsed(unadapted.probabilities)
    if rescaled and is_stranded and found.rescaled_z < SHIFT_Z:
        return Decision.following(rescaled, "rescaled")
    reduced = without_strayed if _is_as_good(without_strayed, unadapted) else None
    if found.distance > MAX_DISTANCE:
        # Out there the classes may be any, so the better guess is still not one to rely on.
        return Decision.following(reduced or unadapted, "too_far")
    if reduced:
        return Decision.following(reduced, "strayed")
    if dissent > MAX_DISSENT:
        return Decision.following(unadapted, "disagreement")
    if goal.stated_shares is not None:
        return Decision.following(new_shares, "moved_with_shares")
    return Decision.following(unadapted, "no_clear_gain")


def _vote(found: Diagnosis, goal: Goal, candidates: Sequence[Candidate]) -> tuple[Decision, float]:
    """The candidates' mean, and the share of their labels that differ from it."""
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
    dissent = np.mean((ballots * goal.utility(vote)).argmax(axis=2) != goal.labels(vote))
    by_name = dict(zip((each.name for each in voters), weights, strict=True))
    return Decision("moved", vote, by_name), float(dissent)


def _promises_gain(
    vote: Decision, dissent: float, handicap: float, found: Diagnosis, goal: Goal
) -> bool:
    """Whether there is more to win than the voters' dissent, which is about how often they err."""
    is_agreed = dissent < (1 - MIN_AGREEMENT) * (1 - 1 / vote.probabilities.shape[1])
    is_plausible = goal.stated_shares is not None or not _has_collapsed(vote.probabilities)
    return is_agreed and is_plausible and dissent < _to_win(found, handicap)


def _handicap(voters: Sequence[Candidate], unadapted: Candidate) -> float:
    """How much less accurate the best voter is on the source, of which it sees only the sample."""
    return (unadapted.source_accuracy or 0) - max(each.source_accuracy or 0 for each in voters)


def _to_win(found: Diagnosis, handicap: float = 0.0) -> float:
    """The accuracy that the source-only model may have lost on the target, and a vote regain."""
    if handicap > MIN_TO_WIN:  # That loss is certain, so only a loss that shows can outweigh it.
        return found.lost_confidence - handicap
    # A model stays sure of wrong answers under a plain offset, and far from very clear classes.
    is_offset = found.rescaled_z < SHIFT_Z and found.target_rows >= ROWS_TO_SEE_SHAPE
    is_beyond = found.distance > MAX_DISTANCE and found.confidence >= CLEAR_CONFIDENCE
    return 1.0 if is_offset or is_beyond else found.lost_confidence


def _is_as_good(reduced: Candidate | None, whole: Candidate) -> bool:
    """Whether a model of fewer columns makes about as few errors on the source."""
    allowed = MAX_MORE_ERRORS * (1 - (whole.source_accuracy or 0))
    return reduced is not None and 1 - (reduced.source_accuracy or 0) <= allowed


def _has_collapsed(probabilities: np.ndarray) -> bool:
    return np.bincount(probabilities.argmax(axis=1)).max() > COLLAPSED * len(probabilities)


def weigh_by_labels(
    decision: Decision,
    goal: Goal,
    corrected: Sequence[Candidate],
    rivals: Sequence[Candidate],
    adapted: Sequence[Candidate],
    rows: np.ndarray,
    y: np.ndarray,
) -> Decision:
    """Weigh the decision and each candidate by how likely it makes the labels y of these rows.

    If the decision follows one model, the `corrected` form of that model takes its place.
    The `adapted` candidates together start with the weight of one rival.
    """
    rivals = [*rivals, *corrected]
    first = decision
    if corrected and decision.followed:
        own = (each for each in corrected if each.name.split("/")[0] == decision.followed.name)
        first = Decision.following(next(own, corrected[0]), "labels")
    options = [first, *(Decision.following(each, "labels") for each in (*rivals, *adapted))]
    prior = (1 - PRIOR_OF_DECISION) / (len(rivals) + 1)
    priors = [PRIOR_OF_DECISION, *(prior for _ in rivals), *(prior / len(adapted) for _ in adapted)]
    fits = [_log_likelihood(option.probabilities, rows, y, goal) for option in options]
    posterior = softmax(np.log(priors) + fits)

    # Candidates that are models already need no refit, and the corrected ones know the labels.
    is_model = np.array([bool(each.followed and each.followed.fit) for each in options])
    if corrected and posterior @ is_model >= KEEP_THE_MIX:
        best = max(corrected, key=lambda each: posterior @ [o.followed is each for o in options])
        result = Decision.following(best, "labels")
    else:
        weights: dict[str, float] = defaultdict(float)
        for share, option in zip(posterior, options, strict=True):
            for name, weight in option.weights.items():
                weights[name] += float(share * weight)
        pooled = np.einsum("k,kij->ij", posterior, [option.probabilities for option in options])
        result = Decision("labels", pooled, dict(weights))

    said, chosen = result.probabilities[rows], goal.labels(result.probabilities)[rows]
    skill, fails = Skill.of(said, y, np.ones(len(y))), fails_on_labels(said, chosen, y)
    # A source that could not be learned lends no credit, so the labels have to show some skill.
    fails |= decision.finding == "unlearnable" and (skill.is_unproven or np.isinf(skill.error))
    return replace(result, finding="fails_on_labels") if fails else result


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
