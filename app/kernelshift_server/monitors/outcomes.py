"""Reads the outcomes that a user sends, and adds them to the monitor's log."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sqlalchemy.orm import Session

from kernelshift.errors import InvalidInput
from kernelshift.tables import Column, Label, Limits, ReadOptions, Table, as_table, read_blocks
from kernelshift.tables.cells import as_text
from kernelshift.tables.columns import listed, match_names
from kernelshift.tables.labels import has_label
from kernelshift.tables.relabel import as_identifiers
from kernelshift_server.datasets.tables import Dataset
from kernelshift_server.errors import Conflict
from kernelshift_server.monitors.log import Log, as_texts, entries
from kernelshift_server.monitors.promises import Promises
from kernelshift_server.monitors.schemas import OutcomesRead
from kernelshift_server.monitors.service import lock_monitor, source_ids
from kernelshift_server.monitors.tables import Monitor
from kernelshift_server.registry.service import resolve

Reader = Callable[[str | None, Sequence[Column] | None], Iterable[Table]]
"""Gives the outcomes' rows, with this label and read by these columns."""


def json_reader(rows: Any) -> Reader:
    if not (isinstance(rows, list) and rows and isinstance(rows[0], dict)):
        raise InvalidInput('The body must be {"rows": [...]}, with an object for each outcome.')
    return lambda label, columns: [as_table(rows, label, columns=columns)]


def file_reader(path: Path, options: ReadOptions, limits: Limits, **origin: Any) -> Reader:
    def read(label: str | None, columns: Sequence[Column] | None) -> Iterator[Table]:
        return read_blocks(
            path, replace(options, label=label), columns=columns, limits=limits, **origin
        )

    return read


def label_name(db: Session, monitor: Monitor) -> str | None:
    """The label column of the monitor's dataset or its version's source, if that still exists."""
    ids = [monitor.dataset] if monitor.dataset else source_ids(resolve(db, str(monitor.model)))
    return next((dataset.label for id in ids if (dataset := db.get(Dataset, id))), None)


def add_outcomes(
    db: Session, log: Log, promises: Promises, monitor: Monitor, read: Reader, label: str | None
) -> OutcomesRead:
    if (identifier := monitor.identifier) is None:
        raise Conflict(
            f"The monitor {monitor.name!r} keeps no log of answers. Give it an `identifier` "
            "or, for a dataset's monitor, create it with `answer`."
        )
    classes = (
        promises.own(monitor).classes
        if monitor.answer
        else resolve(db, str(monitor.model)).card["classes"]
    )
    label = label or _find_label(read, identifier, label_name(db, monitor))
    parts, count, now = [], 0, time.time_ns()
    for table in read(label, [Column(identifier, "category")]):
        labels = table.labels_like(classes) if classes else table.label_values()
        cells = as_identifiers(table.cells(identifier))
        rows = np.flatnonzero(has_label(labels) & cells.is_valid().to_numpy(zero_copy_only=False))
        truth = as_texts(labels[rows]) if classes else labels[rows]
        parts.append(entries(cells.take(rows), now + count + rows, truth))
        count += len(table)
    outcomes = pa.concat_tables(parts)
    if not len(outcomes):
        raise InvalidInput(f"No row has both {identifier!r} and a label in {label!r}.")
    if classes:
        _check_known(outcomes["label"].unique().to_pylist(), classes)

    matched = int(log.has_answers(monitor.id, outcomes["key"].to_numpy()).sum())
    segment = log.store(db, monitor.id, "outcomes", None, outcomes)
    lock_monitor(db, monitor).log_revision += 1
    db.add(segment)
    return OutcomesRead(
        matched=matched, unmatched=len(outcomes) - matched, incomplete=count - len(outcomes)
    )


def _find_label(read: Reader, identifier: str, usual: str | None) -> str:
    names = [column.name for column in next(iter(read(None, None))).columns]
    others = [name for name in names if not match_names([identifier], [name])]
    if usual and match_names([usual], others):
        return usual
    if len(others) != 1:
        raise InvalidInput(
            f"Beside {identifier!r}, outcomes need one column, the label; these have "
            f"{listed(others) or 'none'}. Name it with `label`."
        )
    return others[0]


def _check_known(labels: list[str], classes: Sequence[Label]) -> None:
    """A new class among known ones is an error of the model. All new ones are another spelling."""
    if set(labels).isdisjoint(map(as_text, classes)):
        raise InvalidInput(
            f"None of the outcomes' labels ({listed(labels, 5)}) is among the model's classes "
            f"({listed(classes, 10)}). Spell them alike."
        )
