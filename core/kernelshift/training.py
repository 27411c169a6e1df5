"""From tables to a model: what a training job does."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kernelshift import progress
from kernelshift.arrays import Matrix, sample_indices
from kernelshift.auto.checks import check_fitted
from kernelshift.errors import InvalidInput
from kernelshift.methods import find_method
from kernelshift.model import Model
from kernelshift.model.data import UNLABELLED, TrainingData
from kernelshift.model.finishing import Finishing, plain
from kernelshift.model.recognition import row_keys
from kernelshift.notes import column_notes, describe_columns
from kernelshift.params import Params
from kernelshift.tables import Encoded, Encoder, Table, concat, feature_columns, merge_classes
from kernelshift.tables.columns import counted
from kernelshift.tables.labels import has_label

# More unlabelled rows than this tell no method anything new, and only take memory.
MAX_TARGET_ROWS = 200_000


class _Prepared(NamedTuple):
    data: TrainingData
    target_rows: np.ndarray
    """Where the rows in use are in the whole target."""
    labelled: tuple[Matrix, np.ndarray] | None
    """Target rows and the numbers of their classes, to check the model on."""
    identifiers: np.ndarray | None
    report: dict[str, Any]


def train(
    method: str,
    params: Params | Mapping[str, Any],
    sources: Sequence[Table],
    target: Table | None = None,
    *,
    earlier_targets: Sequence[Table] = (),
    ignore: Sequence[str] = (),
    weight: str | None = None,
    group: str | None = None,
    seed: int = 0,
) -> Model:
    """Train one of METHODS. Source rows without a label are left out.

    `weight` and `group` name columns of the sources; they and `ignore` are not features. The
    labelled rows of `earlier_targets` teach as the target's own do, but do not describe it.
    """
    chosen = find_method(method, has_target=target is not None)
    if not isinstance(params, Params):
        params = chosen.params.checked(dict(params))

    progress.report("encoding", 0.0)
    targets = [] if target is None else [table.as_target() for table in (target, *earlier_targets)]
    prepared = _prepared(params, sources, targets, ignore, weight, group, seed)
    # Unless the caller keeps them, the tables' memory is free for the fit.
    del sources, target, earlier_targets, targets
    pa.default_memory_pool().release_unused()

    with progress.part(0.05, 0.75):
        finishing = Finishing.of(resolve_name(chosen.fit), prepared.data, params, method, seed)
    with progress.part(0.75, 0.9, "calibrating"):
        model = finishing.model
    report = model.report | prepared.report
    if not chosen.gives_verdict:
        with progress.part(0.9, 1.0, "checking"):
            report |= check_fitted(
                finishing, adapts=chosen.adapts(params), labelled=prepared.labelled
            )
    if "worth_labelling" in report:
        suggested = np.array(report["worth_labelling"], int)
        report["worth_labelling"] = prepared.target_rows[
            suggested[suggested < len(prepared.target_rows)]
        ]
    return replace(model, report=plain(report), training_identifiers=prepared.identifiers)


def _prepared(
    params: Params,
    sources: Sequence[Table],
    targets: list[Table],
    ignore: Sequence[str],
    weight: str | None,
    group: str | None,
    seed: int,
) -> _Prepared:
    """The first of `targets` is the target, and any others are earlier ones."""
    columns = feature_columns(
        [source.columns for source in sources],
        targets[0].columns if targets else None,
        [table.label for table in (*sources, *targets)],
        ignore,
        weight,
        group,
    )
    classes = merge_classes(source.classes for source in sources)
    labelled = [_labelled_rows(source, classes) for source in sources]
    if not all(map(len, labelled)):
        raise InvalidInput("A source has no labelled rows. Upload it with `label` set.")
    encoder = Encoder.fit(labelled, *targets[:1], columns=columns)
    source = concat(labelled, columns)
    notes = [f"Source: {note}" for note in source.notes]

    encoded, target, y_target, target_rows = encoder.encode(source), None, None, np.arange(0)
    if targets:
        target_rows = _target_rows(targets[0], params.uses_target_labels, seed)
        own = targets[0] if len(target_rows) == len(targets[0]) else targets[0].take(target_rows)
        targets = [own, *(_labelled_rows(table, classes) for table in targets[1:])]
        target = Encoded.stacked([encoder.encode(table) for table in targets])
        if params.uses_target_labels and any(table.label for table in targets):
            y_target = np.concatenate([table.labels_like(classes) for table in targets])
            notes += [f"Target: {note}" for note in own.notes]
    data = TrainingData.of(
        encoder,
        params,
        encoded,
        source.labels,
        _joined(labelled, weight),
        target,
        y_target,
        np.repeat(np.arange(len(labelled)), [len(table) for table in labelled]),
        _joined(labelled, group),
        own_target_rows=len(target_rows),
    )

    checked = None
    if target and targets[0].label:
        numbers = {label: number for number, label in enumerate(data.classes.tolist())}
        y = np.array([numbers.get(label, UNLABELLED) for label in targets[0].labels_like(classes)])
        rows = np.flatnonzero(y != UNLABELLED)
        checked = (target.X[rows], y[rows]) if len(rows) else None

    taught, identifiers = data.target_positions[data.y_target != UNLABELLED], None
    if any(column.kind == "id" for column in columns):
        identifiers = row_keys(encoder, source, encoded.X)
        if target and len(taught):
            keys = row_keys(encoder, concat(targets, columns).take(taught), target.X[taught])
            identifiers = np.concatenate([identifiers, keys])
    counts = {
        "source": len(source),
        "source_without_label": sum(map(len, sources)) - len(source),
        "target": len(target_rows),
        "target_labels_used": len(taught),
    }
    if unlabelled := counts["source_without_label"]:
        notes.append(f"Left out for lack of a label: {counted(unlabelled, 'source row')}.")
    described = describe_columns(encoder, encoded, target and target[: len(target_rows)])
    notes += data.inputs.notes + column_notes(described)
    report = {"rows": counts, "columns": described, "notes": notes}
    return _Prepared(data, target_rows, checked, identifiers, report)


def _labelled_rows(table: Table, classes: Sequence[Any]) -> Table:
    rows = np.flatnonzero(has_label(table.labels_like(classes)))
    return table if len(rows) == len(table) else table.take(rows)


def _target_rows(target: Table, uses_labels: bool, seed: int) -> np.ndarray:
    """Sorted positions of the rows to use: a sample, and all whose labels count."""
    rows = sample_indices(len(target), MAX_TARGET_ROWS, np.random.default_rng(seed))
    if len(rows) < len(target):
        rows = np.sort(target.without_labels().content_order()[rows]).astype(np.intp)
    if uses_labels and target.classes:
        return np.union1d(rows, np.flatnonzero(has_label(target.labels)))
    return rows


def _joined(tables: Sequence[Table], column: str | None) -> np.ndarray | None:
    return None if column is None else np.concatenate([table.values(column) for table in tables])
