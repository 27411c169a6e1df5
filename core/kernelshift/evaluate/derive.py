"""Another decision from a trained classifier: a new head on the same scorer."""

from dataclasses import replace
from typing import Any

import numpy as np

from kernelshift.errors import InvalidInput
from kernelshift.model import Model
from kernelshift.model.calibration import HeldOut
from kernelshift.model.head import ClassHead
from kernelshift.params import DecisionParams, class_shares
from kernelshift.report import as_json

FEW_ROWS = 30
"""With fewer held-out rows of a class, its recall is read off the probabilities instead."""
LEAST_SHARE = 1e-4


def derive(model: Model, change: DecisionParams) -> Model:
    """The model under a new threshold or new class shares. What is not changed stays in force."""
    if not isinstance(head := model.head, ClassHead):
        raise InvalidInput("A regression has no threshold and no class shares to change.")
    if not (change.sets_threshold or change.target_proportions):
        raise InvalidInput("Give `threshold`, `target_recall` or `target_proportions`.")
    given = change.model_dump(mode="json", exclude_none=True)
    kept = ("positive",) if change.sets_threshold else ("positive", "threshold", "target_recall")
    decision = DecisionParams.checked({name: model.params.get(name) for name in kept} | given)
    decision.check_classes(head.classes)

    before = _held_out(model, head)
    scores, words = model.reference.held_out_scores, []
    if change.target_proportions:
        assert head.calibration is not None
        shares = class_shares(change.target_proportions, head.classes).clip(LEAST_SHARE)
        moves = np.log(shares / _assumed_shares(model, head).clip(LEAST_SHARE))
        moves /= head.calibration.slope
        before = before._replace(scores=head.moved(moves, before.scores)[1])
        head, scores = head.moved(moves, scores)
        words.append("It assumes new class shares.")
    head = head.with_threshold(decision, before)
    if head.rule.kind == "threshold":
        words.append(
            f"It says {head.rule.positive!r} from a probability of {head.rule.threshold:.3g} up."
        )

    # What training expected of its own decision does not hold for this one.
    stale = ("expected", "scores", "labelled_target_accuracy", "class_proportions")
    report: dict[str, Any] = {key: value for key, value in model.report.items() if key not in stale}
    if report.get("verdict") == "unreliable":
        words.append("The model that it comes from is unreliable, and so is this one.")
    report["summary"] = " ".join(["This model was derived from another, without training.", *words])
    settings = decision.model_dump(mode="json", include={"positive", "threshold", "target_recall"})
    report["derived"] = report.get("derived", {}) | settings | given
    params = model.params | settings | given
    reference = replace(model.reference, held_out_scores=scores)
    return replace(model, head=head, reference=reference, params=params, report=as_json(report))


def _held_out(model: Model, head: ClassHead) -> HeldOut:
    """Held-out rows to set a recall on. If too few, each counts for each class by its chance."""
    scores, y = model.reference.held_out_scores, model.reference.held_out_classes
    if len(head.classes) > 2 or (y is not None and np.bincount(y, minlength=2).min() >= FEW_ROWS):
        return HeldOut(scores, np.asarray(y), np.ones(len(scores)))
    chances = head.probabilities(scores - head.cut)
    return HeldOut(np.repeat(scores, 2), np.tile([0, 1], len(scores)), chances.ravel())


def _assumed_shares(model: Model, head: ClassHead) -> np.ndarray:
    """The class shares that the model's probabilities now stand for."""
    report: Any = model.report
    if stated := report.get("derived", {}).get("target_proportions"):
        return class_shares(stated, head.classes)
    if model.method == "auto" and report.get("verdict") == "adapted":
        scores = model.scorer.scores(model.reference.rows().X, head.scores)
    else:
        scores = model.reference.held_out_scores - head.cut
    return head.probabilities(scores).mean(axis=0)
