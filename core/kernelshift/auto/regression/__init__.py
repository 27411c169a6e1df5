"""`auto` for numeric labels, and its checks of a named method's regression.

Unlabelled rows cannot tell a sensor's offset from truly higher values, so only target labels change
the model. Without them it is the source's, with wider intervals where the target has shifted.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from kernelshift import progress
from kernelshift.auto.regression import candidates
from kernelshift.auto.regression.outlook import Labelled, Target, finished
from kernelshift.auto.sample import CHECKED_ROWS, Sample
from kernelshift.learners import ValueFit
from kernelshift.learners.data import TrainingData
from kernelshift.learners.links import linked
from kernelshift.learners.svm import fit_svm
from kernelshift.model.calibration import HeldOut
from kernelshift.params import AutoParams, SVRParams


def fit_auto(data: TrainingData, params: AutoParams, rng: np.random.Generator) -> ValueFit:
    progress.report("training on the source", 0)
    target = Target.of(Sample.of(data, rng))
    link, scored = linked(data, rng)
    source_only = candidates.source_only(scored, params, target, rng.spawn(1)[0])
    fit = before = candidates.on_label_scale(source_only, link, data)
    labelled = None
    if not np.isnan(data.target_values).all():
        progress.report("learning from the target's labels", 0.5)
        fit, labelled = candidates.corrected(source_only, link, data, scored, params, target, rng)
        if alone := candidates.target_alone(fit, labelled, data, params, rng):
            fit, labelled, data = alone
    progress.report("writing the report", 0.95)
    return finished(fit, before, data, target, labelled, rng)


def check_fit(
    fit: ValueFit, data: TrainingData, seed: int, adapts: bool, labelled: Labelled | None
) -> ValueFit:
    """A named method's fit with intervals and a verdict. It has not learned from `labelled`."""
    rng = np.random.default_rng(seed)
    target = Target.of(Sample.of(data, rng, CHECKED_ROWS))
    held_out = fit.held_out()
    fit = before = replace(fit, held_out=partial(HeldOut, *held_out))
    if adapts and data.X_target is not None:
        before = fit_svm(target.sample.data.without_target(), SVRParams(), rng)
    return finished(fit, before, data, target, labelled, rng)
