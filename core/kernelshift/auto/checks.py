"""The checks of `auto`, for a model that a named method trained."""

from typing import Any

import numpy as np

from kernelshift.arrays import Matrix
from kernelshift.auto import report, wording
from kernelshift.auto.decision import Verdict, decide
from kernelshift.auto.evidence import Evidence
from kernelshift.auto.histograms import Scored
from kernelshift.auto.labels import steered
from kernelshift.auto.params import AutoParams
from kernelshift.auto.refit import source_model
from kernelshift.auto.sample import Sample
from kernelshift.auto.skill import Skill
from kernelshift.auto.source_only import USUAL_C
from kernelshift.model.finishing import Finishing
from kernelshift.model.machine import winners
from kernelshift.parallel import single_threaded_blas

# For each domain. Fewer than `auto` takes, as a named method may train in milliseconds.
CHECKED_ROWS = 600
# The expected accuracy by which a model may fall short of the source-only one.
TOLERANCE = 0.03


def check_fitted(
    finishing: Finishing, *, adapts: bool, labelled: tuple[Matrix, np.ndarray] | None = None
) -> dict[str, Any]:
    """The verdict, summary and evidence for an estimator's `finishing_`. No model is changed.

    `adapts` is whether the method learns anything from the target. `labelled` has target rows
    and their classes' numbers, which judge the model whether or not it learned from them.
    """
    data, params, fit = finishing.data, finishing.params, finishing.fit
    # A threshold of the user's is no part of learning or adapting, so it is taken out again.
    model = finishing.model
    cut = float(fit.machine.bias[-1] - model.machine.bias[-1])
    calibration = model.calibration.shifted(cut) if cut else model.calibration
    scores, y, weight = finishing.held_out
    has_learned = (
        not Skill.of(calibration.probabilities(scores), y, weight).or_by_repeats(data).is_unproven
    )
    if data.X_target is None:
        return report.without_target(has_learned)
    auto_params = AutoParams(
        metric=None if params.class_weight else "accuracy",
        class_weight=params.class_weight,
        target_proportions=getattr(params, "target_proportions", None),
        C=USUAL_C,
    )
    rng = np.random.default_rng(finishing.seed)
    with single_threaded_blas():
        sample = Sample.of(data, rng, CHECKED_ROWS).as_whole()
        evidence = Evidence(sample.data, sample, auto_params, rng)
        if has_learned:  # It had more rows than the sample, which so cannot show otherwise.
            evidence.is_learnable = True
        decision = decide(evidence)
        if len(sample.labelled):
            decision = steered(evidence, decision)

    before, after = source_model(evidence).scored(sample), None
    if adapts:
        target = fit.machine.scores(sample.X_target)
        after = Scored(calibration, model.reference.held_out_scores + cut, target)
    found = report.on_target(evidence, decision, before, after)

    verdict: Verdict = "source_only"
    words = [wording.FINDINGS[decision.finding], wording.SOURCE_ALONE]
    if after:
        verdict = "adapted"
        words[1] = (
            f"This model differs from a source-only one on {found['changed']:.0%} of the target."
        )
        value = decision.probabilities * evidence.goal.worth(decision.probabilities)
        rows = np.arange(len(value))
        gains = value[rows, winners(after.target)] - value[rows, winners(before.target)]
        if gains.mean() < -TOLERANCE:
            verdict = "unreliable"
            words.append("The evidence is against those changes. Try the method auto.")
    elif decision.verdict == "adapted":
        words.append("The method auto would adapt it.")
    if not has_learned and decision.finding not in ("labels", "fails_on_labels"):
        verdict, words = "unreliable", [wording.UNLEARNABLE]
        found["finding"] = "unlearnable"
        if evidence.is_learnable:
            words.append(wording.TRY_AUTO)
    elif decision.verdict == "unreliable":
        verdict, words[2:] = "unreliable", ["Do not rely on it there.", wording.GET_LABELS]
    source_only = report.on_source(evidence)
    if labelled and has_learned:
        found |= report.on_labels(calibration, fit.machine.scores(labelled[0]), labelled[1])
    return {"verdict": verdict, "summary": " ".join(words), "source_only": source_only, **found}
