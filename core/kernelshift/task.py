"""Whether labels are classes or values, where the user has not said."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from kernelshift.arrays import sample_indices
from kernelshift.auto.views import Geometry, plain_views
from kernelshift.learners.data import TrainingData
from kernelshift.learners.least_squares import damped_factor, held_out_misses
from kernelshift.params import Params, Task
from kernelshift.tables import Column, Encoder, Table, concat, merge_classes
from kernelshift.tables.task import evident_task, numbers_of_classes

SAMPLE_ROWS, NUMBERINGS = 1500, 500
LEAST_SIGNAL = 0.02
"""Below this squared correlation, nothing has been learned."""
CLEARLY = 2.5
"""The true order must explain this many times as much as a random one, or leave as much less."""


def infer_task(sources: Sequence[Table], columns: Sequence[Column]) -> tuple[Task, list[str]]:
    """The task, and a note if the labels could have been read the other way."""
    classes = merge_classes(source.classes for source in sources)
    is_numeric = any(source.is_numeric for source in sources)
    if task := evident_task(classes, is_numeric, sum(map(len, sources))):
        return task, []
    table, rng = concat(sources, columns), np.random.default_rng(0)
    number_of = numbers_of_classes(classes)
    values = np.array([number_of.get(label, np.nan) for label in table.labels_like(classes)])
    order = table.content_order()
    rows = order[~np.isnan(values[order])]
    rows = rows[sample_indices(len(rows), SAMPLE_ROWS, rng)]
    sample = table.take(rows).without_labels()
    encoder = Encoder.fit(sample, columns=columns, for_model=False)
    data = TrainingData.of(
        encoder, Params(), encoder.encode(sample), values[rows], task="regression"
    )
    what = f"The label's {len(number_of):,} different numbers are taken as"
    if _near_values_are_alike(data, rng):
        return "regression", [
            f"{what} values to estimate. If they are classes, set `task` to classification."
        ]
    return "classification", [
        f"{what} classes, as near numbers do not have similar rows. If they are values "
        "to estimate, set `task` to regression."
    ]


def _near_values_are_alike(data: TrainingData, rng: np.random.Generator) -> bool:
    """Whether the labels' own order is clearly easier to predict than a random numbering.

    Classes are as easy under one numbering as under another. Kernel ridge regression gives the
    held-out errors of all numberings at once.
    """
    _, level, counts = np.unique(data.values, return_inverse=True, return_counts=True)
    factor = damped_factor(Geometry.of(plain_views(data)[-1], data).of_source(), 0.3, 1)
    own = rankdata(data.values)[np.unique(level, return_index=True)[1]]
    Y = np.column_stack([own, *(rng.permutation(own) for _ in range(NUMBERINGS))])[level]
    Y = ((Y - Y.mean(axis=0)) / (Y.std(axis=0) + 1e-9)).astype(np.float32)
    held_out = Y - held_out_misses(factor, Y)
    correlations = (held_out * Y).mean(axis=0) / (held_out.std(axis=0) + 1e-9)
    true, *others = np.square(correlations.clip(0, 1))
    typical = np.median(others)
    if max(true, typical) < LEAST_SIGNAL:  # Then only the counts can tell: values trail off.
        return bool(counts.min() <= 2 < counts.max() / 5)
    is_clear = true > CLEARLY * typical or CLEARLY**2 * (1 - true) < 1 - typical
    return bool(is_clear and true > np.quantile(others, 0.99))
