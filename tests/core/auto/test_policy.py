"""Each finding, from made-up numbers and candidates."""

from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

from kernelshift.auto import policy
from kernelshift.auto.candidates import Candidate
from kernelshift.auto.diagnose import Diagnosis
from kernelshift.auto.goal import Goal

Y = np.arange(200) % 2
GOAL = Goal("accuracy", np.ones(2), 1, has_rare_class=False)
RARE = replace(GOAL, has_rare_class=True)
STATED = replace(GOAL, stated_shares=np.array([0.5, 0.5]))


def saying(name, labels, sureness=0.9):
    return Candidate(name, np.where(np.eye(2)[labels], sureness, 1 - sureness), 0.9)


WRONG_IN_PART = np.where(np.arange(200) < 60, 1, Y)
UNADAPTED = saying("source_only", WRONG_IN_PART, 0.52)
NEW_SHARES = saying("new_shares", Y)
AGREEING = [saying("a", Y), saying("b", Y)]
DIVIDED = [saying("a", Y), saying("b", 1 - Y, 0.8)]
SOME_DISSENT = [*AGREEING, saying("c", WRONG_IN_PART)]
ONE_CLASS = [saying("a", np.ones(200, int))]
MOVED = {"z": 9, "confidence": 0.9, "lost_confidence": 0.2}
CASES = {
    "unlearnable": (MOVED | {"is_learnable": False}, GOAL, AGREEING),
    "few_rows": ({"target_rows": 10, "z": 9, "shares_p_value": 0}, GOAL, []),
    "no_shift": ({"z": 3}, GOAL, []),
    "new_shares": ({"shares_p_value": 0.001}, GOAL, []),
    "no_clear_gain": (MOVED | {"overlap": 0.2}, GOAL, AGREEING),
    "rescaled": (MOVED | {"rescaled_z": 1, "distance": 2}, RARE, [], ONE_CLASS[0]),
    "strayed": (MOVED | {"overlap": 0.2}, GOAL, [], UNADAPTED, saying("without_strayed", Y)),
    "moved": (MOVED, GOAL, AGREEING),
    "moved_with_shares": (MOVED | {"overlap": 0.2}, STATED, AGREEING),
    "too_far": (MOVED | {"overlap": 0.2, "rescaled_z": 1, "distance": 2}, GOAL, AGREEING),
    "disagreement": (MOVED, GOAL, DIVIDED),
}


def decided(numbers, goal, voters, unadapted=UNADAPTED, reduced=None):
    found = Diagnosis(**{"target_rows": 200} | numbers)
    voters = voters if policy.calls_for_vote(found, goal) else []
    return policy.decide(
        found, goal, unadapted, NEW_SHARES, voters, saying("per_domain", Y), reduced
    )


@pytest.mark.parametrize(
    "finding",
    sorted(set(get_args(policy.Finding)) - {"labels", "fails_on_labels", "checked_by_labels"}),
)
def test_a_finding_without_labels(finding):
    decision = decided(*CASES[finding])

    assert decision.finding == finding
    assert sum(decision.weights.values()) == pytest.approx(1)
    expected = Y if decision.verdict == "adapted" else WRONG_IN_PART
    assert (decision.probabilities.argmax(axis=1) == expected).all()


def test_overlapping_classes_need_a_cleaner_fit_before_their_shares_are_corrected():
    numbers = {"z": 3, "shares_p_value": 0.001}
    assert decided(numbers, GOAL, AGREEING).finding == "new_shares"
    assert decided(numbers | {"overlap": 0.2}, GOAL, AGREEING).finding == "no_clear_gain"


@pytest.mark.parametrize(
    ("numbers", "voters", "finding"),
    [
        ({}, SOME_DISSENT, "moved"),
        ({"lost_confidence": 0.04}, SOME_DISSENT, "no_clear_gain"),
        ({"lost_confidence": 0.01}, AGREEING, "no_clear_gain"),
        ({"lost_confidence": 0.04, "distance": 1}, SOME_DISSENT, "too_far"),
        ({"lost_confidence": 0.04, "distance": 1, "confidence": 0.99}, SOME_DISSENT, "moved"),
        ({}, ONE_CLASS, "no_clear_gain"),
    ],
)
def test_a_vote_counts_only_with_more_to_win_than_to_lose(numbers, voters, finding):
    assert decided(MOVED | numbers, GOAL, voters).finding == finding


@pytest.mark.parametrize(
    ("source_accuracy", "lost_confidence", "finding"),
    [(0.91, 0.02, "moved"), (0.97, 0.02, "no_clear_gain"), (0.97, 0.2, "moved")],
)
def test_voters_that_know_the_source_less_well_need_a_loss_that_shows(
    source_accuracy, lost_confidence, finding
):
    offset = MOVED | {"rescaled_z": 1, "lost_confidence": lost_confidence}
    unadapted = replace(UNADAPTED, source_accuracy=source_accuracy)

    assert decided(offset, GOAL, AGREEING, unadapted).finding == finding


def test_labels_give_the_weight_to_the_candidate_that_explains_them():
    rows, kept = np.arange(40), decided(*CASES["no_shift"])

    decision = policy.weigh_by_labels(kept, GOAL, [], [UNADAPTED], DIVIDED, rows, Y[rows])

    assert decision.finding == "labels"
    assert decision.weights["a"] > 0.99


def test_labels_that_no_candidate_explains_are_a_failure():
    rows, kept = np.arange(100, 200), decided(*CASES["no_shift"])

    decision = policy.weigh_by_labels(kept, GOAL, [], [UNADAPTED], AGREEING, rows, rows // 2 % 2)

    assert (decision.finding, decision.verdict) == ("fails_on_labels", "unreliable")
