"""Seconds that commands take from start to exit, beside curl sending the same file.

python -m benchmarks.cli [ROWS...]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.common import best_time, print_hardware, print_table
from tests.server.process import Server, environment

KERNELSHIFT = Path(sys.executable).with_name("kernelshift")
COLUMNS = 20


def write(path, rows, offset):
    rng = np.random.default_rng(rows + int(10 * offset))
    y = rng.integers(2, size=rows)
    X = (rng.normal(size=(COLUMNS, rows)) + 0.7 * y + offset).round(4)
    columns = {"id": np.arange(rows), "y": y} | {f"x{i}": values for i, values in enumerate(X)}
    csv.write_csv(pa.table(columns), path)


def main(sizes, folder, server):
    def timed(command, repeats=3):
        words = command.replace("kernelshift", str(KERNELSHIFT), 1).split()
        options = {"cwd": folder, "env": environment(url=server.url), "capture_output": True}
        return best_time(lambda: subprocess.run(words, check=True, **options), repeats)[0]

    quick = ["kernelshift --help", "kernelshift train --help", "kernelshift models"]
    print_table([{"command": command, "seconds": timed(command, 7)} for command in quick])
    write(folder / "a.csv", 1000, 0)
    write(folder / "b.csv", 1000, 0.3)
    small = ["kernelshift mmd a.csv b.csv", "kernelshift train a.csv b.csv --label y --model m"]
    print_table([{"command": command, "seconds": timed(command)} for command in small])

    curl = "curl -sf -o out.csv -H Accept:text/csv -H Content-Type:text/csv -X POST -T new.csv"
    for rows in sizes:
        write(folder / "new.csv", rows, 0.3)
        ours = timed("kernelshift predict m new.csv -o out.csv", 2)
        floor = timed(f"{curl} -H Expect: {server.url}/v1/models/m/predict", 2)
        print_table([{"rows": f"{rows:,}", "kernelshift predict": ours, "curl": floor}])


if __name__ == "__main__":
    print_hardware()
    with tempfile.TemporaryDirectory() as scratch:
        service = Server(Path(scratch, "log"), data_dir=Path(scratch, "data"))
        try:
            sizes = [int(rows) for rows in sys.argv[1:]] or [100, 50_000, 500_000]
            main(sizes, Path(scratch), service.start())
        finally:
            service.close()
