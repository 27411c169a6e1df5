"""Runs the diagnosis, the candidates that it calls for, and the policy."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from kernelshift import progress
from kernelshift.auto import candidates, policy
from kernelshift.auto.candidates import Candidate, ViewLearner
from kernelshift.auto.diagnose import (
    Diagnosis,
    clearest_mixture,
    diagnose,
    estimate_shares,
    rescaled_z,
    share_ratios,
)
from kernelshift.auto.goal import Goal
from kernelshift.auto.policy import Decision
from kernelshift.auto.sample import Sample
from kernelshift.auto.source_only import USUAL_C, Shift, TunedSVM, tuned_svm
from kernelshift.auto.views import Geometry, per_domain_views, plain_views, rooted_view
from kernelshift.learners import Fit
from kernelshift.learners.data import TrainingData
from kernelshift.parallel import map_threads
from kernelshift.params import AutoParams
from kernelshift.shift.proportions import reweighted


@dataclass(frozen=True)
class Assessment:
    """All that was found, for the refit and the report. Nothing in it is left to compute."""

    sample: Sample
    goal: Goal
    seed: int
    geometry: Geometry
    """The sample as a model of the source alone would see it."""
    shift: Shift
    source_only: TunedSVM
    diagnosis: Diagnosis
    decision: Decision
    candidates: list[Candidate] = field(default_factory=list)
    """The source-only model, its correction for new shares, and then all others that were tried."""
    share_ratios: np.ndarray | None = None
    learners: list[ViewLearner] = field(default_factory=list)
    rescaled: Fit | None = None


def assess(
    data: TrainingData,
    sample: Sample,
    params: AutoParams,
    rng: np.random.Generator,
    *,
    is_learnable: bool = False,
    is_quick: bool = False,
) -> Assessment:
    """Assess the target, which costs little without shift. Only the source-only model gets `data`.

    `is_learnable` says that another model has already shown the source to be so. A quick
    assessment has one view with the source's statistics and one with each domain's, and no tuning.
    """
    progress.report("training on the source", 0)
    seed, goal, few = int(rng.integers(2**31)), Goal.of(data, params), sample.data
    has_rows = len(sample.target_rows) >= policy.MIN_TARGET_ROWS
    plain = [Geometry.of(view, few) for view in plain_views(few)[-1 if is_quick else 0 :]]
    shared = plain if is_quick else [*plain, Geometry.of(rooted_view(), few)]
    if is_quick:
        params = params.model_copy(update={"C": USUAL_C, "gamma": plain[0].kernel.gamma})
    mixture = clearest_mixture(plain, few, seed) if has_rows else None
    shift = policy.shift_of(mixture)
    # Under shift, the model to fall back on is one that a user would have trained.
    views = shared if shift == "none" and not params.gamma else plain
    with progress.part(0, 0.5, "training on the source"):
        source_only = tuned_svm(data, sample, views, params, goal, rng, shift)
    start = partial(Assessment, sample, goal, seed, plain[-1], shift, source_only)
    if few.X_target is None:
        kept = Decision("few_rows", np.empty((0, few.n_classes)), {})
        return start(diagnose(data, sample, source_only, None, 1.0), kept)

    progress.report("comparing candidates", 0.5)
    unadapted = candidates.svm_candidate("source_only", source_only.fit, sample, goal)
    shares, p_value = estimate_shares(unadapted.probabilities, few)
    ratios = share_ratios(shares if goal.stated_shares is None else goal.stated_shares, few)
    new_shares = Candidate("new_shares", reweighted(unadapted.probabilities, ratios))
    found = diagnose(data, sample, source_only, mixture, p_value)
    found = replace(found, is_learnable=found.is_learnable or is_learnable)

    rows, learners, adapted = sample.labelled, [], []
    rescaled = as_rescaled = None
    if policy.has_moved(found) or len(rows):
        own_views = per_domain_views(few)[: 1 if is_quick else None]
        per_domain = map_threads(lambda view: Geometry.of(view, few), own_views)
        factor = source_only.chosen.gamma_factor
        learners = [ViewLearner(g.with_gamma_times(factor), sample) for g in shared + per_domain]
    multi_source = partial(
        candidates.multi_source_candidates, sample, source_only.chosen.view, seed
    )
    if policy.has_moved(found):
        found = replace(found, rescaled_z=rescaled_z(per_domain, few, seed))
        if not goal.has_rare_class:
            adapted = candidates.adapted_candidates(learners, goal)
            adapted += [] if len(rows) else multi_source()
        if policy.may_rescale(found, goal):
            own_rng = np.random.default_rng(seed)
            rescaled = tuned_svm(data, sample, per_domain[:1], params, goal, own_rng, "near").fit
            as_rescaled = candidates.svm_candidate("per_domain", rescaled, sample, goal)
    decision = policy.decide(found, goal, unadapted, new_shares, adapted, as_rescaled)
    if as_rescaled and decision.finding == "rescaled":
        adapted.append(as_rescaled)

    added = []
    if len(rows):
        progress.report("weighing the target's labels", 0.8)
        added = candidates.labelled_candidates(learners, goal, seed, has_rows) + multi_source()
        rivals = [unadapted, new_shares, *added]
        decision = policy.weigh_by_labels(decision, goal, rivals, adapted, rows, few.y_target[rows])
    tried = [unadapted, new_shares, *adapted, *added]
    return start(found, decision, tried, ratios, learners, rescaled)
