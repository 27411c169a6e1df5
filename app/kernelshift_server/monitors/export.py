"""A log as one Parquet file, for the user to read."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from kernelshift_server.monitors.log import INPUT, Log
from kernelshift_server.monitors.tables import Segment

FIELDS = {
    "kind": pa.string(),
    "version": pa.int32(),
    "identifier": pa.string(),
    "at": pa.timestamp("ns", "UTC"),
    "label": pa.string(),
    **dict.fromkeys(("value", "low", "high", "expected_loss"), pa.float64()),
}


def export(log: Log, path: Path, inputs: list[str], segments: list[Segment]) -> None:
    """Write the answers, the shadows' answers and the outcomes, with these `inputs` as text."""
    schema = pa.schema(FIELDS | {INPUT + name: pa.string() for name in inputs})
    with pq.ParquetWriter(path, schema) as writer:
        for segment in segments:
            rows = log.read(segment, schema.names.__contains__)
            same = {"kind": segment.kind, "version": segment.version}
            columns = {
                name: rows[name]
                if name in rows.column_names
                else pa.repeat(same.get(name), len(rows))
                for name in schema.names
            }
            writer.write_table(pa.table(columns).cast(schema))
