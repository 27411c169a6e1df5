"""Trains the source-only model, and runs the diagnosis, the candidates and the policy."""

from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
from scipy import sparse

from kernelshift import progress
from kernelshift.auto import candidates, policy
from kernelshift.auto.candidates import Candidate, ViewLearner
from kernelshift.auto.diagnose import (
    Diagnosis,
    clearest_mixture,
    diagnose,
    rescaled_z,
    shift_test,
)
from kernelshift.auto.goal import Goal
from kernelshift.auto.policy import Decision
from kernelshift.auto.sample import Sample
from kernelshift.auto.tuning import USUAL_C, Shift, Tuning, fit_tuned, tune
from kernelshift.auto.views import Geometry, per_domain_views, plain_views, rooted_view
from kernelshift.learners import Fit
from kernelshift.learners.data import TrainingData
from kernelshift.learners.mix import can_mix, fit_mix
from kernelshift.parallel import at_once, map_threads
from kernelshift.params import AutoParams
from kernelshift.report import Figures
from kernelshift.shift.proportions import Mixture


@dataclass(frozen=True)
class Assessment:
    """All that was found, for the refit and the report. Nothing in it is left to compute."""

    sample: Sample
    goal: Goal
    seed: int
    geometry: Geometry
    """The sample as a model of the source alone would see it."""
    shift: Shift
    test: Figures | None
    """The shift test, unless the target has too few rows."""
    source_only: Fit
    tuning: Tuning | None
    """The settings of a single SVM, if one is the source-only model or may have to be trained."""
    diagnosis: Diagnosis
    decision: Decision
    candidates: list[Candidate] = field(default_factory=list)
    """The source-only model, its correction for new shares, and then all others that were tried."""
    learners: list[ViewLearner] = field(default_factory=list)
    rescaled: Candidate | None = None


def assess(
    data: TrainingData,
    sample: Sample,
    params: AutoParams,
    rng: np.random.Generator,
    *,
    is_learnable: bool = False,
    is_quick: bool = False,
) -> Assessment:
    """Assess the target, which costs little without shift. Choices are made on the sample.

    `is_learnable` says that another model has already shown the source to be so. A quick
    assessment has an untuned SVM, one view with the source's statistics and one with each domain's.
    """
    progress.report("training on the source", 0)
    seed, goal, few = int(rng.integers(2**31)), Goal.of(data, params), sample.data
    has_rows = len(sample.target_rows) >= policy.MIN_TARGET_ROWS
    geometry_of, views = partial(Geometry.of, data=few), plain_views(few)[-1 if is_quick else 0 :]
    # With a generator of its own, the mix is the same with a target and without.
    own_rng = rng.spawn(1)[0]

    def mixed() -> Fit | None:
        is_wanted = not (is_quick or params.selects_svm) and can_mix(data)
        return fit_mix(data, own_rng, sample.weight_unit) if is_wanted else None

    def compared() -> tuple[list[Geometry], Mixture | None]:
        plain = map_threads(geometry_of, views)
        return plain, clearest_mixture(plain, few) if has_rows else None

    def tested() -> Figures | None:
        return shift_test(few, views[-1], np.random.default_rng(seed)) if has_rows else None

    with progress.part(0, 0.5, "training on the source"):
        mix, (plain, mixture), test = at_once(mixed, compared, tested)
        if is_quick:
            params = params.model_copy(update={"C": USUAL_C, "gamma": plain[0].kernel.gamma})
        shift = policy.shift_of(mixture)
        source_only, tuning = _source_only(mix, data, sample, plain, params, goal, own_rng, shift)
    start = partial(Assessment, sample, goal, seed, plain[-1], shift, test, source_only)
    if few.X_target is None:
        kept = Decision("few_rows", np.empty((0, few.n_classes)), {})
        return start(tuning, diagnose(data, sample, source_only, None, None), kept)

    progress.report("comparing candidates", 0.5)
    unadapted = candidates.of_fit("source_only", source_only, sample, goal)
    found = diagnose(data, sample, source_only, mixture, unadapted.probabilities)
    found = replace(found, is_learnable=found.is_learnable or is_learnable)
    own_views = cache(partial(per_domain_views, few))
    per_domain = list(map(geometry_of, own_views()[:1])) if policy.may_be_offset(found) else []
    if per_domain:
        found = replace(found, rescaled_z=rescaled_z(per_domain[0], few))

    # First come the candidates that are models already, and cost little.
    has_moved, is_mix = policy.has_moved(found), "members" in source_only.report
    assert found.shares is not None
    new_shares = candidates.new_shares(unadapted, found.shares, sample, goal, has_moved)
    rescaled = reduced = None
    if has_moved and shift != "none" and isinstance(few.X, np.ndarray):
        rescaled = candidates.rescaled(source_only, sample, goal)
    if has_moved and is_mix:
        reduced = candidates.without_strayed(data, sample, goal, seed)
    rows, corrected = sample.labelled, []
    if len(rows) and is_mix:
        progress.report("learning from the target's labels", 0.55)
        bases = filter(None, (unadapted, rescaled, reduced))
        corrected = [candidates.corrected(each, data, sample, goal, seed) for each in bases]

    # The others invert kernel matrices in several views, and would end in a refit.
    votes, learners, voters, multi_source = policy.calls_for_vote(found, goal), [], [], []
    has_rivals = len(rows) > 0 and policy.calls_for_rivals(found, goal, corrected, sample)
    if votes or has_rivals:
        tuning = tuning or tune(few, plain, params, goal, rng, shift)
        others = [] if is_quick else [*own_views()[len(per_domain) :], rooted_view()]
        geometries = plain + per_domain + map_threads(geometry_of, others)
        factor = tuning.chosen.gamma_factor
        narrowed = [each.with_gamma_times(factor) for each in geometries]
        learners = map_threads(lambda each: ViewLearner(each, sample, has_rows), narrowed)
        multi_source = candidates.multi_source_candidates(sample, tuning.chosen.view, seed)
    if votes:
        voters = candidates.adapted_candidates(learners, goal) + ([] if len(rows) else multi_source)
    decision = policy.decide(found, goal, unadapted, new_shares, voters, rescaled, reduced)

    added = list(filter(None, (rescaled if decision.finding == "rescaled" else None, reduced)))
    if has_rivals:
        progress.report("learning from the target's labels", 0.8)
        added += candidates.labelled_candidates(learners, goal, seed) + multi_source
    if len(rows):
        rivals, y = [unadapted, new_shares, *added], few.y_target[rows]
        decision = policy.weigh_by_labels(decision, goal, corrected, rivals, voters, rows, y)
    tried = [unadapted, new_shares, *voters, *added, *corrected]
    return start(tuning, found, decision, tried, learners, rescaled)


def _source_only(
    mix: Fit | None,
    data: TrainingData,
    sample: Sample,
    plain: list[Geometry],
    params: AutoParams,
    goal: Goal,
    rng: np.random.Generator,
    shift: Shift,
) -> tuple[Fit, Tuning | None]:
    """The mix or a single SVM of the whole source, and the SVM's settings if it was tried."""
    # The mix sees only a table's commonest words, so with text the SVM may be the better model.
    if mix and not any(column.kind == "text" for column in data.encoder.columns):
        return mix, None
    # Under shift, unit rows would spread one dense column's move over all the others.
    if not params.gamma and (shift == "none" or sparse.issparse(data.X)):
        plain = [*plain, Geometry.of(rooted_view(), sample.data)]
    tuning = tune(sample.data, plain, params, goal, rng, shift)
    svm = fit_tuned(data, sample, tuning.chosen, goal, rng)
    return min(mix, svm, key=_held_out_loss) if mix else svm, tuning


def _held_out_loss(fit: Fit) -> float:
    assert fit.head.calibration is not None
    return fit.head.calibration.log_loss(fit.held_out())
