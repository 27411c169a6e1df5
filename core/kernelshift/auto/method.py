"""The method `auto`: gather evidence, decide, train the one model that follows, and report."""

from typing import Any

import numpy as np

from kernelshift import progress
from kernelshift.auto import refit, report, wording
from kernelshift.auto.decision import Decision, decide
from kernelshift.auto.evidence import Evidence
from kernelshift.auto.labels import steered
from kernelshift.auto.params import AutoParams
from kernelshift.auto.sample import Sample
from kernelshift.model.data import TrainingData
from kernelshift.model.finishing import Fit, plain


def fit_auto(data: TrainingData, params: AutoParams, rng: np.random.Generator) -> Fit:
    with progress.part(0, 0.35, "training on the source"):
        evidence = Evidence(data, Sample.of(data, rng), params, rng)
    found: dict[str, Any]
    if data.X_target is None:
        final = refit.source_model(evidence)
        found = report.without_target(evidence.is_learnable)
    else:
        decision = _decision(evidence)
        with progress.part(0.65, 0.95, "training the final model"):
            final = refit.final_model(evidence, decision, rng)
        before = refit.source_model(evidence).scored(evidence.sample)
        after = final.scored(evidence.sample) if decision.changes_model else None
        with progress.part(0.95, 1, "writing the report"):
            figures = report.on_target(evidence, decision, before, after)
        summary = wording.summary(decision, figures["changed"])
        found = {"verdict": decision.verdict, "summary": summary, **figures}
        if after and decision.finding == "labels":
            rows = evidence.sample.labelled
            y = evidence.sample.data.y_target[rows]
            found |= report.on_labels(final.calibration, after.target[rows], y)
    goal = evidence.goal
    found |= {"metric": goal.metric, "source_only": report.on_source(evidence)}
    found |= final.description
    return Fit(
        final.machine, final.held_out_scores, plain(found), final.calibration, goal.is_weighted
    )


def _decision(evidence: Evidence) -> Decision:
    progress.report("comparing candidates", 0.35)
    decision = decide(evidence)
    if len(evidence.sample.labelled):
        progress.report("weighing the target's labels", 0.55)
        decision = steered(evidence, decision)
    return decision
