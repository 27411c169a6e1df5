"""Upload time against pyarrow's bare CSV reader, and the server's peak memory.

python -m benchmarks.tables_upload [ROWS ...]    # 50 numeric columns and a label
"""

import http.client
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.common import best_time, peak_memory_mib, print_hardware, print_table
from tests.server.process import Server

COLUMNS = 50
ROWS_IN_200_MB = 425_000


def write_file(path, rows):
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, rows, 25_000):
            count = min(25_000, rows - start)
            block = {f"f{i}": rng.normal(size=count).round(6) for i in range(COLUMNS)}
            block["y"] = rng.integers(2, size=count)
            options = pyarrow.csv.WriteOptions(include_header=start == 0)
            pyarrow.csv.write_csv(pa.table(block), file, options)


def upload(server, path):
    """With sendfile, so that the client takes next to none of the cores that are measured."""
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"))
    connection.putrequest("POST", "/v1/datasets?label=y")
    connection.putheader("Content-Length", str(path.stat().st_size))
    connection.endheaders()
    with path.open("rb") as file:
        connection.sock.sendfile(file)
    reply = json.load(connection.getresponse())
    connection.close()
    return reply["rows"]


def measure(rows, folder):
    path = folder / "table.csv"
    write_file(path, rows)
    server = Server(folder / "server.log", data_dir=folder / f"data-{rows}").start()
    try:
        idle = peak_memory_mib(server.process.pid)
        ours, stored_rows = best_time(lambda: upload(server, path), repeats=5)
        peak = peak_memory_mib(server.process.pid)
        bare, read_rows = best_time(lambda: len(pyarrow.csv.read_csv(path)), repeats=5)
    finally:
        server.close()
    assert stored_rows == read_rows == rows
    return {
        "Rows": f"{rows:,}",
        "MB": path.stat().st_size / 1e6,
        "Upload, s": ours,
        "Bare reader, s": bare,
        "Ratio": ours / bare,
        "Server idle, MiB": idle,
        "Server peak, MiB": peak,
    }


if __name__ == "__main__":
    print_hardware()
    sizes = [int(rows) for rows in sys.argv[1:]] or [100_000, ROWS_IN_200_MB, 1_000_000]
    with tempfile.TemporaryDirectory() as folder:
        print_table([measure(rows, Path(folder)) for rows in sizes])
