"""The rows of a log that a retraining learns from, and those that it is then compared on."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kernelshift.errors import InvalidInput
from kernelshift.tables import Column, Table, as_table, concat
from kernelshift.tables.frames import with_labels
from kernelshift_server.monitors.joining import Joined
from kernelshift_server.monitors.log import INPUT, Log
from kernelshift_server.monitors.schemas import MAX_RETRAIN_ROWS
from kernelshift_server.monitors.tables import Segment

UNLABELLED_ROWS = 5000
ONE_IN = 3
"""One identifier in so many is held out. It is always the same ones, for every candidate."""


class LoggedRows(NamedTuple):
    taught: Table | None = None
    held_out: Table | None = None
    unlabelled: Table | None = None

    @property
    def outcomes(self) -> int:
        return len(self.taught or ()) + len(self.held_out or ())


def logged_rows(
    log: Log,
    segments: list[Segment],
    joined: Joined,
    columns: tuple[Column, ...],
    label: str,
    since: int,
) -> LoggedRows:
    """The latest rows that were answered from `since` on, as tables with these columns."""
    is_usable = np.array([each.has_inputs and each.last_at >= since for each in segments], bool)
    answers, outcomes, _ = joined
    segment, row = answers["segment"].to_numpy(), answers["row"].to_numpy()
    is_chosen = is_usable[segment] & (answers["at"].to_numpy() >= since)
    chosen = np.flatnonzero(is_chosen)[-MAX_RETRAIN_ROWS:]
    truth = pc.coalesce(outcomes["label"], outcomes["value"].cast(pa.string()))
    is_held_out = (answers["key"].to_numpy() >> 32) % ONE_IN == 0

    taught, held_out, unlabelled = parts = list[Table](), list[Table](), list[Table]()
    for number in np.flatnonzero(is_usable)[::-1]:
        own, room = chosen[segment[chosen] == number], UNLABELLED_ROWS - sum(map(len, unlabelled))
        if not (len(own) or room):
            continue
        table = log.read(segments[number], lambda name: name == "at" or name.startswith(INPUT))
        recent = np.flatnonzero(table["at"].to_numpy() >= since)
        others = np.setdiff1d(recent, row[segment == number])
        inputs = table.drop_columns("at")
        inputs = inputs.rename_columns([name.removeprefix(INPUT) for name in inputs.column_names])
        with suppress(InvalidInput):  # An earlier version may have had other columns.
            for rows, tables in (
                (own[~is_held_out[own]], taught),
                (own[is_held_out[own]], held_out),
            ):
                if len(rows):
                    read = as_table(inputs.take(row[rows]), columns=columns)
                    tables.append(with_labels(read, label, truth.take(rows), typed=False))
            if room and len(others):
                unlabelled.append(as_table(inputs.take(others[-room:]), columns=columns))
    return LoggedRows(*(concat(tables[::-1], columns) if tables else None for tables in parts))
