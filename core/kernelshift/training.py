"""From tables to a model: what a training job does."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pyarrow as pa

from kernelshift import progress
from kernelshift.arrays import sample_indices
from kernelshift.auto.checks import check_fitted
from kernelshift.errors import InvalidInput
from kernelshift.methods import find_method
from kernelshift.model import Model
from kernelshift.model.data import TrainingData
from kernelshift.model.finishing import Finishing, plain
from kernelshift.params import Params
from kernelshift.tables import Encoder, Table, align_labels, concat, feature_columns, merge_classes
from kernelshift.tables.labels import has_label

# More unlabelled rows than this tell no method anything new, and only take memory.
MAX_TARGET_ROWS = 200_000


def train(
    method: str,
    params: Params | Mapping[str, Any],
    sources: Sequence[Table],
    target: Table | None = None,
    *,
    ignore: Sequence[str] = (),
    weight: str | None = None,
    group: str | None = None,
    seed: int = 0,
) -> Model:
    """Train one of METHODS. Source rows without a label are left out.

    `weight` and `group` name columns of the sources; they and `ignore` are not features.
    """
    chosen = find_method(method, has_target=target is not None)
    if not isinstance(params, Params):
        params = chosen.params.checked(dict(params))

    progress.report("encoding", 0.0)
    data, target_rows, counts = _encoded(params, sources, target, ignore, weight, group, seed)
    # Unless the caller keeps them, the tables' memory is free for the fit.
    del sources, target
    pa.default_memory_pool().release_unused()

    with progress.part(0.05, 0.75):
        finishing = Finishing.of(resolve_name(chosen.fit), data, params, method, seed)
    with progress.part(0.75, 0.9, "calibrating"):
        model = finishing.model
    report = model.report | {"rows": counts, "columns": data.encoder.describe()}
    if not chosen.gives_verdict:
        with progress.part(0.9, 1.0, "checking"):
            report |= check_fitted(finishing, adapts=chosen.adapts(params))
    if "worth_labelling" in report:
        report["worth_labelling"] = target_rows.take(np.array(report["worth_labelling"], int))
    return replace(model, report=plain(report))


def _encoded(
    params: Params,
    sources: Sequence[Table],
    target: Table | None,
    ignore: Sequence[str],
    weight: str | None,
    group: str | None,
    seed: int,
) -> tuple[TrainingData, np.ndarray, dict[str, int]]:
    """The rows to train on, where its target rows are in the target, and the report's counts."""
    target = None if target is None else target.as_target()
    columns = feature_columns(
        [source.columns for source in sources],
        None if target is None else target.columns,
        [table.label for table in (*sources, target) if table is not None],
        ignore,
        weight,
        group,
    )
    labelled = [_labelled_rows(source) for source in sources]
    encoder = Encoder.fit(labelled, target, columns=columns)
    source = concat(labelled, columns)
    y, y_target, target_rows = source.labels, None, np.arange(0)
    if target is not None:
        target_rows = _target_rows(target, params.uses_target_labels, seed)
        target = target if len(target_rows) == len(target) else target.take(target_rows)
        if target.classes and params.uses_target_labels:
            classes = merge_classes([source.classes, target.classes])
            y, y_target = align_labels(y, classes), align_labels(target.labels, classes)
    data = TrainingData.of(
        encoder,
        params,
        encoder.transform(source),
        y,
        _joined(labelled, weight),
        None if target is None else encoder.transform(target),
        y_target,
        np.repeat(np.arange(len(labelled)), [len(table) for table in labelled]),
        _joined(labelled, group),
    )
    counts = {
        "source": len(source),
        "source_without_label": sum(map(len, sources)) - len(source),
        "target": len(target_rows),
        "target_labels_used": 0 if y_target is None else int(has_label(y_target).sum()),
    }
    return data, target_rows, counts


def _labelled_rows(table: Table) -> Table:
    rows = np.flatnonzero(has_label(table.labels))
    if not len(rows):
        raise InvalidInput("A source has no labelled rows. Upload it with `label` set.")
    return table if len(rows) == len(table) else table.take(rows)


def _target_rows(target: Table, uses_labels: bool, seed: int) -> np.ndarray:
    """Sorted positions of the rows to use: a sample, and all whose labels count."""
    rows = sample_indices(len(target), MAX_TARGET_ROWS, np.random.default_rng(seed))
    if uses_labels and target.classes:
        return np.union1d(rows, np.flatnonzero(has_label(target.labels)))
    return rows


def _joined(tables: Sequence[Table], column: str | None) -> np.ndarray | None:
    return None if column is None else np.concatenate([table.values(column) for table in tables])
