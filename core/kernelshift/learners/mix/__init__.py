"""The mix: a weighted sum of a few kernel machines, which is the source-only model of `auto`.

| Member   | Features                                    | Kernel      | Loss     |
|----------|---------------------------------------------|-------------|----------|
| linear   | standardised                                | linear      | logistic |
| additive | ramps                                       | linear      | logistic |
| smooth   | standardised                                | exponential | logistic |
| ramps    | ramps, scaled by how much each one matters  | exponential | logistic |
| svm      | standardised or raw, where it earns weight  | RBF         | hinge    |

Kernel members have a bounded number of centres. All members give logits on the same folds.
For numeric labels the first four minimise the squared error instead, and there is no SVM.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.optimize import nnls
from scipy.special import expit, softmax

from kernelshift.arrays import Matrix, dense, sample_indices
from kernelshift.kernels import Linear
from kernelshift.learners import Fit
from kernelshift.learners.data import TrainingData
from kernelshift.learners.folds import out_of_fold
from kernelshift.learners.logistic import targets_of
from kernelshift.learners.mix import features, values
from kernelshift.learners.mix.interactions import Factor, Tables, factors_of, levels_of
from kernelshift.learners.mix.members import Member, Rows
from kernelshift.model.calibration import Calibration, HeldOut
from kernelshift.model.scaling import Scaling
from kernelshift.model.scorer import FadingSum, Scorer
from kernelshift.model.term import Term
from kernelshift.model.values import ValueHead
from kernelshift.parallel import at_once
from kernelshift.report import Report

MIN_ROWS, MAX_FEATURES, MAX_CLASSES = 20, 1500, 40
"""Fewer rows cannot weigh members. Past the others the mix is slow, or short of centres."""
FEWEST_CENTRES, MOST_CENTRES = 500, 2000
MAX_MEANING_FEATURES = 768
"""Beyond this the texts' vectors are thinned evenly, or they would crowd out levels and words."""
MAX_VALUES = 2**27
"""A member holds at most so many feature values, and so learns from a sample of a large source."""
ADDITIVE_RAMPS, MOST_CODES = 16, 64
MAX_RAMPS = 1000
"""The additive member has fewer ramps a column where there would be more than this in all."""
KERNEL_FEATURES = 96
"""A kernel member sees about so many indicators or ramps: those that matter most."""
SMOOTH_GAMMA = 0.25
"""A gamma is divided by the mean squared distance between centres."""
SHAPING_ROWS = 5000
"""Quantiles and importances come from a sample of so many rows."""
GRADIENT_METRIC_ROWS = 4000
"""From this many rows on, a classifier's ramps are scaled again by their member's gradients."""
EVEN_SHARE = 0.5
"""This share of the weight is spread evenly. The best member on the source may not travel best."""
SVM_NUMBERS, MIN_SVM_WEIGHT = 32, 0.25
"""The SVM must earn this weight. It is tried if `smooth` has, or on rows of so many numbers."""
MAX_INTERACTION_CLASSES, MAX_INTERACTION_VALUES = 12, 400_000
"""Interactions are looked for in a sample of at most so many logits."""
FADING_FROM, FADING_RATE = 0.9, 30.0
"""Outputs fade for rows further from the centres than this share of the source's rows."""


class Detail(NamedTuple):
    """How finely the kernel members fit. A value says more than a class, and so supports more."""

    rows_per_centre: int
    ramps: int
    ramps_gamma: float
    ramps_steps: int
    """How often the ramps are scaled again by their member's gradients."""
    smooth_steps: int
    interaction_rows: int
    """Interactions are looked for from so many rows on."""

    @classmethod
    def of(cls, data: TrainingData) -> "Detail":
        if data.is_numeric:
            return cls(3, 16, 0.25, 2, 2, 1000)
        return cls(10, 8, 1.0, len(data.y) >= GRADIENT_METRIC_ROWS, 0, 4000)


def can_mix(data: TrainingData) -> bool:
    """Whether the mix suits these rows. An SVM is better for the others, such as word counts."""
    kinds = {c.kind for c in data.encoder.columns if c.name in data.encoder.spans}
    is_table = kinds not in ({"text"}, {"number"})
    is_sized = data.n_classes <= MAX_CLASSES and (is_table or data.X.shape[1] <= MAX_FEATURES)
    has_rows = data.n_distinct >= MIN_ROWS and data.class_shares.all()
    return is_sized and bool(has_rows)


def fit_mix(
    data: TrainingData,
    rng: np.random.Generator,
    weight_unit: float = 1.0,
    without: np.ndarray | None = None,
    even_share: float = EVEN_SHARE,
) -> Fit[Any]:
    """The mix of the source, whose scores are logits, or else estimates of numeric labels.

    `weight_unit` scales the rows' weights, and `without` marks features that it may not use.
    """
    indicators = data.encoder.indicators
    kept = np.arange(len(indicators)) if without is None else np.flatnonzero(~without)
    if len(kept) > MAX_FEATURES:  # Of many levels and words, the mix sees the commonest.
        uses = np.where(indicators, (data.X != 0).sum(axis=0), np.inf)
        if len(vectors := data.encoder.meaning_features) > MAX_MEANING_FEATURES:
            uses[np.delete(vectors, np.s_[:: -(-len(vectors) // MAX_MEANING_FEATURES)])] = 0
        kept = kept[np.flatnonzero(features.largest(uses[kept], MAX_FEATURES))]
    if len(kept) == len(indicators):
        return _fit(data, kept, rng, weight_unit, even_share)
    data = replace(data, X=data.X[:, kept])
    fit = _fit(data, kept, rng, weight_unit, even_share)
    return replace(fit, scorer=fit.scorer.with_scalings(lambda scaling: scaling.among(kept)))


def _fit(
    data: TrainingData,
    kept: np.ndarray,
    rng: np.random.Generator,
    weight_unit: float,
    even_share: float,
) -> Fit[Any]:
    """`data.X` has these `kept` features of the encoder's."""
    owners, indicators = features.owners(data.encoder)[kept], data.encoder.indicators[kept]
    detail = Detail.of(data)
    count = int(np.clip(len(data.y) / detail.rows_per_centre, FEWEST_CENTRES, MOST_CENTRES))
    few = dense(data.X[sample_indices(len(data.y), SHAPING_ROWS, rng)])
    rows = Rows.of(data, few, MAX_VALUES // count, weight_unit, rng)
    places = [rows.some(count, rng) for _ in range(2)]
    indicators = indicators | features.is_binary(few)
    standard, numbers = features.standardised(few, indicators), int(np.sum(~indicators))
    if data.is_numeric:
        standard = values.within_range(standard, few)

    def kernel(scaling: Scaling, gamma: float, places: np.ndarray, steps: int) -> Member:
        for _ in range(steps):
            pilot = rows.kernel(scaling, gamma, places[:: 1 + count // FEWEST_CENTRES])
            scaling = features.weighted(scaling, features.metric_of_slopes(pilot.term, few[::2]))
        return rows.kernel(scaling, gamma, places)

    def on_standard() -> dict[str, Member]:
        linear = rows.linear(standard)
        # Of indicators, those that the linear member needs most are kept. Numbers always are.
        spreads = standard.apply(few).std(axis=0) * np.linalg.norm(linear.term.centres, axis=0)
        most = max(KERNEL_FEATURES, numbers + KERNEL_FEATURES // 2)
        kept = features.largest(np.where(indicators, spreads, np.inf), most)
        smooth = kernel(
            features.weighted(standard, kept), SMOOTH_GAMMA, places[0], detail.smooth_steps
        )
        return {"smooth": smooth, "linear": linear}

    def ramps_of(*most: int) -> Scaling:
        """Meaning keeps its scale, as hundreds of full ramps would outweigh the other columns."""
        scaling = features.ramps(few, indicators, *most)
        heights = np.where(np.isin(kept, data.encoder.meaning_features), np.ptp(few, axis=0), 1)
        return features.weighted(scaling, heights[scaling.columns])

    def on_ramps() -> dict[str, Member]:
        room = (MAX_RAMPS - indicators.sum() / 2) / max(numbers, 1)
        most = int(np.clip(room, 1, ADDITIVE_RAMPS))
        additive = rows.linear(ramps_of(most, min(int(room), MOST_CODES)))
        coarse = ramps_of(min(most, detail.ramps))
        metric = features.metric_of_columns(additive.term, few, owners)[coarse.columns]
        metric *= features.largest(metric * coarse.apply(few).std(axis=0), 2 * KERNEL_FEATURES)
        scaling = features.weighted(coarse, metric)
        ramps = kernel(scaling, detail.ramps_gamma, places[1], detail.ramps_steps)
        return {"additive": additive, "ramps": ramps}

    first, second = at_once(on_standard, on_ramps)
    members = first | second
    weights = _weights(members, rows, even_share)
    if data.is_numeric:
        scorer, held_out = _of_values(members, weights, rows, few, indicators)
        head: Any = ValueHead()
    else:
        is_smooth = numbers and _earned(members, rows)["smooth"] >= MIN_SVM_WEIGHT
        if is_smooth or numbers >= SVM_NUMBERS:
            svm = rows.svm([Scaling(), standard], rng)
            if (own := _earned(members | {"svm": svm}, rows)["svm"]) >= MIN_SVM_WEIGHT:
                members["svm"] = svm
                weights = {name: (1 - own) * each for name, each in weights.items()} | {"svm": own}
        scorer, held_out = _of_classes(members, weights, rows, few, data.class_shares)
        head = data.head(one_vs_one=data.n_classes == 2)
        head = replace(head, calibration=Calibration(1.0, np.zeros(data.n_classes)))
    report: Report = {"solver": "mix", "members": weights}
    if len(data.y) >= detail.interaction_rows and data.n_classes <= MAX_INTERACTION_CLASSES:
        factors = factors_of(few, importance(scorer, few.shape[1]), owners)
        scorer, held_out = _with_interactions(
            scorer, held_out, data, rows, factors, weight_unit, rng
        )
    return Fit(scorer, head, partial(HeldOut, *held_out), report)


def _weights(members: dict[str, Member], rows: Rows, even_share: float) -> dict[str, float]:
    even = np.ones(len(members))
    if rows.values is not None:  # Members' errors can be a hundredfold apart.
        errors = [values.squared_error(rows.held_out(each.held_out)) for each in members.values()]
        even /= np.sqrt(np.maximum(errors, 1e-12))
    earned = np.array(list(_earned(members, rows).values()))
    shares = even_share * even / even.sum() + (1 - even_share) * earned
    return dict(zip(members, shares.tolist(), strict=True))


def _blend(members: dict[str, Member], weights: dict[str, float], rows: Rows) -> HeldOut:
    outputs = [each.held_out for each in members.values()]
    return rows.held_out(np.tensordot(list(weights.values()), outputs, 1))


def _of_classes(
    members: dict[str, Member],
    weights: dict[str, float],
    rows: Rows,
    few: np.ndarray,
    class_shares: np.ndarray,
) -> tuple[Scorer, HeldOut]:
    """The members' calibrated sum, which fades to the class shares, and its held-out logits."""
    held_out = _blend(members, weights, rows)
    calibration, prior = Calibration.fit(held_out, rows.n_classes), np.log(class_shares)
    slope, offsets = calibration.slope, calibration.offsets
    if rows.n_classes == 2:
        offsets, prior = np.diff(offsets), np.diff(prior)
    shares = slope * np.array(list(weights.values()))
    scorer = _summed(list(members.values()), shares, offsets, prior, few, FADING_RATE)
    return scorer, held_out._replace(scores=slope * held_out.scores + offsets)


def _of_values(
    members: dict[str, Member],
    weights: dict[str, float],
    rows: Rows,
    few: np.ndarray,
    indicators: np.ndarray,
) -> tuple[Scorer, HeldOut]:
    """The members' sum, which follows their trend far out, and its held-out values."""
    slope, offset = values.straightened(held_out := _blend(members, weights, rows))
    held_out = held_out._replace(scores=slope * held_out.scores + offset)
    linear, additive = members["linear"], members["additive"]
    error = values.squared_error(rows.held_out(linear.held_out))
    trend = values.trend(linear, additive, error, values.squared_error(held_out), few, indicators)
    shares = np.append(slope * np.array(list(weights.values())), 1)
    return _summed([*members.values(), trend], shares, offset, np.zeros(1), few, 0), held_out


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
    Y = data.values[used, None] if data.is_numeric else targets_of(data.y[used], data.n_classes)
    noise = max(values.squared_error(held_out), 1e-9) if data.is_numeric else None
    weight = data.weight[used] * weight_unit
    tables = Tables.found(factors, levels_of(X, factors), base, prior, Y, weight, noise)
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
    loss = values.squared_error if data.is_numeric else as_they_are.log_loss
    if loss(after) >= loss(held_out):
        return scorer, held_out
    fading = cast(FadingSum, scorer.times(tables.slope).fading)
    return replace(scorer, fading=replace(fading, cells=(tables.as_cells(),))), after


def importance(mix: Scorer, width: int) -> np.ndarray:
    """The factor that a mix has learned for each encoded feature, or 0 for one it did without."""
    smooth, ramps = (cast(Any, term.scaling) for term in cast(FadingSum, mix.fading).terms[:2])
    heights = np.bincount(ramps.columns, np.square(np.ptp(ramps.bounds, 0) * ramps.factor), width)
    factors = heights / np.bincount(ramps.columns, minlength=width).clip(1, features.FULL_RAMPS)
    return np.sqrt(
        np.maximum(factors, features.LEAST_IMPORTANCE * np.isin(range(width), smooth.columns))
    )


def metric(scorer: Scorer, X: Matrix, indicators: np.ndarray) -> Scaling:
    """Rows like X, scaled so that distance is what matters to the scorer: a mix, or an SVM."""
    if scorer.fading is None:
        return scorer.terms[0].scaling
    factors = importance(scorer, X.shape[1])
    few = dense(X[:, (used := np.flatnonzero(factors))])
    standard = features.standardised(few, indicators[used] | features.is_binary(few))
    return features.weighted(standard, factors[used]).among(used)


def _earned(members: dict[str, Member], rows: Rows) -> dict[str, float]:
    """The weights, summing to 1, under which the members' held-out answers fit best."""
    Y, root = rows.Y[rows.folds >= 0], np.sqrt(rows.weight[rows.folds >= 0])[:, None]
    link = expit if Y.shape[1] == 1 else partial(softmax, axis=1)
    answers = [
        m.held_out if rows.values is not None else link(m.held_out) for m in members.values()
    ]
    A = np.array([(each * root).ravel() for each in answers])
    weights = nnls(A.T, (Y * root).ravel())[0] + 1e-9
    return dict(zip(members, (weights / weights.sum()).tolist(), strict=True))


def _summed(
    members: list[Member],
    weights: np.ndarray,
    bias: np.ndarray,
    prior: np.ndarray,
    X: np.ndarray,
    rate: float,
) -> Scorer:
    """The members' weighted sum, which fades to the logits `prior` far from the rows X."""
    scaled = [each.term.times(weight) for weight, each in zip(weights, members, strict=True)]
    terms, linear = ([t for t in scaled if bool(t.segments) == kind] for kind in (True, False))
    scaling, coef = features.side_by_side([t.scaling for t in linear]), [t.centres for t in linear]
    terms.append(Term(Linear(), scaling, np.hstack(coef), (), len(bias)))
    bias = bias + weights @ [each.bias for each in members]
    nearest = terms[0].nearest_others(X[:: 1 + len(X) // 500])
    usual = -np.log(np.quantile(nearest, 1 - FADING_FROM).clip(1e-9, 1))
    return Scorer((), prior, FadingSum(tuple(terms), bias - prior, float(usual), rate))
