"""The method `auto`: adaptation that is chosen without target labels, and declined in doubt.

It first trains a model of the source alone, which as a rule is the mix. Then `diagnose` measures
the shift, `candidates` offers labels for the target, `policy` decides among them, and `refit` makes
the one model that follows. `assessment` runs all but the refit, for a named method's `checks` too.
Numeric labels need fewer steps, which are in `regression`.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from kernelshift import progress
from kernelshift.auto import refit, regression, report, wording
from kernelshift.auto.assessment import assess
from kernelshift.auto.sample import Sample
from kernelshift.learners import Fit
from kernelshift.learners.data import TrainingData
from kernelshift.model.head import Rule
from kernelshift.params import AutoParams
from kernelshift.report import as_json


def fit_auto(data: TrainingData, params: AutoParams, rng: np.random.Generator) -> Fit[Any]:
    if data.is_numeric:
        return regression.fit_auto(data, params, rng)
    with progress.part(0, 0.65):
        found = assess(data, Sample.of(data, rng), params, rng)
    has_text = any(c.kind == "text" for c in data.encoder.file_columns)
    fit = before = refit.for_goal(found.source_only, found.goal, has_text=has_text)
    decision = found.decision
    if data.X_target is not None and decision.changes_model:
        with progress.part(0.65, 0.95, "training the final model"):
            fit = refit.adapted(data, params, found, rng)
    if found.goal.is_weighted:
        fit = replace(fit, head=replace(fit.head, rule=Rule("class_weight")))
    if data.X_target is None:
        said = report.without_target(found.diagnosis.is_learnable)
    else:
        with progress.part(0.95, 1, "writing the report"):
            said = report.on_target(found, before, fit if decision.changes_model else None)
            said["expected"] = report.to_expect(found, fit, params, report.held_back(found))
        said |= {
            "verdict": decision.verdict,
            "summary": wording.summary(decision, fit.report | said),
        }
        if decision.finding == "labels":
            sample, rows = found.sample.data, found.sample.labelled
            said |= report.on_labels(fit, found.sample.X_target[rows], sample.y_target[rows])
    said |= {"metric": found.goal.metric, "source_only": report.on_source(found)}
    said["summary"] = " ".join([said["summary"], *wording.outlook(said, found.goal)])
    return Fit(fit.scorer, fit.head, fit.held_out, as_json(fit.report | said))
