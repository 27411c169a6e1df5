"""Marks rows that are far from everything that a model was trained on.

A row is unfamiliar when its largest kernel value over the first term's centres, which prediction
computes anyway, is below that of 99% of ordinary rows.
"""

from dataclasses import replace

import numpy as np

from kernelshift.arrays import Matrix, sample_rows
from kernelshift.kernels import RBF, Laplace, make_kernel
from kernelshift.model.machine import Machine
from kernelshift.model.scaling import Scaling
from kernelshift.model.term import Segment, Term
from kernelshift.parallel import map_threads, slices

UNFAMILIAR_SHARE = 0.01
ORDINARY_ROWS = 2000
PROBE_CENTRES = 128


def with_familiarity(
    machine: Machine, ordinary: Matrix, indicators: np.ndarray | None, rng: np.random.Generator
) -> tuple[Machine, float]:
    """The machine with a distance kernel in its first term, and the threshold for that term."""
    ordinary = sample_rows(ordinary, ORDINARY_ROWS, rng)
    terms = sorted(machine.terms, key=lambda term: not _measures_distance(term))
    if not _measures_distance(terms[0]):
        terms.insert(0, _probe(ordinary, indicators, terms[0].n_outputs, rng))
    first = terms[0]

    def nearest_other(rows: slice) -> np.ndarray:
        prepared = first.basis.prepare(first.scaling.apply(ordinary[rows]))
        values = first.basis.matrix(prepared, first.basis.rows)
        # A new row is not a centre itself, so these must not be either.
        top = np.arange(len(values)), values.argmax(axis=1)
        values[top] *= values[top] < 1 - 10 * first.basis.rounding(prepared)
        return values.max(axis=1)

    nearest = np.concatenate(map_threads(nearest_other, slices(ordinary.shape[0], 128)))
    threshold = np.quantile(nearest, UNFAMILIAR_SHARE, method="lower")
    return replace(machine, terms=tuple(terms)), float(threshold) * (1 - 1e-5)


def _measures_distance(term: Term) -> bool:
    # Unit-length rows hide how far out a row lies.
    unit_length = term.scaling.unit_rows or term.scaling.unit_input
    return isinstance(term.kernel, RBF | Laplace) and not unit_length


def _probe(
    ordinary: Matrix, indicators: np.ndarray | None, n_outputs: int, rng: np.random.Generator
) -> Term:
    """A small term that adds nothing to the scores, for machines that measure no distances."""
    scaling = Scaling.standardising(ordinary, indicators=indicators)
    centres = scaling.apply(sample_rows(ordinary, PROBE_CENTRES, rng))
    nothing = Segment(np.zeros((centres.shape[0], 0)), np.zeros(0, np.int64))
    kernel = make_kernel("rbf", [centres], rng)
    return Term(kernel, scaling, centres, (nothing,), n_outputs)
