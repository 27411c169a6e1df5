"""Turns the user's description of a bank into named kernels, with bandwidths from the data."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import isqrt
from typing import Any, NamedTuple

import numpy as np

from kernelshift.arrays import Matrix, sample_rows
from kernelshift.kernels import RBF, Laplace, make_kernel
from kernelshift.kernels.bandwidth import MEDIAN_ROWS
from kernelshift.kernels.composite import on_columns, spans_of
from kernelshift.methods.mkl.params import MAX_COLUMN_GROUPS, KernelSpec
from kernelshift.parallel import map_threads

MIN_MEDIAN_ROWS = 200

Group = tuple[str, np.ndarray | None]
"""Some columns: what to call them, and their features. All columns are ("", None)."""


class ColumnLookup(NamedTuple):
    """How the columns that a spec names appear in the rows that the kernels see."""

    positions: Callable[[Sequence[int | str] | None], list[int]]
    label: Callable[[int], str]
    features: Callable[[Sequence[int]], np.ndarray]


def named_kernels(
    specs: list[KernelSpec], lookup: ColumnLookup, Z: Matrix, rng: np.random.Generator, widen: bool
) -> dict[str, Any]:
    """A kernel is None if the encoder left all its columns out.

    With `widen`, bandwidths from the data are such that the kernels' product has a usual one.
    """
    entries = [(spec, group) for spec in specs for group in _groups(spec, lookup)]
    count = sum(len(spec.widths) for spec, _ in entries)
    # Together, the medians of many groups cost as much as that of one.
    measured = sum(spec.gamma is None and spec.kernel != "linear" for spec, _ in entries)
    sample = sample_rows(Z, max(MIN_MEDIAN_ROWS, MEDIAN_ROWS // isqrt(measured or 1)), rng)

    def kernels_of(entry: tuple[KernelSpec, Group]) -> list[Any]:
        spec, (_, features) = entry
        if features is not None and not len(features):
            return [None] * len(spec.widths)
        rows = sample if features is None else sample[:, features]
        kernel = make_kernel(
            spec.kernel, [rows], rng, gamma=spec.gamma, degree=spec.degree, coef0=spec.coef0
        )
        family = [kernel]
        if isinstance(kernel, RBF | Laplace):
            gamma = kernel.gamma / (count if widen and spec.gamma is None else 1)
            power = 2 if isinstance(kernel, RBF) else 1
            family = [replace(kernel, gamma=gamma / width**power) for width in spec.widths]
        spans = None if features is None or len(features) == Z.shape[1] else spans_of(features)
        return [on_columns(one, spans) for one in family]

    kernels = [kernel for family in map_threads(kernels_of, entries) for kernel in family]
    names = [_name(spec, label, width) for spec, (label, _) in entries for width in spec.widths]
    return dict(zip(_distinct(names), kernels, strict=True))


def _groups(spec: KernelSpec, lookup: ColumnLookup) -> list[Group]:
    if spec.columns is None and not spec.each_column:
        return [("", None)]
    chosen = list(dict.fromkeys(lookup.positions(spec.columns)))
    count = min(len(chosen), MAX_COLUMN_GROUPS) if spec.each_column else 1
    groups: list[Group] = []
    for run in np.array_split(chosen, count):
        ends = lookup.label(run[0]), "...", lookup.label(run[-1])
        shown = map(lookup.label, run) if len(run) <= 3 else ends
        groups.append((", ".join(shown), np.sort(lookup.features(run.tolist()))))
    return groups


def _name(spec: KernelSpec, label: str, width: float) -> str:
    name = spec.name or spec.kernel
    if label and (spec.each_column or not spec.name):
        name += f"({label})"
    return name if spec.widths == [1.0] else f"{name} x{width:g}"


def _distinct(names: list[str]) -> Iterator[str]:
    taken: Counter[str] = Counter()
    for name in names:
        while taken[name]:
            taken[name] += 1
            name = f"{name} #{taken[name]}"
        taken[name] = 1
        yield name
