"""The multi-source SVM as a candidate: it can tell sources apart, and overrule a misleading one."""

from dataclasses import dataclass

import numpy as np

from kernelshift.adapt.multi_source.fitting import fit_multi_source
from kernelshift.adapt.multi_source.rows import MAX_SOURCES
from kernelshift.adapt.transfer_params import MultiSourceParams
from kernelshift.auto.candidates import Candidate
from kernelshift.auto.sample import Sample
from kernelshift.auto.source_only import USUAL_C, Trial
from kernelshift.model.calibration import Calibration
from kernelshift.model.data import UNLABELLED, TrainingData


@dataclass(frozen=True)
class MultiSource:
    candidate: Candidate
    sources: list[dict]
    """For the report."""


def is_worth_trying(data: TrainingData) -> bool:
    has_labels = bool((data.y_target != UNLABELLED).any())
    return (has_labels or len(data.domain_names) > 1) and len(data.domain_names) <= MAX_SOURCES


def multi_source(sample: Sample, chosen: Trial, rng: np.random.Generator) -> MultiSource:
    """In the view that the source-only model chose."""
    data = sample.with_present_sources()
    scaling = "none" if chosen.view.source.is_identity else "source"
    params = MultiSourceParams(C=USUAL_C, scaling=scaling, compress=False, tol=1e-2)
    svm, report = fit_multi_source(data, params, rng)
    scores = svm.machine().scores(sample.X_target)
    if len(sample.labelled):
        scores[sample.labelled] = svm.held_out_target().scores
    probabilities = Calibration.fit(svm.held_out(), data.n_classes).probabilities(scores)
    return MultiSource(Candidate("multi_ftl_svm", probabilities), report["sources"])
