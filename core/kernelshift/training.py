"""The one pipeline of jobs and estimators: encoder, method, head, checks and report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pyarrow as pa

from kernelshift import progress
from kernelshift.arrays import Matrix, length, sample_indices
from kernelshift.auto import regression
from kernelshift.auto.checks import check_fit
from kernelshift.auto.meaning import with_meaning
from kernelshift.auto.regression.outlook import Labelled
from kernelshift.errors import InvalidInput
from kernelshift.evaluate.metrics import class_numbers
from kernelshift.evaluate.recognition import row_keys
from kernelshift.fingerprint import fingerprints
from kernelshift.learners import Fit, Learner
from kernelshift.learners.data import UNLABELLED, TrainingData, numbered, row_weights
from kernelshift.learners.reference import draw_reference
from kernelshift.methods import METHODS, find_method
from kernelshift.model import Model
from kernelshift.model.explanation import Explainer
from kernelshift.model.familiarity import with_familiarity
from kernelshift.parallel import single_threaded_blas
from kernelshift.params import Params, TextMode
from kernelshift.report import Report, as_json, column_notes, describe_columns
from kernelshift.tables import (
    Column,
    Encoded,
    Encoder,
    Table,
    as_table,
    concat,
    feature_columns,
    merge_classes,
)
from kernelshift.tables.columns import counted, match_names
from kernelshift.tables.labels import has_label
from kernelshift.tables.sentences.finding import Finder, find_in_environment
from kernelshift.tables.sentences.weights import remembering
from kernelshift.tables.task import Task, check_labels, checked_values, in_bins
from kernelshift.task import infer_task

# More unlabelled rows than this tell no method anything new, and only take memory.
MAX_TARGET_ROWS = 200_000


@dataclass(frozen=True)
class Training:
    """One run of a method on encoded rows. Each later stage runs when it is first asked for."""

    method: str
    params: Params
    seed: int
    data: TrainingData
    inputs: Report
    """What the report says of the rows and columns."""
    target_rows: np.ndarray
    """Where the target's rows in use are in the whole target."""
    labelled: tuple[Matrix, np.ndarray] | None
    """Target rows and their values or the numbers of their classes, to check the model on."""
    identifiers: np.ndarray | None
    target_identifiers: dict[str, pa.ChunkedArray]
    """The identifier columns of the target's rows in use."""

    @classmethod
    @remembering()
    def of(
        cls,
        method: str,
        params: Params,
        sources: Sequence[Any],
        targets: Sequence[Any],
        *,
        seed: int,
        columns: Sequence[Column] | None = None,
        target_rows: np.ndarray | None = None,
        y: np.ndarray | None = None,
        y_target: np.ndarray | None = None,
        weight: Any = None,
        domains: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        notes: Sequence[str] = (),
        task: Task = "classification",
        sentence_model: Finder = find_in_environment,
    ) -> "Training":
        """Encode tables, or else take one matrix for each domain as it is.

        Of the first target, `target_rows` are used. Any later ones only add labelled rows.
        `y_target` labels the rows of them all, and `y` the sources' unless they have labels.
        For regression both are floats, and `y` is needed.
        """
        if target_rows is None:
            target_rows = np.arange(length(targets[0]) if targets else 0)
        table, is_numeric = None, task == "regression"
        if isinstance(sources[0], Table):
            if y is not None:  # Labels show which columns, and which cycles of a date, matter.
                target_columns = targets[0].columns if targets else None
                columns = columns or feature_columns([sources[0].columns], target_columns)
                classes = in_bins(y) if is_numeric else numbered(y)[1]
                by_source = np.split(classes, np.cumsum(list(map(len, sources)))[:-1])
                sources = [
                    as_table(s, labels=own) for s, own in zip(sources, by_source, strict=True)
                ]
            encoder = Encoder.fit(sources, *targets[:1], columns=columns)
            table = concat(sources, encoder.columns)
            if targets and len(target_rows) < len(targets[0]):
                targets = [targets[0].take(target_rows), *targets[1:]]
            y = table.labels if y is None else y
            mode: TextMode = getattr(params, "text", "words")
            encoder, text = with_meaning(encoder, mode, sentence_model, table, targets, y, task)
            source, parts = encoder.encode(table), list(map(encoder.encode, targets))
        else:
            encoder = Encoder.numeric(sources[0].shape[1])
            source, parts = Encoded(sources[0]), list(map(Encoded, targets))
        assert y is not None
        target = Encoded.stacked(parts) if parts else None
        if is_numeric:
            params.check_values()
            y, y_target, more = checked_values(y, y_target)
            notes, weight = [*notes, *more], row_weights(weight, len(y)) * ~np.isnan(y)
        taught = y_target if params.uses_target_labels else None
        data = TrainingData.of(
            encoder,
            params,
            source,
            y,
            weight,
            target,
            taught,
            domains,
            groups,
            len(target_rows),
            task,
        )
        if not is_numeric:
            params.check_classes(data.classes.tolist())
        elif not np.ptp(data.values):
            raise InvalidInput(
                "Every source row has the same label, or there is only one sample. Regression "
                "needs labels that differ."
            )

        labelled, identifiers, named = None, None, {}
        if y_target is not None and not METHODS[method].gives_verdict:
            own = y_target[: len(target_rows)]
            own = own if is_numeric else class_numbers(own, data.classes.tolist())
            if len(known := np.flatnonzero(~np.isnan(own) if is_numeric else own < data.n_classes)):
                labelled = parts[0].X[known], own[known]
        used = data.target_positions[data.y_target != UNLABELLED]
        counts = {"source": len(y), "target": len(target_rows), "target_labels_used": len(used)}
        inputs: Report = {"rows": counts, "notes": [*notes, *data.inputs.notes]}
        if table is not None:
            inputs["columns"] = describe_columns(encoder, source, parts[0] if parts else None)
            inputs["notes"][:0] = [f"Source: {note}" for note in table.notes]
            inputs["notes"] += column_notes(inputs["columns"]) + text.pop("notes")
            inputs |= text
            if targets:
                names = {c.name for c in (*encoder.columns, *targets[0].columns) if c.kind == "id"}
                found = match_names(names, [column.name for column in targets[0].columns])
                named = {name: targets[0].cells(name) for name in sorted(found.values())}
            if any(column.kind == "id" for column in encoder.columns):
                identifiers = row_keys(encoder, table, source.X)
                if target and len(used):
                    rows = concat(targets, encoder.columns).take(used)
                    identifiers = np.vstack([identifiers, row_keys(encoder, rows, target.X[used])])
        return cls(method, params, seed, data, inputs, target_rows, labelled, identifiers, named)

    @cached_property
    @single_threaded_blas()
    def fit(self) -> Fit[Any]:
        learner: Learner = resolve_name(METHODS[self.method].learner)
        return learner(self.data, self.params, np.random.default_rng(self.seed))

    @property
    def report(self) -> Report:
        """The method's own report. The model's also has the checks of a named method."""
        report = self._located(self.fit.report) | self.inputs
        return report | self._importance if METHODS[self.method].gives_verdict else report

    @cached_property
    @single_threaded_blas()
    def _importance(self) -> Report:
        data, fit = self.data, self.fit
        usual = data.X if data.X_target is None or data.X_target.shape[0] < 20 else data.X_target
        return {"importance": Explainer(data.encoder, fit.scorer, fit.head, usual).importance()}

    @cached_property
    @single_threaded_blas()
    def calibrated(self) -> Fit[Any]:
        """The fit with its probabilities, or else with its intervals and their verdict."""
        if not self.data.is_numeric:
            return self.fit.calibrated()
        if (method := METHODS[self.method]).gives_verdict:
            return self.fit
        labelled = None if self.labelled is None else Labelled(*self.labelled)
        return regression.check_fit(
            self.fit, self.data, self.seed, method.adapts(self.params), labelled
        )

    @cached_property
    def head(self) -> Any:
        """The calibrated head, with any threshold of the user's."""
        fit = self.calibrated
        if self.data.is_numeric:
            return fit.head
        return fit.head.with_threshold(self.params, fit.held_out())

    @cached_property
    @single_threaded_blas()
    def model(self) -> Model:
        data, rng, fit = self.data, np.random.default_rng(self.seed), self.calibrated
        domains = [X for X in (data.X, data.X_target) if X is not None]
        scorer, familiarity = with_familiarity(fit.scorer, domains, data.encoder.indicators, rng)
        exact = data.encoder.without_meaning
        trained_on = fingerprints(exact(data.X)) if data.encoder.meaning else data.fingerprints
        if (labelled := np.flatnonzero(data.y_target != UNLABELLED)).size:
            trained_on = np.append(trained_on, fingerprints(exact(domains[1][labelled])))
        return Model(
            encoder=data.encoder,
            scorer=scorer,
            head=self.head,
            familiarity=familiarity,
            reference=draw_reference(data, fit.held_out(), rng),
            training_fingerprints=np.sort(trained_on),
            training_identifiers=self.identifiers,
            method=self.method,
            params=self.params.model_dump(mode="json"),
            seed=self.seed,
            report=as_json(self._checked_report() | self._importance),
        )

    def _checked_report(self) -> Report:
        report, method = self.report, METHODS[self.method]
        if self.data.is_numeric:
            return self._located(self.calibrated.report) | self.inputs
        if not method.gives_verdict:
            with progress.part(0.5, 1, "checking"):
                adapts, fit = method.adapts(self.params), self.calibrated
                found = check_fit(fit, self.data, self.params, self.seed, adapts, self.labelled)
                report |= self._located(found)
        return report

    def _located(self, report: Report) -> Report:
        """The report with its rows worth labelling as the user knows them, in the whole target."""
        if "worth_labelling" not in report:
            return report
        rows = np.array(
            [row for row in report["worth_labelling"] if row < len(self.target_rows)], int
        )
        located: Report = {"worth_labelling": self.target_rows[rows].tolist()}
        if named := self.target_identifiers:
            located["worth_labelling_identifiers"] = {
                name: cells.take(rows).to_pylist() for name, cells in named.items()
            }
        return report | located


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
    task: Task | None = None,
    sentence_model: Finder = find_in_environment,
) -> Model:
    """Train one of METHODS on tables, as a job does. Source rows without a label are left out.

    `weight` and `group` name columns of the sources; they and `ignore` are not features. The
    labelled rows of `earlier_targets` teach as the target's own do, but do not describe it.
    Without a `task`, it is inferred from the parameters, the labels and the rows.
    """
    chosen = find_method(method, has_target=target is not None)
    if not isinstance(params, Params):
        params = chosen.params.checked(dict(params))
    progress.report("encoding", 0.0)
    targets = [] if target is None else [table.as_target() for table in (target, *earlier_targets)]
    columns = feature_columns(
        [source.columns for source in sources],
        targets[0].columns if targets else None,
        [table.label for table in (*sources, *targets)],
        ignore,
        weight,
        group,
    )
    task, notes = (stated, []) if (stated := task or params.task) else infer_task(sources, columns)
    find_method(method, has_target=target is not None, task=task)
    labels_of = _label_reader(task, sources)
    given = sum(map(len, sources))
    sources = [_labelled_rows(source, labels_of) for source in sources]
    if not all(sizes := list(map(len, sources))):
        raise InvalidInput("A source has no labelled rows. Upload it with `label` set.")
    targets = [*targets[:1], *(_labelled_rows(table, labels_of) for table in targets[1:])]
    rows, y_target = _target_rows(targets[0], seed) if targets else np.empty(0, np.intp), None
    if any(table.label for table in targets):
        labels = list(map(labels_of, targets))
        if params.uses_target_labels:
            rows = np.union1d(rows, np.flatnonzero(has_label(labels[0])))
        y_target = np.concatenate([labels[0][rows], *labels[1:]])
        if params.uses_target_labels and task == "classification":
            notes += [f"Target: {note}" for note in targets[0].notes]
    if unlabelled := given - sum(sizes):
        notes.append(f"Left out for lack of a label: {counted(unlabelled, 'source row')}.")
    # Embedding texts takes about as long as all the rest.
    encoded = 0.4 if any(column.kind == "text" for column in columns) else 0.05
    with progress.part(0, encoded):
        training = Training.of(
            method,
            params,
            sources,
            targets,
            seed=seed,
            columns=columns,
            target_rows=rows,
            y=np.concatenate(list(map(labels_of, sources))) if task == "regression" else None,
            y_target=y_target,
            weight=_joined(sources, weight),
            domains=np.repeat(np.arange(len(sizes)), sizes),
            groups=_joined(sources, group),
            notes=notes,
            task=task,
            sentence_model=sentence_model,
        )
    training.inputs["rows"]["source_without_label"] = unlabelled
    # Unless the caller keeps them, the tables' memory is free for the fit.
    del sources, target, earlier_targets, targets
    pa.default_memory_pool().release_unused()

    with progress.part(encoded, 0.75):
        _ = training.fit
    with progress.part(0.75, 0.9, "calibrating"):
        _ = training.head
    with progress.part(0.9, 1.0):
        return training.model


def _label_reader(task: Task, sources: Sequence[Table]) -> Callable[[Table], np.ndarray]:
    """What gives a table's labels: floats with NaN, or the sources' classes with None."""
    classes = merge_classes(source.classes for source in sources)
    check_labels(task, classes, any(source.is_numeric for source in sources))
    if task == "regression":
        return Table.label_values
    return partial(Table.labels_like, classes=classes)


def _labelled_rows(table: Table, labels_of: Callable[[Table], np.ndarray]) -> Table:
    rows = np.flatnonzero(has_label(labels_of(table)))
    return table if len(rows) == len(table) else table.take(rows)


def _target_rows(target: Table, seed: int) -> np.ndarray:
    """Sorted positions of a sample of the rows, which follows from their values."""
    rows = sample_indices(len(target), MAX_TARGET_ROWS, np.random.default_rng(seed))
    if len(rows) < len(target):
        rows = np.sort(target.without_labels().content_order()[rows]).astype(np.intp)
    return rows


def _joined(tables: Sequence[Table], column: str | None) -> np.ndarray | None:
    return None if column is None else np.concatenate([table.values(column) for table in tables])
