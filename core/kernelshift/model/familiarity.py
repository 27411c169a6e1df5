"""Marks rows that are unlike everything that a model was trained on."""

from dataclasses import replace

import numpy as np
from pydantic import FiniteFloat
from pydantic.dataclasses import dataclass
from scipy import sparse

from kernelshift.arrays import Array, Matrix, is_empty, sample_rows
from kernelshift.kernels import RBF, Laplace, make_kernel
from kernelshift.model.scaling import Scaling
from kernelshift.model.scorer import Scorer
from kernelshift.model.term import FarRows, Segment, Term

FAR_SHARE = 0.01
OUT_OF_RANGE_SHARE = 0.002
ORDINARY_ROWS = 2000
PROBE_CENTRES = 128
# Fewer centres than this do not outline the data.
MIN_CENTRES = 32


@dataclass(frozen=True)
class Familiarity:
    """Distance alone misses dead sensors: once standardised, zero can lie close to the data."""

    nearest_from: FiniteFloat
    """The largest kernel value in the first term, which prediction computes anyway, that 99% of
    ordinary rows reach."""
    knows_empty_rows: bool
    """Whether any training row was all zeros."""
    ranges: Array | None = None
    """Each feature's least and greatest value in training, if the rows are dense."""
    outside_allowed: int = 0
    """How many features of an ordinary row may lie outside their range."""

    def marks(self, X: Matrix, far: FarRows) -> np.ndarray:
        unfamiliar = (
            np.zeros(X.shape[0], bool) if far.nearest is None else far.nearest < far.threshold
        )
        if not self.knows_empty_rows:
            unfamiliar |= is_empty(X)
        if self.ranges is not None and isinstance(X, np.ndarray):
            low, high = self.ranges
            unfamiliar |= np.add.reduce((low > X) | (high < X), axis=1) > self.outside_allowed
        return unfamiliar


def with_familiarity(
    scorer: Scorer, domains: list[Matrix], indicators: np.ndarray, rng: np.random.Generator
) -> tuple[Scorer, Familiarity]:
    """The scorer with a distance kernel in its first term. The last domain is the ordinary one."""
    ordinary = sample_rows(domains[-1], ORDINARY_ROWS, rng)
    terms = sorted(scorer.terms, key=lambda term: not _measures_distance(term))
    if not (terms and _measures_distance(terms[0])):
        terms.insert(0, _probe(ordinary, indicators, len(scorer.bias), rng))
    nearest_from = np.quantile(terms[0].nearest_others(ordinary), FAR_SHARE, method="lower")
    knows_empty_rows = any(is_empty(X).any() for X in domains)
    familiarity = Familiarity(float(nearest_from) * (1 - 1e-5), knows_empty_rows)
    if not sparse.issparse(ordinary):
        ranges = np.array([[X.min(axis=0), X.max(axis=0)] for X in domains], np.float64)
        ranges = np.array([ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0)])
        # A row that alone holds a feature's extreme would have been outside, had it been new.
        extreme = ordinary == ranges[:, None]
        outside = (extreme & (extreme.sum(axis=1, keepdims=True) == 1)).sum(axis=(0, 2))
        allowed = np.quantile(outside, 1 - OUT_OF_RANGE_SHARE, method="lower")
        allowed = max(1, min(int(allowed), ordinary.shape[1] // 2))
        familiarity = replace(familiarity, ranges=ranges, outside_allowed=allowed)
    return replace(scorer, terms=tuple(terms)), familiarity


def _measures_distance(term: Term) -> bool:
    # Unit-length rows hide how far out a row lies.
    unit_length = term.scaling.unit_rows or term.scaling.unit_input
    enough = term.centres.shape[0] >= MIN_CENTRES
    return isinstance(term.kernel, RBF | Laplace) and enough and not unit_length


def _probe(
    ordinary: Matrix, indicators: np.ndarray | None, n_outputs: int, rng: np.random.Generator
) -> Term:
    """A small term that adds nothing to the scores, for scorers that measure no distances."""
    scaling = Scaling.standardising(ordinary, indicators=indicators)
    centres = scaling.apply(sample_rows(ordinary, PROBE_CENTRES, rng))
    nothing = Segment(np.zeros((centres.shape[0], 0)), np.zeros(0, np.int64))
    kernel = make_kernel("rbf", [centres], rng)
    return Term(kernel, scaling, centres, (nothing,), n_outputs)
