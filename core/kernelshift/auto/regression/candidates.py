"""The models that `auto` weighs for numeric labels. They work on the scale of a `Link`."""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from kernelshift.arrays import sample_indices
from kernelshift.auto.candidates import MOST_LABELS
from kernelshift.auto.diagnose import strayed_features
from kernelshift.auto.regression.outlook import Labelled, Target
from kernelshift.auto.views import to_source_units
from kernelshift.fingerprint import fingerprints
from kernelshift.learners import ValueFit
from kernelshift.learners.data import TrainingData
from kernelshift.learners.links import Link, linked
from kernelshift.learners.mix import MIN_ROWS, can_mix, fit_mix
from kernelshift.learners.mix.values import squared_error
from kernelshift.learners.svm import kernel_for, make_svm
from kernelshift.learners.value_correction import correct_values
from kernelshift.model.calibration import HeldOut
from kernelshift.model.values import ValueHead
from kernelshift.parallel import map_threads
from kernelshift.params import AutoParams, SVMParams

COSTS, GAMMA_FACTORS = (0.3, 3.0, 30.0), (1, 4)
EVEN_SHARE = 0.75
"""Under shift, this share of the mix's weight is spread over all its members."""
MOST_SOURCES = 8
"""Up to so many sources are each tried alone."""
ODDS_OF_OTHERS = 0.1
"""The prior odds of each other candidate against the model of the whole source."""
CLEARLY_LESS = 0.8
"""A model of the target's labels alone must cut the root mean square error to this share."""


def source_only(
    data: TrainingData, params: AutoParams, target: Target | None, rng: np.random.Generator
) -> ValueFit:
    """The mix or a single SVR, whose outputs and held-out scores are on the scale of `data`."""
    fits = []
    if can_mix(data) and not params.selects_svm:
        # Without shift, the members that do best on the source will do best on the target.
        even_share = EVEN_SHARE if target and target.finding != "no_shift" else 0.0
        unit = target.sample.weight_unit if target else 1.0
        fits.append(fit_mix(data, rng, unit, even_share=even_share))
    # The mix sees only a table's commonest words, so with text the SVR may be the better model.
    if not fits or any(column.kind == "text" for column in data.encoder.columns):
        fits.append(_tuned_svr(data, params, rng))
    return min(fits, key=lambda fit: squared_error(fit.held_out()))


def _tuned_svr(data: TrainingData, params: AutoParams, rng: np.random.Generator) -> ValueFit:
    data = replace(data.without_target(), weight=data.weight / data.weight.mean())
    scalings, seed = data.scalings("source"), int(rng.integers(2**31))
    settings = SVMParams(kernel=params.kernel or "rbf", gamma=params.gamma)
    usual = kernel_for(data, scalings, settings, rng)
    kernels = (
        [usual]
        if params.fixes_kernel
        else [replace(usual, gamma=usual.gamma * times) for times in GAMMA_FACTORS]
    )

    def fitted(rows: TrainingData, kernel: Any, C: float) -> ValueFit:
        svr = make_svm(rows, kernel, scalings, np.random.default_rng(seed), C=C, tol=1e-2)
        fit: Any = svr.fit(C * rows.weight)
        centre, spread = svr.units
        scorer = fit.scorer.times(spread)
        held_out, report = partial(HeldOut, *fit.held_out()), fit.report | {"C": C}
        return ValueFit(replace(scorer, bias=scorer.bias + centre), ValueHead(), held_out, report)

    few = data.take(sample_indices(len(data.y), 1500, rng))
    tried = list(product(kernels, [params.C] if params.C else COSTS))
    fits = map_threads(lambda each: fitted(few, *each), tried)
    best = int(np.argmin([squared_error(fit.held_out()) for fit in fits]))
    return fits[best] if len(few.y) == len(data.y) else fitted(data, *tried[best])


def on_label_scale(fit: ValueFit, link: Link, data: TrainingData) -> ValueFit:
    """The fit with a head that gives values, and with its held-out scores as values."""
    scores, _, weight, rows = fit.held_out()
    head = link.head(scores, data.values[rows], data.least, data.target_values)
    held_out = partial(HeldOut, head.scores(scores[:, None]), data.values[rows], weight, rows)
    return replace(fit, head=head, held_out=held_out, report=fit.report | {"link": link.curve})


def corrected(
    whole: ValueFit,
    link: Link,
    data: TrainingData,
    scored: TrainingData,
    params: AutoParams,
    target: Target,
    rng: np.random.Generator,
) -> tuple[ValueFit, Labelled]:
    """The candidate that the target's labels favour, corrected by them, and how it did on them."""
    assert data.X_target is not None
    rows = np.flatnonzero(~np.isnan(data.target_values))
    rows, seed = rows[sample_indices(len(rows), MOST_LABELS, rng)], int(rng.integers(2**31))
    X, y = data.X_target[rows], data.target_values[rows]
    fits = {"source_only": whole} | _others(whole, scored, params, target, rng)
    shared = X, link.scores(y), target.sample.X_target, data.encoder.indicators

    def correct(fit: ValueFit) -> Any:
        error = max(np.sqrt(squared_error(fit.held_out())), 1e-4)
        return correct_values(fit.scorer, error, *shared, np.random.default_rng(seed))

    found = dict(zip(fits, map_threads(correct, fits.values()), strict=True))
    support = np.array([each.evidence for each in found.values()])
    support[1:] += np.log(ODDS_OF_OTHERS)
    name = list(fits)[support.argmax()]
    best, fit = found[name], on_label_scale(fits[name], link, data)

    def held_out(each: Any) -> np.ndarray:
        return fit.head.scores(each.held_out[:, None])

    X, y = X[best.rows], y[best.rows]
    described = [
        {
            "name": f"{each}/corrected",
            "chosen": each == name,
            "labelled_target_mae": np.abs(held_out(found[each]) - y).mean(),
        }
        for each in fits
    ]
    correction = {"labels": len(rows), "slope": best.slope}
    report = fit.report | {"correction": correction, "candidates": described}
    is_own = data.target_positions[rows[best.rows]] < data.inputs.own_target_rows
    own = np.flatnonzero(is_own if is_own.any() else ~is_own)
    labelled = Labelled(X[own], y[own], held_out(best)[own], is_of_target=bool(is_own.any()))
    return replace(fit, scorer=best.scorer, report=report), labelled


def target_alone(
    fit: ValueFit,
    labelled: Labelled,
    data: TrainingData,
    params: AutoParams,
    rng: np.random.Generator,
) -> tuple[ValueFit, Labelled, TrainingData] | None:
    """A model of the labelled rows alone, if the source misleads so much that it does better."""
    to_beat = CLEARLY_LESS**2 * np.mean(np.square(labelled.held_out - labelled.y))
    if len(labelled.y) < 2 * MIN_ROWS or to_beat <= squared_error(fit.held_out()):
        return None
    prints, count = fingerprints(labelled.X), len(labelled.y)
    zeros = np.zeros(count, np.intp)
    own = replace(
        data,
        X=labelled.X,
        y=zeros,
        values=labelled.y,
        weight=np.ones(count),
        domains=zeros,
        groups=np.unique(prints, return_inverse=True)[1],
        fingerprints=prints,
        positions=np.arange(count),
    )
    link, scored = linked(own, rng)
    alone = on_label_scale(source_only(scored, params, None, rng), link, own)
    if squared_error(held_out := alone.held_out()) >= to_beat:
        return None
    error = np.abs(held_out.scores - held_out.y).mean()
    tried = [each | {"chosen": False} for each in fit.report["candidates"]]
    tried.append({"name": "target", "chosen": True, "labelled_target_mae": error})
    checked = labelled._replace(X=own.X[held_out.rows], y=held_out.y, held_out=held_out.scores)
    return replace(alone, report=alone.report | {"candidates": tried}), checked, own


def _others(
    whole: ValueFit,
    data: TrainingData,
    params: AutoParams,
    target: Target,
    rng: np.random.Generator,
) -> dict[str, ValueFit]:
    """The model in the target's units, without strayed columns, and of each source alone."""
    few, count, fits = target.sample.data, len(data.domain_names), {}
    if target.is_shifted and isinstance(data.X, np.ndarray):
        gain, shift = to_source_units(few)
        scorer = whole.scorer.with_scalings(lambda scaling: scaling.after(gain, shift))
        fits["per_domain"] = replace(
            whole, scorer=scorer, report=whole.report | {"view": "per_domain"}
        )
    if target.is_shifted and "members" in whole.report and (strayed := strayed_features(few)).any():
        fit = fit_mix(data, rng, target.sample.weight_unit, without=strayed)
        names = [name for name, span in data.encoder.spans.items() if strayed[span].any()]
        fits["without_strayed"] = replace(fit, report=fit.report | {"strayed_columns": names})
    for number in range(count if 1 < count <= MOST_SOURCES else 0):
        rows = np.flatnonzero(data.domains == number)
        if len(rows) >= MIN_ROWS:
            fit = source_only(data.take(rows), params, target, rng)
            held_out = fit.held_out()
            held_out = held_out._replace(rows=rows[held_out.rows])
            fits[f"source_{number + 1}"] = replace(fit, held_out=partial(HeldOut, *held_out))
    return fits
