"""What a chart of a shift needs: both samples in two dimensions, and histograms of columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from kernelshift.arrays import Matrix, dense, sample_rows
from kernelshift.shift.pooled_kernels import PooledKernels
from kernelshift.shift.samples import Samples
from kernelshift.shift.witness import some_of_each, witness
from kernelshift.tables.codings.category import Category
from kernelshift.tables.codings.date import DAY, Date
from kernelshift.tables.codings.number import Number
from kernelshift.tables.codings.text import Text

MAX_POINTS = 500
MAX_HISTOGRAM_ROWS = 100_000
NUMBER_BINS = 24
MAX_LEVELS = 12


@dataclass(frozen=True)
class Projection:
    """Random rows of each sample as [x, y], with both axes in standard deviations.

    x is the witness, rising towards the second sample. A row's own term is left out, so samples
    that do not differ overlap. y is the main direction of what remains.
    """

    a: list[list[float]]
    b: list[list[float]]


@dataclass(frozen=True)
class Histogram:
    """The share of each sample's rows in each bin."""

    name: str
    kind: str
    labels: list[str]
    """One for each bin: a range, a category, or a word that the rows hold."""
    a: list[float]
    b: list[float]
    edges: list[float] | None = None
    """The edges of a number's bins, in its units. The outer bins also hold the farthest 1%."""
    missing: list[float] | None = None
    """The shares of a number or date that are in no bin, if it has gaps."""


def projection(kernels: PooledKernels, in_x: np.ndarray) -> Projection:
    first, second = some_of_each(in_x, MAX_POINTS)
    shown = np.concatenate([first, second])
    x = _standardised(-witness(kernels, in_x, shown))
    # Kernel PCA by subspace iteration, which suits dense and sparse rows alike.
    K = kernels.first.matrix(kernels.rows[shown], dtype=kernels.dtype)
    known = np.linalg.qr(np.column_stack([np.ones(len(x)), x]))[0]
    y = np.cos(np.arange(len(x)))
    for _ in range(30):
        y = K @ y.astype(K.dtype)
        y = _standardised(y - known @ (known.T @ y))
    points = np.column_stack([x, y]).round(3).tolist()
    return Projection(points[: len(first)], points[len(first) :])


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)


def histograms(samples: Samples, names: list[str]) -> list[Histogram]:
    rng, encoder = np.random.default_rng(0), samples.encoder
    sides = [sample_rows(side, MAX_HISTOGRAM_ROWS, rng) for side in (samples.X, samples.Y)]
    codings = dict(zip([column.name for column in encoder.columns], encoder.codings, strict=True))

    def of(name: str) -> Histogram | None:
        if samples.columns.names is None:
            return _of_numbers(name, [side[:, [int(name)]] for side in sides], Number())
        coding, parts = codings[name], [side[:, encoder.spans[name]] for side in sides]
        if isinstance(coding, Category | Text):
            return _of_levels(name, parts, coding)
        number = coding.trend if isinstance(coding, Date) else coding
        if not isinstance(number, Number):
            return None
        return _of_numbers(name, parts, number, is_date=isinstance(coding, Date))

    return [histogram for name in names if (histogram := of(name))]


def _of_levels(name: str, parts: list[Matrix], coding: Category | Text) -> Histogram:
    a, b = (sparse.csr_array(part != 0).sum(axis=0) / part.shape[0] for part in parts)
    changed = np.argsort(-np.abs(a - b), kind="stable")[:MAX_LEVELS]
    if isinstance(coding, Text):
        labels = [coding.terms[i] for i in changed]
        return Histogram(name, "text", labels, a[changed].tolist(), b[changed].tolist())
    shown = changed[np.argsort(-(a + b)[changed], kind="stable")]
    labels = [(coding.spellings or coding.levels)[i] or "(missing)" for i in shown]
    shares = np.array([a[shown], b[shown]])
    if (rest := 1 - shares.sum(axis=1)).max() > 1e-9:
        labels, shares = [*labels, "(other)"], np.column_stack([shares, rest.clip(0)])
    return Histogram(name, "category", labels, shares[0].tolist(), shares[1].tolist())


def _of_numbers(name: str, parts: list[Matrix], coding: Number, is_date: bool = False) -> Histogram:
    sides = []
    for part in map(dense, parts):
        present = part[part[:, 1] == 0] if coding.flag else part
        sides.append(np.sort(present[:, 0]).astype(np.float64) * coding.scale + coding.centre)
    # Each sample's own range, so that a small sample far away is not taken for outliers.
    ranges = [side[[len(side) // 200, -1 - len(side) // 200]] for side in sides if len(side)]
    low, high = (float(np.min(ranges)), float(np.max(ranges))) if ranges else (0.0, 0.0)
    if not is_date and high - low < NUMBER_BINS and not any((side % 1).any() for side in sides):
        edges = low - 0.5 + np.arange(high - low + 2)
        labels = [f"{low + step:.0f}" for step in range(len(edges) - 1)]
    else:
        edges = np.linspace(low, high, NUMBER_BINS + 1 if high > low else 2)
        spelled = [_spelled(edge, high - low, is_date) for edge in edges]
        labels = [f"{spelled[i]} to {spelled[i + 1]}" for i in range(len(edges) - 1)]

    a, b = (_counts(side, edges) / part.shape[0] for side, part in zip(sides, parts, strict=True))
    gaps = [1 - len(side) / part.shape[0] for side, part in zip(sides, parts, strict=True)]
    return Histogram(
        name,
        "date" if is_date else "number",
        labels,
        a.tolist(),
        b.tolist(),
        edges=None if is_date else edges.tolist(),
        missing=gaps if coding.flag else None,
    )


def _counts(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """How many of the sorted values are in each bin. The outer bins are open."""
    return np.diff(np.searchsorted(values, edges[1:-1]), prepend=0, append=len(values))


def _spelled(value: float, span: float, is_date: bool) -> str:
    if is_date:
        unit: Any = "D" if span >= NUMBER_BINS else "m"
        return str(np.datetime_as_string(np.datetime64(int(value * DAY), "s"), unit))
    digits = 3 + np.log10(1 + abs(value) / span) if span else 6
    return f"{value:.{min(int(digits), 15)}g}"
