"""After an alarm, rows are collected as they were sent, to retrain on."""

import io
from collections.abc import Iterator, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from kernelshift.tables import Encoder, Table, as_table, concat, is_frame
from kernelshift.tables.stored import read_stored, write_stored
from kernelshift_server.monitors.schemas import MAX_RETRAIN_ROWS
from kernelshift_server.monitors.tables import CollectedRows, Monitor
from kernelshift_server.serving.scoring import Rows, take


def collect(
    db: Session, monitor: Monitor, encoder: Encoder, requests: Sequence[Rows], start: int
) -> None:
    """Keep the requests' rows from position `start` on, if the monitor still needs any."""
    parts, rest = [], _from(requests, start)
    while monitor.collected is not None and not monitor.is_ready_to_retrain:
        if (rows := next(rest, None)) is None:
            break
        parts.append(as_sent(rows, encoder))
        monitor.collected += len(rows)
    if parts:
        file = io.BytesIO()
        count = write_stored(file, [concat(parts)]).rows
        db.add(CollectedRows(monitor_id=monitor.id, count=count, parquet=file.getvalue()))


def collected_table(db: Session, monitor: Monitor) -> Table:
    pieces = select(CollectedRows.parquet).filter_by(monitor_id=monitor.id)
    files = map(io.BytesIO, db.scalars(pieces.order_by(CollectedRows.id)))
    return concat([read_stored(file) for file in files])


def _from(requests: Sequence[Rows], start: int) -> Iterator[Rows]:
    for rows in requests:
        if start < len(rows):
            yield take(rows, slice(start, start + MAX_RETRAIN_ROWS))
        start = max(0, start - len(rows))


def as_sent(rows: Rows, encoder: Encoder) -> Table:
    """The rows as a table with all the model's columns, empty where none were sent."""
    if encoder.columns[0].width:
        return Table.of_matrix(encoder.transform(rows))
    if isinstance(rows, Table):
        return concat([rows.without_labels()], encoder.columns)
    # Only the values in use have been checked, so the others are not read.
    used = [column for column in encoder.columns if column.name in encoder.spans]
    if not is_frame(rows):
        positions = [i for i, column in enumerate(encoder.columns) if column.name in encoder.spans]
        rows = [[row[i] for i in positions] for row in rows]
    return concat([as_table(rows, columns=used)], encoder.columns)
