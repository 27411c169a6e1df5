"""The mix: a weighted sum of a few kernel machines, which is the source-only model of `auto`.

| Member   | Features                                    | Kernel      | Loss     |
|----------|---------------------------------------------|-------------|----------|
| linear   | standardised                                | linear      | logistic |
| additive | ramps                                       | linear      | logistic |
| smooth   | standardised                                | exponential | logistic |
| ramps    | ramps, scaled by how much each one matters  | exponential | logistic |
| svm      | standardised or raw, where it earns weight  | RBF         | hinge    |

Kernel members have a bounded number of centres. All members give logits on the same folds.
"""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
from scipy.optimize import nnls
from scipy.special import expit, softmax

from kernelshift.arrays import dense, sample_indices
from kernelshift.kernels import Linear
from kernelshift.learners import Fit
from kernelshift.learners.data import TrainingData
from kernelshift.learners.folds import out_of_fold
from kernelshift.learners.logistic import targets_of
from kernelshift.learners.mix import features
from kernelshift.learners.mix.interactions import Factor, Tables, factors_of, levels_of
from kernelshift.learners.mix.members import Member, Rows
from kernelshift.model.calibration import Calibration, HeldOut
from kernelshift.model.scaling import Scaling
from kernelshift.model.scorer import FadingSum, Scorer
from kernelshift.model.term import Segment, Term
from kernelshift.parallel import map_threads
from kernelshift.report import Report

MIN_ROWS, MAX_FEATURES, MAX_CLASSES = 20, 1500, 40
"""Fewer rows cannot weigh members. Past the others the mix is slow, or short of centres."""
FEWEST_CENTRES, MOST_CENTRES, ROWS_PER_CENTRE = 500, 2000, 10
MAX_VALUES = 2**27
"""A member holds at most so many feature values, and so learns from a sample of a large source."""
ADDITIVE_RAMPS, KERNEL_RAMPS, MOST_CODES = 16, 8, 64
MAX_RAMPS = 1000
"""The additive member has fewer ramps a column where there would be more than this in all."""
KERNEL_FEATURES = 96
"""A kernel member sees about so many indicators or ramps: those that matter most."""
SMOOTH_GAMMA, RAMPS_GAMMA = 0.25, 1.0
"""These are divided by the mean squared distance between centres."""
SHAPING_ROWS = 5000
"""Quantiles and importances come from a sample of so many rows."""
GRADIENT_METRIC_ROWS = 4000
"""From this many rows on, the ramps are scaled again by the gradients of their member."""
EVEN_SHARE = 0.5
"""This share of the weight is spread evenly. The best member on the source may not travel best."""
SVM_NUMBERS, MIN_SVM_WEIGHT = 32, 0.25
"""The SVM must earn this weight. It is tried if `smooth` has, or on rows of so many numbers."""
INTERACTION_ROWS, MAX_INTERACTION_CLASSES, MAX_INTERACTION_VALUES = 4000, 12, 400_000
"""Interactions are looked for from so many rows on, in a sample of at most so many logits."""
FADING_FROM, FADING_RATE = 0.9, 30.0
"""Outputs fade for rows further from the centres than this share of the source's rows."""


def can_mix(data: TrainingData) -> bool:
    """Whether the mix suits these rows. An SVM is better for the others, such as word counts."""
    kinds = {c.kind for c in data.encoder.columns if c.name in data.encoder.spans}
    is_table = kinds not in ({"text"}, {"number"})
    is_sized = data.n_classes <= MAX_CLASSES and (is_table or data.X.shape[1] <= MAX_FEATURES)
    has_rows = len(np.unique(data.fingerprints)) >= MIN_ROWS and data.class_shares.all()
    return is_sized and bool(has_rows)


def fit_mix(
    data: TrainingData,
    rng: np.random.Generator,
    weight_unit: float = 1.0,
    without: np.ndarray | None = None,
) -> Fit:
    """The mix of the source, whose scores are logits.

    `weight_unit` scales the rows' weights, and `without` marks features that it may not use.
    """
    owners, indicators = features.owners(data.encoder), data.encoder.indicators
    kept = np.arange(len(owners)) if without is None else np.flatnonzero(~without)
    if len(kept) > MAX_FEATURES:  # Of many levels and words, the mix sees the commonest.
        uses = np.where(indicators, (data.X != 0).sum(axis=0), np.inf)
        kept = kept[np.flatnonzero(features.largest(uses[kept], MAX_FEATURES))]
    if len(kept) == len(owners):
        return _fit(data, owners, indicators, rng, weight_unit)
    fit = _fit(replace(data, X=data.X[:, kept]), owners[kept], indicators[kept], rng, weight_unit)
    return replace(fit, scorer=fit.scorer.with_scalings(lambda scaling: scaling.among(kept)))


def _fit(
    data: TrainingData,
    owners: np.ndarray,
    indicators: np.ndarray,
    rng: np.random.Generator,
    weight_unit: float,
) -> Fit:
    """`owners` has the number of the user's column that each feature comes of."""
    count = int(np.clip(len(data.y) / ROWS_PER_CENTRE, FEWEST_CENTRES, MOST_CENTRES))
    few = dense(data.X[sample_indices(len(data.y), SHAPING_ROWS, rng)])
    rows = Rows.of(data, few, MAX_VALUES // count, weight_unit, rng)
    places = [rows.some(count, rng) for _ in range(2)]
    indicators = indicators | features.is_binary(few)
    standard, numbers = features.standardised(few, indicators), int(np.sum(~indicators))

    def on_standard() -> dict[str, Member]:
        linear = rows.linear(standard)
        # Of indicators, those that the linear member needs most are kept. Numbers always are.
        spreads = standard.apply(few).std(axis=0) * np.linalg.norm(linear.term.centres, axis=0)
        most = max(KERNEL_FEATURES, numbers + KERNEL_FEATURES // 2)
        kept = features.largest(np.where(indicators, spreads, np.inf), most)
        smooth = rows.kernel(features.weighted(standard, kept), SMOOTH_GAMMA, places[0])
        return {"smooth": smooth, "linear": linear}

    def on_ramps() -> dict[str, Member]:
        room = (MAX_RAMPS - indicators.sum() / 2) / max(numbers, 1)
        most = int(np.clip(room, 1, ADDITIVE_RAMPS))
        additive = rows.linear(features.ramps(few, indicators, most, min(int(room), MOST_CODES)))
        coarse = features.ramps(few, indicators, min(most, KERNEL_RAMPS))
        metric = features.metric_of_columns(additive.term, few, owners)[coarse.columns]
        metric *= features.largest(metric * coarse.apply(few).std(axis=0), 2 * KERNEL_FEATURES)
        scaling = features.weighted(coarse, metric)
        if len(rows.y) >= GRADIENT_METRIC_ROWS:
            pilot = rows.kernel(scaling, RAMPS_GAMMA, places[1][:: 1 + count // FEWEST_CENTRES])
            scaling = features.weighted(scaling, features.metric_of_slopes(pilot.term, few[::2]))
        return {"additive": additive, "ramps": rows.kernel(scaling, RAMPS_GAMMA, places[1])}

    first, second = map_threads(lambda fit: fit(), (on_standard, on_ramps))
    members = first | second
    earned = _earned(members, rows)
    weights = {
        name: EVEN_SHARE / len(members) + (1 - EVEN_SHARE) * earned[name] for name in members
    }
    if numbers >= SVM_NUMBERS or (numbers and earned["smooth"] >= MIN_SVM_WEIGHT):
        svm = rows.svm([Scaling(), standard], rng)
        if (own := _earned(members | {"svm": svm}, rows)["svm"]) >= MIN_SVM_WEIGHT:
            members["svm"] = svm
            weights = {name: (1 - own) * each for name, each in weights.items()}
            weights["svm"] = own

    shares = np.array(list(weights.values()))
    held_out = rows.held_out(np.tensordot(shares, [each.held_out for each in members.values()], 1))
    calibration, prior = Calibration.fit(held_out, data.n_classes), np.log(data.class_shares)
    slope, offsets = calibration.slope, calibration.offsets
    if data.n_classes == 2:
        offsets, prior = np.diff(offsets), np.diff(prior)
    scorer = _summed(list(members.values()), slope * shares, offsets, prior, few)
    head = data.head(one_vs_one=data.n_classes == 2)
    head = replace(head, calibration=Calibration(1.0, np.zeros(data.n_classes)))
    held_out = held_out._replace(scores=slope * held_out.scores + offsets)
    report: Report = {"solver": "mix", "members": weights}
    if len(data.y) >= INTERACTION_ROWS and data.n_classes <= MAX_INTERACTION_CLASSES:
        factors = factors_of(few, importance(scorer, few.shape[1]), owners)
        scorer, held_out = _with_interactions(
            scorer, held_out, data, rows, factors, weight_unit, rng
        )
    return Fit(scorer, head, partial(HeldOut, *held_out), report)


def _with_interactions(
    scorer: Scorer,
    held_out: HeldOut,
    data: TrainingData,
    rows: Rows,
    factors: list[Factor],
    weight_unit: float,
    rng: np.random.Generator,
) -> tuple[Scorer, HeldOut]:
    """The mix with tables of interactions, if they improve its held-out scores."""
    if not factors:
        return scorer, held_out
    most = MAX_INTERACTION_VALUES // len(scorer.bias)
    used = np.union1d(sample_indices(len(data.y), most, rng), rows.positions)
    X, prior, is_out = data.X[used], scorer.bias, rows.folds >= 0
    base = scorer.scores(X, lambda outputs: outputs - prior)
    Y, weight = targets_of(data.y[used], data.n_classes), data.weight[used] * weight_unit
    tables = Tables.found(factors, levels_of(X, factors), base, prior, Y, weight)
    if not tables.values:
        return scorer, held_out

    places, before = np.searchsorted(used, rows.positions[is_out]), held_out.scores
    logits, folds = before.reshape(len(before), -1), rows.folds[is_out]
    whole = np.bincount(np.searchsorted(used, rows.positions), rows.weight, len(used))

    def score_fold(out: np.ndarray) -> np.ndarray:
        share = np.bincount(places[out], held_out.weight[out], len(used))
        others = tables.without(weight * share / np.where(whole > 0, whole, 1))
        cells = others.as_cells().evaluate(X[places[out]])
        return prior + others.slope * (logits[out] - prior) + cells

    after = rows.held_out(out_of_fold(folds, score_fold, side_by_side=True)[1])
    as_they_are = Calibration(1.0, np.zeros(data.n_classes))
    if as_they_are.log_loss(after) >= as_they_are.log_loss(held_out):
        return scorer, held_out
    fading = cast(FadingSum, scorer.fading)
    terms = tuple(_times(term, tables.slope) for term in fading.terms)
    bias, cells = tables.slope * fading.bias, (tables.as_cells(),)
    return replace(scorer, fading=replace(fading, terms=terms, bias=bias, cells=cells)), after


def _times(term: Term, factor: float) -> Term:
    if term.segments:
        return replace(term, segments=(Segment(factor * term.segments[0].coef),))
    return replace(term, centres=factor * term.centres)


def importance(mix: Scorer, width: int) -> np.ndarray:
    """The factor that a mix has learned for each encoded feature, or 0 for one it did without."""
    smooth, ramps = (cast(Any, term.scaling) for term in cast(FadingSum, mix.fading).terms[:2])
    heights = np.bincount(ramps.columns, np.square(np.ptp(ramps.bounds, 0) * ramps.factor), width)
    factors = heights / np.bincount(ramps.columns, minlength=width).clip(1, features.FULL_RAMPS)
    return np.sqrt(
        np.maximum(factors, features.LEAST_IMPORTANCE * np.isin(range(width), smooth.columns))
    )


def _earned(members: dict[str, Member], rows: Rows) -> dict[str, float]:
    """The weights, summing to 1, under which the members' held-out probabilities fit best."""
    Y, root = rows.Y[rows.folds >= 0], np.sqrt(rows.weight[rows.folds >= 0])[:, None]
    link = expit if Y.shape[1] == 1 else partial(softmax, axis=1)
    A = np.array([(link(member.held_out) * root).ravel() for member in members.values()])
    weights = nnls(A.T, (Y * root).ravel())[0] + 1e-9
    return dict(zip(members, (weights / weights.sum()).tolist(), strict=True))


def _summed(
    members: list[Member], weights: np.ndarray, bias: np.ndarray, prior: np.ndarray, X: np.ndarray
) -> Scorer:
    """The members' weighted sum, which fades to the logits `prior` far from the rows X."""
    scaled = [_times(each.term, weight) for weight, each in zip(weights, members, strict=True)]
    terms, linear = ([t for t in scaled if bool(t.segments) == kind] for kind in (True, False))
    scaling, coef = features.side_by_side([t.scaling for t in linear]), [t.centres for t in linear]
    terms.append(Term(Linear(), scaling, np.hstack(coef), (), len(bias)))
    bias = bias + weights @ [each.bias for each in members]
    nearest = terms[0].nearest_others(X[:: 1 + len(X) // 500])
    usual = -np.log(np.quantile(nearest, 1 - FADING_FROM).clip(1e-9, 1))
    return Scorer((), prior, FadingSum(tuple(terms), bias - prior, float(usual), FADING_RATE))
