"""Adaptation without target labels, as a scikit-learn estimator."""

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
from kernelshift.model.estimator import KernelClassifier
from kernelshift.model.finishing import Fit, plain


class AutoAdaptSVC(KernelClassifier):
    """An SVM that adapts to `X_target` as far as the evidence allows, and says what it did.

    It chooses the scaling, the bandwidth and C, tests for shift, and lets adapted candidates vote
    on the target's labels. In doubt it keeps the model of the source alone. Labels in `y_target`,
    however few, weigh the candidates and join the training.

    Parameters
    ----------
    metric : "accuracy", "balanced_accuracy" or "f1", optional
        What the labels should maximise. By default accuracy, or balanced accuracy if one of two
        classes is under 5% of the source.
    target_proportions : dict, optional
        The target's class shares, if you know them.
    C, gamma : float, optional
        Chosen if not given.
    kernel : "rbf", "linear", "poly" or "laplace"
        Of the final model.
    class_weight, positive, threshold, target_recall, random_state
        As for `MMDSVC`.

    Attributes
    ----------
    report_ : dict
        Its `verdict` is "adapted", "source_only" or "unreliable", and its `summary` says why.
    classes_, model_
    """

    method = "auto"
    params_model = AutoParams
    uses_target_labels = True

    def __init__(
        self,
        *,
        metric: str | None = None,
        target_proportions: dict[Any, float] | None = None,
        C: float | None = None,
        kernel: str = "rbf",
        gamma: float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        positive: Any = None,
        threshold: float | None = None,
        target_recall: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.metric = metric
        self.target_proportions = target_proportions
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.class_weight = class_weight
        self.positive = positive
        self.threshold = threshold
        self.target_recall = target_recall
        self.random_state = random_state

    def _fit(self, data: TrainingData, params: AutoParams, rng: np.random.Generator) -> Fit:
        with progress.part(0, 0.35, "training on the source"):
            evidence = Evidence(data, Sample.of(data, rng), params, rng)
        found: dict[str, Any]
        if data.X_target is None:
            final = refit.source_model(evidence)
            found = {"verdict": "source_only", "summary": wording.NO_TARGET}
        else:
            decision = _decision(evidence)
            with progress.part(0.65, 0.95, "training the final model"):
                final = refit.final_model(evidence, decision, rng)
            before = refit.source_model(evidence).scored(evidence.sample)
            after = final.scored(evidence.sample) if decision.verdict == "adapted" else None
            with progress.part(0.95, 1, "writing the report"):
                figures = report.on_target(evidence, decision, before, after)
            summary = wording.summary(decision, figures["changed"])
            found = {"verdict": decision.verdict, "summary": summary, **figures}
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
