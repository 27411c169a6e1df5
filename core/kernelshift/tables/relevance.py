"""Which columns a model is better off without. No rule looks at the order of the rows.

A shifted measurement and a column that only marks the domain, such as a timestamp, both have source
and target values that lie apart. Adaptation can bring a measurement back in line, so that stays; a
marker would only put every target row far from all source rows.

`classes` numbers each source row's class, with -1 for none.
"""

import re
from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from kernelshift.arrays import sample_indices
from kernelshift.fingerprint import fingerprints
from kernelshift.tables.columns import Column

_TEST_ROWS = 5000
_NEIGHBOUR_ROWS = 1000
_TIME_NAME = re.compile(r"time|date|epoch|created|_at$|(^|_)ts$", re.I)
_PERSON_NAME = re.compile(
    r"(sur|last|first|middle|family|given|fore|full|nach|vor|user|customer|patient)[\W_]?name$",
    re.I,
)
_FIRST_TIME = 6e8  # In 1989.
_BINS = 8
_SIGNIFICANT = 3.1  # Standard deviations: one chance in a thousand.
_LIKELY = 1.65  # One in twenty, where a wrong "no" costs more than a wrong "yes".


def lie_apart(source: np.ndarray, target: np.ndarray, *, overlap: float = 0.01) -> np.ndarray:
    """Whether less than the share `overlap` of target values falls in the source's range.

    A column's values lie along the last axis.
    """
    low, high = _span(source)
    inside = np.sum((target >= low[..., None]) & (target <= high[..., None]), axis=-1)
    return inside < overlap * np.sum(~np.isnan(target), axis=-1)


def predicts(values: np.ndarray, classes: np.ndarray) -> bool:
    """Whether the label depends on the value's quantile, by a chi-squared test."""
    rows = _labelled_sample(values[:, None], classes, _TEST_ROWS)
    values, classes = values[rows], classes[rows]
    values, classes = values[~np.isnan(values)], classes[~np.isnan(values)]
    if len(values) == 0:
        return False
    edges = np.quantile(values, np.arange(1, _BINS) / _BINS)
    # A value that fills several quantiles gets a bin to itself.
    bins = np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
    counts = np.zeros((2 * _BINS, classes.max() + 1))
    np.add.at(counts, (bins, classes), 1)
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    if freedom == 0:
        return False
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(values)
    statistic = ((counts - expected) ** 2 / expected).sum()
    variance = 2 / (9 * freedom)  # Of the cube root, which is near normal (Wilson and Hilferty).
    return bool(np.cbrt(statistic / freedom) > 1 - variance + _SIGNIFICANT * np.sqrt(variance))


def domain_markers(
    columns: Sequence[Column],
    apart: Sequence[Column],
    numbers: Callable[[Column], list[np.ndarray]],
    all_classes: Callable[[], np.ndarray],
    columns_in_use: int,
) -> list[Column]:
    """The number columns that lie `apart`, and are constant there or unrelated to the label."""
    codes = [column for column in apart if np.ptp(_span(numbers(column)[1])) == 0]
    if len(apart) == columns_in_use:  # Everything moved: that is a shift of the measurements.
        return codes if len(codes) < columns_in_use else []
    if len(apart) == len(codes):
        return codes
    coded, classes = set(codes), all_classes()
    idle = [c for c in apart if c not in coded and not predicts(numbers(c)[0], classes)]
    if not idle or np.count_nonzero(classes >= 0) < 2:
        return codes

    positions = {c: i for i, c in enumerate(c for c in columns if c not in coded)}
    X = np.column_stack([numbers(column)[0] for column in positions])
    rows = _labelled_sample(X, classes, _NEIGHBOUR_ROWS)
    X, classes = X[rows], classes[rows]
    X = np.ma.masked_invalid(X)
    X = ((X - X.mean(axis=0)) / X.std(axis=0)).filled(0.0)
    squares = (X**2).sum(axis=1)
    distances = squares[:, None] + squares - 2 * X @ X.T
    np.fill_diagonal(distances, np.inf)
    right = classes[distances.argmin(axis=1)] == classes

    def helps_neighbours(column: Column) -> bool:
        """A column can matter only together with others, as in XOR. McNemar's test."""
        values = X[:, positions[column]]
        without = classes[(distances - (values[:, None] - values) ** 2).argmin(axis=1)] == classes
        gained, lost = np.sum(right & ~without), np.sum(~right & without)
        return bool(gained - lost > _LIKELY * np.sqrt(gained + lost))

    return codes + [column for column in idle if not helps_neighbours(column)]


def names_people(name: str) -> bool:
    return bool(_PERSON_NAME.search(name))


def levels_predict(levels: np.ndarray, classes: np.ndarray) -> bool:
    """Whether rows of one level share their label more often than chance would have it.

    Counting pairs of rows works where most levels have too few rows for a chi-squared test.
    """
    rows = np.flatnonzero(classes >= 0)
    classes = classes[rows]
    if len(rows) < 2:
        return True
    counts = sparse.csr_array((np.ones(len(rows)), (levels[rows], classes)))
    sizes, shares = counts.sum(axis=1), np.bincount(classes) / len(classes)
    agreement = shares @ shares
    # The sum over pairs within a level of the products of their centred class indicators.
    whole = (counts * counts).sum() - 2 * sizes @ (counts @ shares) + agreement * sizes @ sizes
    pairs = whole - len(rows) * (1 - agreement)
    variance = 2 * sizes @ (sizes - 1) * (agreement - 2 * (shares**3).sum() + agreement**2)
    return bool(pairs > _SIGNIFICANT * np.sqrt(variance))


def timestamps(columns: Sequence[Column], values: np.ndarray) -> list[int]:
    """The positions of those among these columns, whose values lie along the last axis."""
    large = np.flatnonzero(_span(values)[0] > _FIRST_TIME).tolist()
    return [i for i in large if _is_timestamp(columns[i].name, values[i])]


def _is_timestamp(name: str, values: np.ndarray) -> bool:
    """Seconds or milliseconds since 1970: by the name, or as whole numbers of recent years."""
    low, high = _span(values)
    if _TIME_NAME.search(name):
        return any(_FIRST_TIME * unit < low and high < 4e9 * unit for unit in (1, 1000))
    is_recent = any(1.2e9 * unit < low and high < 2.1e9 * unit for unit in (1, 1000))
    return is_recent and len(values) >= 20 and not (values % 1 > 0).any()


def _span(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest value that is not NaN."""
    return np.fmin.reduce(values, axis=-1), np.fmax.reduce(values, axis=-1)


def _labelled_sample(X: np.ndarray, classes: np.ndarray, at_most: int) -> np.ndarray:
    """Positions of labelled rows, chosen and arranged by their values."""
    rows = np.lexsort((classes, fingerprints(X)))
    rows = rows[classes[rows] >= 0]
    return rows[sample_indices(len(rows), at_most, np.random.default_rng(0))]
