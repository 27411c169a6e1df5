"""What to expect of a regression on the target: its intervals, its error and its verdict."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from kernelshift.arrays import Matrix
from kernelshift.auto import policy, wording
from kernelshift.auto.diagnose import clearest_mixture, shift_test
from kernelshift.auto.policy import Finding
from kernelshift.auto.report import worth_labelling
from kernelshift.auto.sample import Sample
from kernelshift.auto.views import Geometry, plain_views
from kernelshift.evaluate.ranges import NINE_IN_TEN
from kernelshift.evaluate.skill import SOURCE_MARGIN, TARGET_MARGIN
from kernelshift.learners import ValueFit
from kernelshift.learners.data import TrainingData
from kernelshift.learners.intervals import conformal, fit_intervals
from kernelshift.model.calibration import HeldOut
from kernelshift.model.values import Intervals
from kernelshift.report import Figures, Report, as_json
from kernelshift.shift.proportions import Mixture

USELESS, USEFUL = 0.15, 0.5
"""These are rank correlations between held-out values and the truth."""
UNSEEN_DRIFT, SHIFT_DRIFT = 0.04, 0.3
"""The standard deviation of the logarithm of the target's error, without shift and with."""
HISTOGRAM_BINS = 20


class Labelled(NamedTuple):
    """Target rows with their labels."""

    X: Matrix
    y: np.ndarray
    held_out: np.ndarray | None = None
    """If the model has learned from them: each row's value from a fit without its label."""
    is_of_target: bool = True
    """Whether they are from this target, and not from an earlier one."""


@dataclass(frozen=True)
class Target:
    """How a sample of the target compares with one of the source."""

    sample: Sample
    geometry: Geometry | None = None
    mixture: Mixture | None = None

    @classmethod
    def of(cls, sample: Sample) -> "Target":
        few = sample.data
        if few.X_target is None:
            return cls(sample)
        geometry = Geometry.of(plain_views(few)[-1], few)
        has_rows = len(sample.target_rows) >= policy.MIN_TARGET_ROWS
        return cls(sample, geometry, clearest_mixture([geometry], few) if has_rows else None)

    @property
    def finding(self) -> Finding:
        findings: dict[str, Finding] = {
            "none": "no_shift",
            "near": "no_clear_gain",
            "far": "too_far",
        }
        return findings[policy.shift_of(self.mixture)] if self.mixture else "few_rows"

    @property
    def is_shifted(self) -> bool:
        return policy.shift_of(self.mixture) != "none"


def finished(
    fit: ValueFit,
    before: ValueFit,
    data: TrainingData,
    target: Target,
    labelled: Labelled | None,
    rng: np.random.Generator,
) -> ValueFit:
    """The fit with intervals and a report. `before` is a source-only model, or else the fit."""
    held_out = fit.held_out()
    source_mae = float(np.average(np.abs(held_out.scores - held_out.y), weights=held_out.weight))
    intervals = fit_intervals(fit, data, target.is_shifted, rng)
    correlation, error = _correlation(held_out)
    is_learnable = correlation > max(USELESS, SOURCE_MARGIN * error)
    is_of_source = not wording.is_of_target_alone(fit.report)
    said: Report = {"metric": "mae", "source_only": _on_source(fit if is_of_source else before)}
    if data.X_target is None:
        said["verdict"] = "source_only" if is_learnable else "unreliable"
        said |= {} if is_learnable else {"finding": "unlearnable"}
    else:
        X = target.sample.X_target
        values, unadapted = fit.scores(X), before.scores(X)
        # On the source, the intervals' mean width is in proportion to the mean error.
        on_source = replace(intervals, base=1.0).reach(held_out.scores, data.X[held_out.rows])
        unit = source_mae / np.average(on_source.sum(axis=1), weights=held_out.weight)
        prior = unit * intervals.reach(values, X).sum(axis=1).mean()
        is_known = target.finding == "no_shift"
        spread = np.hypot(_relative_error(held_out), UNSEEN_DRIFT if is_known else SHIFT_DRIFT)
        said["expected"] = _expected(prior, spread)
        finding = target.finding if is_learnable else "unlearnable"
        if fit is not before and np.abs(values - unadapted).mean() > prior and is_learnable:
            finding = "disagreement"
        if labelled:
            answers = fit.scores(labelled.X) if labelled.held_out is None else labelled.held_out
            checked = HeldOut(answers, labelled.y, np.ones(len(answers)))
            said["labelled_target_mae"] = float(np.abs(answers - labelled.y).mean())
            errors_before = np.abs(before.scores(labelled.X) - labelled.y)
            said["source_only"]["labelled_target_mae"] = errors_before.mean()
            if labelled.is_of_target:
                said["expected"] = _with_labels(prior, spread, unit, intervals, labelled.X, checked)
                intervals = conformal(intervals, labelled.X, checked)
            finding = _finding_by_labels(
                finding, checked, labelled.held_out is not None, source_mae
            )
        reach = intervals.reach(unadapted, X).mean(axis=1)
        said |= _on_target(target, held_out.scores, values, reach, rng)
        said["changed"] = float(np.mean(np.abs(values - unadapted) > reach / 2))
        verdict = policy.verdict_of(finding)
        is_adapted = fit is not before and verdict == "source_only"
        said |= {"finding": finding, "verdict": "adapted" if is_adapted else verdict}
    report = fit.report | said
    for candidate in report.get("candidates", ()):
        candidate["description"] = wording.candidate(candidate["name"])
    report["summary"] = wording.of_values(report)
    return replace(fit, head=replace(fit.head, intervals=intervals), report=as_json(report))


def _on_source(fit: ValueFit) -> Figures:
    values, y, weight, _ = held_out = fit.held_out()
    mae, correlation = np.average(np.abs(values - y), weights=weight), _correlation(held_out)[0]
    rmse = np.sqrt(np.average(np.square(values - y), weights=weight))
    return {"source_mae": mae, "source_rmse": rmse, "source_rank_correlation": correlation}


def _on_target(
    target: Target,
    source: np.ndarray,
    values: np.ndarray,
    reach: np.ndarray,
    rng: np.random.Generator,
) -> Report:
    sample, mixture = target.sample, target.mixture
    assert target.geometry is not None
    edges = np.histogram_bin_edges(
        np.quantile(np.append(source, values), [0.005, 0.995]), HISTOGRAM_BINS
    )
    shares = [
        np.histogram(v.clip(edges[0], edges[-1]), edges)[0] / len(v) for v in (source, values)
    ]
    shift = None
    if mixture:
        shift = shift_test(sample.data, target.geometry.view, rng)
        shift |= {"remainder_z": mixture.z, "distance": mixture.distance}
    return {
        "shift": shift,
        "scores": {
            "measure": "predicted value",
            "edges": edges,
            "final": dict(zip(("source", "target"), shares, strict=True)),
        },
        "worth_labelling": worth_labelling(sample, target.geometry, reach / reach.mean()),
        "sample": sample.sizes,
    }


def _correlation(held_out: HeldOut) -> tuple[float, float]:
    """The rank correlation of values with the truth, and its standard error at chance."""
    values, y, weight, _ = held_out
    if len(y) < 3 or not np.ptp(values) or not np.ptp(y):
        return 0.0, np.inf
    moments = np.cov(rankdata(values), rankdata(y), aweights=weight)
    rows = len(y) if (weight % 1).any() else weight.sum()
    return float(moments[0, 1] / np.sqrt(moments.diagonal().prod())), float((rows - 1) ** -0.5)


def _finding_by_labels(
    finding: Finding, checked: HeldOut, has_taught: bool, source_mae: float
) -> Finding:
    """Labels refute a model that does no better than their own median, and worse than it did."""
    values, y, *_ = checked
    correlation, error = _correlation(checked)
    losses = np.abs(values - y) - np.abs(y - np.median(y))
    is_worse = losses.mean() > TARGET_MARGIN * losses.std() / np.sqrt(len(y))
    is_off = len(y) >= 5 and is_worse and np.abs(values - y).mean() > 2 * source_mae
    margin = TARGET_MARGIN * error
    if is_off or correlation < min(max(USELESS, margin), USEFUL - margin):
        return "fails_on_labels"
    if correlation > max(USELESS, margin):
        return "labels" if has_taught else "checked_by_labels"
    return "labels" if has_taught and policy.verdict_of(finding) != "unreliable" else finding


def _relative_error(held_out: HeldOut) -> float:
    """The standard error of the mean error on these rows and on as many new ones, as a share."""
    sizes = np.abs(held_out.scores - held_out.y)
    return float(sizes.std() / (sizes.mean() or 1) * np.sqrt(2 / len(sizes)))


def _with_labels(
    prior: float, spread: float, unit: float, intervals: Intervals, X: Matrix, checked: HeldOut
) -> Figures:
    """Errors are set against those expected of their rows, so hard ones may have been picked."""
    sizes, count = np.abs(checked.scores - checked.y), len(checked.y)
    surprise = np.log(
        max(sizes.sum(), 1e-100) / max(unit * intervals.reach(checked.scores, X).sum(), 1e-100)
    )
    # The sizes of normal errors vary by three quarters of their mean.
    noise = max(sizes.std() / (sizes.mean() or 1), 0.75) ** 2 / count
    # A measurement that the range did not allow for shows that the range was too narrow.
    variance = max(spread**2, surprise**2)
    trust = variance / (variance + noise)
    estimate = prior * np.exp(trust * surprise)
    return _expected(estimate, np.sqrt(trust * noise + UNSEEN_DRIFT**2), count)


def _expected(mae: float, spread: float, labels: int = 0) -> Figures:
    factor = np.exp(NINE_IN_TEN * spread)
    return {
        "metric": "mae",
        "estimate": mae,
        "low": mae / factor,
        "high": mae * factor,
        "labels_used": labels,
    }
