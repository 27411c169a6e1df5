"""After an alarm, rows are collected as they were sent, to retrain on."""

import io
from collections.abc import Iterator, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from kernelshift.tables import Encoder, Table, as_table, concat, is_frame
from kernelshift.tables.stored import read_stored, write_stored
from kernelshift_server.jobs.tables import UNFINISHED, Job, State
from kernelshift_server.monitors.schemas import MAX_RETRAIN_ROWS
from kernelshift_server.monitors.tables import Alarm, CollectedRows, Monitor
from kernelshift_server.serving.scoring import Rows

# An alarm this soon after a reset is the same shift again.
CALM_WINDOWS = 5


def begin(db: Session, monitor: Monitor, alarm: Alarm, *, calm_rows: int) -> None:
    """Start collecting, unless this shift has had its job."""
    earlier = db.scalar(
        select(Job)
        .join(Alarm, Alarm.job == Job.id)
        .where(Alarm.monitor_id == monitor.id, Alarm.version == monitor.version)
        .order_by(Alarm.seen.desc())
        .limit(1)
    )
    is_lasting = calm_rows < CALM_WINDOWS * monitor.window
    if earlier and (
        earlier.state in UNFINISHED or (is_lasting and earlier.state == State.succeeded)
    ):
        alarm.note = f"Job {earlier.id} already retrains this version for the shift."
    else:
        monitor.collected = 0


def collect(
    db: Session, monitor: Monitor, encoder: Encoder, requests: Sequence[Rows], start: int
) -> None:
    """Keep the requests' rows from position `start` on, if the monitor still needs any."""
    parts, rest = [], _from(requests, start)
    while monitor.collected is not None and not monitor.is_ready_to_retrain:
        if (rows := next(rest, None)) is None:
            break
        parts.append(_as_table(rows, encoder))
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
            part = slice(start, start + MAX_RETRAIN_ROWS)
            yield rows.take(part) if isinstance(rows, Table) else rows[part]
        start = max(0, start - len(rows))


def _as_table(rows: Rows, encoder: Encoder) -> Table:
    """With all the model's columns, empty where none were sent."""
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
