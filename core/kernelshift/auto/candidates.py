"""The candidates: each is one way to give the sample's target rows class probabilities."""

from dataclasses import dataclass, replace

import numpy as np

from kernelshift.arrays import sample_indices
from kernelshift.auto.diagnose import share_ratios, strayed_features
from kernelshift.auto.goal import Goal
from kernelshift.auto.sample import Sample
from kernelshift.auto.self_training import SelfTraining
from kernelshift.auto.tuning import USUAL_C, accuracy
from kernelshift.auto.views import Geometry, View, to_source_units
from kernelshift.fingerprint import fingerprints
from kernelshift.learners import Fit
from kernelshift.learners.correction import correct
from kernelshift.learners.data import UNLABELLED, TrainingData
from kernelshift.learners.folds import out_of_fold, stratified_folds
from kernelshift.learners.least_squares import Ridge, Scores, indicators
from kernelshift.learners.mix import fit_mix
from kernelshift.methods import contrasts
from kernelshift.methods.multi_source import fit_multi_source
from kernelshift.methods.multi_source.rows import MAX_SOURCES
from kernelshift.model.calibration import Calibration, HeldOut, as_scores
from kernelshift.model.head import winners
from kernelshift.parallel import map_threads
from kernelshift.params import MultiSourceParams
from kernelshift.shift.proportions import matching_factors, reweighted

MOST_LABELS = 20_000


@dataclass(frozen=True)
class Candidate:
    name: str
    probabilities: np.ndarray
    """A row for each target row. A labelled one's come from a fit that did not see its label."""
    source_accuracy: float | None = None
    """Its accuracy on held-out source rows."""
    is_per_domain: bool = False
    is_modest: bool = False
    """Whether it assumes nothing about the target's class shares."""
    fit: Fit | None = None
    """A model that gives these probabilities, once its odds are multiplied by `share_ratios`."""
    share_ratios: np.ndarray | float = 1.0


def of_fit(name: str, fit: Fit, sample: Sample, goal: Goal) -> Candidate:
    scores = fit.scores(sample.X_target)
    probabilities = fit.head.probabilities(scores, None if goal.is_weighted else winners(scores))
    return Candidate(name, probabilities, accuracy(fit.held_out()), fit=fit)


def with_shares(candidate: Candidate, ratios: np.ndarray) -> Candidate:
    probabilities = reweighted(candidate.probabilities, ratios)
    return replace(candidate, probabilities=probabilities, share_ratios=ratios)


def matched(candidate: Candidate, goal: Goal) -> Candidate:
    """The candidate with its mean probabilities at any class shares that the user stated."""
    if goal.stated_shares is None:
        return candidate
    return with_shares(candidate, matching_factors(candidate.probabilities, goal.stated_shares))


def new_shares(
    unadapted: Candidate, estimated: np.ndarray, sample: Sample, goal: Goal, has_moved: bool
) -> Candidate:
    """The source-only model under the target's class shares, as stated or else estimated."""
    candidate, stated = replace(unadapted, name="new_shares"), goal.stated_shares
    if has_moved and stated is not None:  # Bayes' rule holds only for classes that stayed.
        return matched(candidate, goal)
    shares = estimated if stated is None else stated
    return with_shares(candidate, share_ratios(shares, sample.data))


def rescaled(fit: Fit, sample: Sample, goal: Goal) -> Candidate:
    """The source-only model, on target columns that are brought to the source's units."""
    gain, shift = to_source_units(sample.data)
    scorer = fit.scorer.with_scalings(lambda scaling: scaling.after(gain, shift))
    report = fit.report | {"view": "per_domain"}
    return of_fit("per_domain", replace(fit, scorer=scorer, report=report), sample, goal)


def without_strayed(data: TrainingData, sample: Sample, goal: Goal, seed: int) -> Candidate | None:
    """The mix without the columns that have left the source's values, if a few have."""
    if not (strayed := strayed_features(sample.data)).any():
        return None
    fit = fit_mix(data, np.random.default_rng(seed), sample.weight_unit, without=strayed)
    names = [name for name, span in data.encoder.spans.items() if strayed[span].any()]
    fit = replace(fit, report=fit.report | {"strayed_columns": names})
    return matched(of_fit("without_strayed", fit, sample, goal), goal)


def corrected(
    candidate: Candidate, data: TrainingData, sample: Sample, goal: Goal, seed: int
) -> Candidate:
    """A candidate of the mix, with a correction learned from its errors on the labelled rows."""
    assert candidate.fit is not None
    assert data.X_target is not None
    rng, sampled = np.random.default_rng(seed), sample.target_rows[sample.labelled]
    others = np.setdiff1d(np.flatnonzero(data.y_target != UNLABELLED), sampled)
    rows = np.append(sampled, others[sample_indices(len(others), MOST_LABELS, rng)])
    fit, held_out = correct(
        candidate.fit, data, data.X_target[rows], data.y_target[rows], sample.X_target, rng
    )
    probabilities = fit.head.probabilities(fit.scores(sample.X_target))
    probabilities[sample.labelled] = held_out[: len(sampled)]
    return matched(Candidate(f"{candidate.name}/corrected", probabilities, fit=fit), goal)


def multi_source_candidates(sample: Sample, view: View, seed: int) -> list[Candidate]:
    """The multi-source SVM, where it could tell sources apart or overrule a misleading one."""
    sources = len(sample.data.domain_names)
    if not (len(sample.labelled) or sources > 1) or sources > MAX_SOURCES:
        return []
    data = sample.with_present_sources()
    scaling = "none" if view.source.is_identity else "source"
    params = MultiSourceParams(C=USUAL_C, scaling=scaling, compress=False, tol=1e-2)
    svm, _ = fit_multi_source(data, params, np.random.default_rng(seed))
    fit = Fit(svm.scorer(), data.head(), svm.held_out)
    scores = fit.scores(sample.X_target)
    if len(sample.labelled):
        scores[sample.labelled] = svm.held_out_target().scores
    return [Candidate("multi_ftl_svm", fit.calibrated().head.probabilities(scores))]


class ViewLearner:
    """Ridge regression in one view, and self-training if the target has rows enough."""

    def __init__(self, geometry: Geometry, sample: Sample, self_trains: bool) -> None:
        self.geometry, self.sample, self.self_trains = geometry, sample, self_trains
        data, K = sample.data, geometry.matrix()
        self.ridge = Ridge(K, data.y, data.weight, data.n_classes)
        if self_trains:
            self.self_training = SelfTraining(K, data.y, data.n_classes)

    def candidates(self, stated_shares: np.ndarray | None) -> list[Candidate]:
        """First guesses under each constraint, then self-trained. They use no target labels."""
        data, view = self.sample.data, self.geometry.view
        plain, n_target = self.ridge.plain(), len(data.y_target)
        shares = stated_shares
        if shares is None:
            # A shifted model exaggerates the change in shares, so go halfway.
            predicted = indicators(plain[1].argmax(axis=1), data.n_classes).mean(axis=0)
            shares = (predicted + data.class_shares) / 2
        starts = {"unconstrained": plain}
        if shares[data.y].any():
            E = contrasts.reweighted(data.y, data.weight, shares, n_target)
            starts["reweighted"] = self._conditional(E)
        if stated_shares is None:
            starts["marginal"] = self._conditional(contrasts.marginal(data.weight, n_target))
        return [
            Candidate(
                f"{view.name}/{name}",
                self.self_training.run(target, stated_shares),
                np.average(source.argmax(axis=1) == data.y, weights=data.weight),
                is_per_domain=view.is_per_domain,
                is_modest=name == "unconstrained" and not view.is_per_domain,
            )
            for name, (source, target) in starts.items()
        ]

    def with_labels(self, folds: np.ndarray, stated_shares: np.ndarray | None) -> np.ndarray:
        """The probabilities once the labelled rows join in, and also after any self-training.

        The shape is (target rows, 1 or 2, classes). Labelled rows are scored out of fold.
        """
        data, rows = self.sample.data, self.sample.labelled
        held_out = HeldOut(as_scores(self.ridge.plain()[0]), data.y, data.weight)
        slope = Calibration.fit(held_out, data.n_classes).slope
        calibration = Calibration(slope, np.zeros(data.n_classes))

        def knowing(seen: np.ndarray) -> np.ndarray:
            scores = self.ridge.with_labels(seen, data.y_target[seen])
            results = [calibration.probabilities(as_scores(scores))]
            if self.self_trains:
                known = np.full(len(scores), UNLABELLED)
                known[seen] = data.y_target[seen]
                results.append(self.self_training.run(scores, stated_shares, known))
            return np.stack(results, axis=1)

        results = knowing(rows)
        results[rows] = out_of_fold(folds, lambda out: knowing(rows[~out])[rows[out]])[1]
        return results

    def _conditional(self, first: np.ndarray) -> Scores:
        """The scores after a fit under the contrasts `first`, and then under those of classes."""

        def refit(scores: Scores, labels: np.ndarray) -> Scores:
            # Both sides are grouped by prediction, or the errors in one would look like shift.
            E = contrasts.conditional(scores[0].argmax(axis=1), self.sample.data.weight, labels)
            return self.ridge.constrained(E) if E.shape[1] else scores

        start = self.ridge.constrained(first)
        return contrasts.match_classes(start, lambda scores: scores[1].argmax(axis=1), refit)


def adapted_candidates(learners: list[ViewLearner], goal: Goal) -> list[Candidate]:
    by_view = map_threads(lambda each: each.candidates(goal.stated_shares), learners)
    return [candidate for candidates in by_view for candidate in candidates]


def labelled_candidates(learners: list[ViewLearner], goal: Goal, seed: int) -> list[Candidate]:
    """The source with the labelled target rows added, averaged over the views."""
    sample = learners[0].sample
    y = sample.data.y_target[sample.labelled]
    prints = fingerprints(sample.X_target[sample.labelled])
    folds = stratified_folds(y, prints, np.random.default_rng(seed))
    by_view = map_threads(lambda each: each.with_labels(folds, goal.stated_shares), learners)
    names = ("with_labels", "with_labels/self_trained")
    return list(map(Candidate, names, np.mean(by_view, axis=0).swapaxes(0, 1)))
