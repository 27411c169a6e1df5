"""The features that the mix's members see, each as a `Scaling` of the encoded rows."""

from typing import Any

import numpy as np

from kernelshift.kernels import SquaredDistance
from kernelshift.kernels.standard import TIP
from kernelshift.model.scaling import Scaling
from kernelshift.model.term import Term
from kernelshift.tables import Encoder

REACH = 4.0
"""A standardised number is clipped at so many standard deviations from its median."""
FULL_RAMPS = 4
"""A column's ramps together rise as far as this many indicators, in squared distance."""
LEAST_IMPORTANCE = 0.1
"""No feature counts less than this share of an average one, as it may matter in interactions."""
MOST_OUTPUTS = 12
"""The slopes of so many outputs are enough to shape a metric."""


def is_binary(X: np.ndarray) -> np.ndarray:
    """A plain matrix does not say which columns are indicators, so their values have to."""
    return ((X == 0) | (X == 1)).all(axis=0)


def standardised(X: np.ndarray, indicators: np.ndarray) -> Scaling:
    """Numbers in standard deviations, clipped at REACH. Indicators stay as they are."""
    standard = Scaling.standardising(X, None, indicators)
    assert standard.factor is not None
    middle, reach = np.median(X, axis=0).astype(np.float64), REACH / standard.factor
    bounds = np.array([middle - reach, middle + reach])
    return Scaling(middle, standard.factor, bounds=bounds, columns=np.arange(X.shape[1]))


def ramps(X: np.ndarray, indicators: np.ndarray, most: int, most_codes: int = 0) -> Scaling:
    """Each column as up to `most` ramps, which rise between its quantiles. An indicator is one.

    A linear model on ramps is an additive one, and the squared distance between ramps is about
    the L1 distance of ranks, so a kernel on them acts much like trees. A column of at most
    `most_codes` distinct values has a ramp for each, so that codes need no order.
    """
    ordered = np.sort(X, axis=0).T
    places = np.linspace(0, len(X) - 1, most + 1).round().astype(int)
    knots = []
    for values, is_indicator in zip(ordered, indicators, strict=True):
        values = values[[0, -1]] if is_indicator else values
        distinct = values[np.append(True, np.diff(values) > 0)]
        if len(distinct) <= max(most + 1, most_codes):
            knots.append(distinct)
            continue
        # Where one value fills most rows, as zero often does, the others get ramps of their own.
        own = np.unique(values[places])
        if len(own) <= most // 2:
            rest = values[values != values[len(values) // 2]]
            own = np.union1d(own, rest[(places[::2] * (len(rest) - 1)) // (len(X) - 1)])
        knots.append(own)
    counts = np.array([len(each) - 1 for each in knots])
    low = np.concatenate([each[:-1] for each in knots], dtype=np.float64)
    high = np.concatenate([each[1:] for each in knots], dtype=np.float64)
    height = np.repeat(np.sqrt(FULL_RAMPS / np.maximum(counts, FULL_RAMPS)), counts)
    columns = np.repeat(np.arange(len(knots)), counts)
    return Scaling(low, height / (high - low), bounds=np.array([low, high]), columns=columns)


def weighted(scaling: Scaling, weights: np.ndarray) -> Scaling:
    """These features times their weights, without those of weight 0."""
    kept = np.flatnonzero(weights)
    columns, bounds, offset, factor = (part[..., kept] for part in _parts(scaling))
    return Scaling(offset, factor * weights[kept], bounds=bounds, columns=columns)


def side_by_side(scalings: list[Scaling]) -> Scaling:
    parts = zip(*map(_parts, scalings), strict=True)
    columns, bounds, offset, factor = (np.concatenate(part, axis=-1) for part in parts)
    return Scaling(offset, factor, bounds=bounds, columns=columns)


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """1 for the `count` largest values, and 0 for the others."""
    return (np.argsort(np.argsort(-values, kind="stable")) < count).astype(np.float64)


def owners(encoder: Encoder) -> np.ndarray:
    """For each feature, the number of its column. Each of a sparse matrix's is its own."""
    widths = [span.stop - span.start for span in encoder.spans.values()]
    is_block = bool(encoder.columns[0].width)
    return np.arange(encoder.width) if is_block else np.repeat(np.arange(len(widths)), widths)


def metric_of_columns(additive: Term, X: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """A factor for each encoded feature, by what its whole column adds to the additive member."""
    assert additive.scaling.columns is not None
    features, of_ramp = additive.scaling.apply(X), owners[additive.scaling.columns]
    edges = np.searchsorted(of_ramp, np.arange(owners[-1] + 2))
    parts = (features[:, own] @ additive.centres.T[own] for own in map(slice, edges, edges[1:]))
    spreads = np.sqrt([part.var(axis=0).sum() for part in parts])
    return np.sqrt(LEAST_IMPORTANCE + spreads / (spreads.mean() or 1))[owners]


def metric_of_slopes(term: Term, X: np.ndarray) -> np.ndarray:
    """A factor for each feature of an exponential term, by the term's mean squared slope along it.

    Scaling by these is a diagonal step of a recursive feature machine (Radhakrishnan et al., 2024).
    """
    Z, centres = term.scaling.apply(X).astype(np.float32), term.centres.astype(np.float32)
    distances = SquaredDistance().matrix(Z, centres, np.float32)
    roots = np.sqrt(np.float32(getattr(term.kernel, "gamma", 1)) * distances + np.float32(TIP**2))
    slopes, squares = np.exp(-roots) / roots, np.zeros(Z.shape[1])
    for coef in term.segments[0].coef.T[:MOST_OUTPUTS].astype(np.float32):
        pulls = slopes * coef
        squares += np.square(pulls @ centres - pulls.sum(axis=1)[:, None] * Z).mean(axis=0)
    return np.sqrt(LEAST_IMPORTANCE + np.sqrt(squares / (squares.mean() or 1)))


def _parts(scaling: Scaling) -> tuple[Any, ...]:
    return scaling.columns, scaling.bounds, scaling.offset, scaling.factor
