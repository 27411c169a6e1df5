"""The checks of `auto`, for a model that a named method trained."""

from dataclasses import replace

import numpy as np

from kernelshift.arrays import Matrix
from kernelshift.auto import report, wording
from kernelshift.auto.assessment import assess
from kernelshift.auto.refit import for_goal
from kernelshift.auto.sample import CHECKED_ROWS, Sample
from kernelshift.evaluate.skill import Skill
from kernelshift.learners import Fit
from kernelshift.learners.data import TrainingData
from kernelshift.model.head import winners
from kernelshift.params import AutoParams, Params
from kernelshift.report import Report, Verdict

# The expected accuracy by which a model may fall short of the source-only one.
TOLERANCE = 0.03


def check_fit(
    fit: Fit,
    data: TrainingData,
    params: Params,
    seed: int,
    adapts: bool,
    labelled: tuple[Matrix, np.ndarray] | None,
) -> Report:
    """The verdict, summary and evidence for a calibrated fit, before any threshold of the user's.

    `adapts` is whether the method learns anything from the target. `labelled` has target rows
    and their classes' numbers, which judge the model whether or not it learned from them.
    """
    scores, y, weight, _ = fit.held_out()
    skill = Skill.of(fit.head.probabilities(scores), y, weight)
    has_learned = not skill.or_by_repeats(data).is_unproven
    if data.X_target is None:
        return report.without_target(has_learned)
    auto_params = AutoParams(
        metric=None if params.class_weight else "accuracy",
        class_weight=params.class_weight,
        target_proportions=getattr(params, "target_proportions", None),
    )
    rng = np.random.default_rng(seed)
    sample = replace(Sample.of(data, rng, CHECKED_ROWS), is_whole_source=True, weight_unit=1.0)
    # The fit had more rows than the sample, which therefore cannot overrule what it has learned.
    found = assess(sample.data, sample, auto_params, rng, is_learnable=has_learned, is_quick=True)
    decision, before = found.decision, for_goal(found.source_only, found.goal)
    said = report.on_target(found, before, fit if adapts else None)
    unseen = labelled and not params.uses_target_labels and report.answered(fit, params, *labelled)
    said["expected"] = report.to_expect(found, fit, params, unseen or None)

    verdict: Verdict = "source_only"
    words = [wording.FINDINGS[decision.finding], wording.SOURCE_ALONE]
    if adapts:
        verdict = "adapted"
        words[1] = (
            f"This model differs from a source-only one on {said['changed']:.0%} of the target."
        )
        rows, X = np.arange(len(decision.probabilities)), sample.X_target
        own, unadapted = winners(fit.scores(X)), winners(before.scores(X))
        # Where `auto` saw no clear gain, a change of units is still a fair reading of the target.
        readings = [decision.probabilities]
        readings += [found.rescaled.probabilities] if found.rescaled and decision.followed else []
        values = (reading * found.goal.utility(reading) for reading in readings)
        if max(np.mean(value[rows, own] - value[rows, unadapted]) for value in values) < -TOLERANCE:
            verdict = "unreliable"
            words.append("The evidence is against those changes. Try the method auto.")
    elif decision.verdict == "adapted":
        words.append("The method auto would adapt it.")
    if not has_learned and decision.finding not in ("labels", "fails_on_labels"):
        verdict, words = "unreliable", [wording.UNLEARNABLE]
        said["finding"] = "unlearnable"
        if found.diagnosis.is_learnable:
            words.append(wording.TRY_AUTO)
    elif decision.verdict == "unreliable":
        verdict, words[2:] = "unreliable", ["Do not rely on it there.", wording.GET_LABELS]
    said |= {"verdict": verdict, "summary": " ".join(words), "source_only": report.on_source(found)}
    return said | report.on_labels(fit, *labelled) if labelled and has_learned else said
