"""How long the service and the commands take to start."""

import subprocess
import sys
import time
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.common import peak_memory_mib
from benchmarks.serving import wait_for_warm_up
from benchmarks.wide.harness import Table, command, measure, service

# Each library that a serving process uses, by the names that our code imports.
SERVING_IMPORTS = (
    "fastapi, uvicorn, uvloop, httptools, python_multipart, pydantic_settings, typer, "
    "sqlalchemy.orm, sqlalchemy.dialects.sqlite, fsspec, psutil, prometheus_client, threadpoolctl, "
    "numpy, scipy.sparse, pyarrow.compute, pyarrow.csv, pyarrow.parquet, orjson, simdjson"
)
STARTS = 4


def importing(modules):
    """Seconds for a new interpreter to import these, without the time that it takes to end."""
    code = f"import os, {modules}; os._exit(0)"
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], check=True)
    return time.perf_counter() - start


def until_ready(server):
    start = time.perf_counter()
    assert server.start().http.get("/readyz").is_success
    seconds, mib = time.perf_counter() - start, peak_memory_mib(server.process.pid)
    server.stop()
    return seconds, mib


def start_rows(wanted):
    with service() as server:
        server.stop()
        for name, modules in [
            ("an existing data folder", SERVING_IMPORTS),
            ("a new data folder", f"{SERVING_IMPORTS}, alembic.command"),
        ]:
            if not wanted(name):
                continue
            ours, imports = [], []
            for number in range(STARTS):
                if "new" in name:
                    server.env["KERNELSHIFT_DATA_DIR"] = str(server.folder / f"new-{number}")
                ours.append(until_ready(server))
                imports.append(importing(modules))
            seconds, mib = min(ours)
            yield {
                "Start on": name,
                "Ready, s": seconds,
                "Imports alone, s": min(imports),
                "Ours over theirs (target: at most 1.5)": seconds / min(imports),
                "MiB": round(mib),
            }


start_rows.__doc__ = f"""From `kernelshift serve` to a 200 from `/readyz`, beside a new interpreter
that only imports `{SERVING_IMPORTS}`.
A new folder needs its tables, so `alembic.command` counts too. Here a lower ratio is better.
"""


def write_rows(path, rows, offset):
    rng = np.random.default_rng(rows + int(10 * offset))
    y = rng.integers(2, size=rows)
    X = (rng.normal(size=(20, rows)) + 0.7 * y + offset).round(4)
    columns = {"id": np.arange(rows), "y": y} | {f"x{i}": values for i, values in enumerate(X)}
    pa.csv.write_csv(pa.table(columns), path)


def command_rows(wanted):
    """From start to exit, against a running service, on CSV files of 20 numeric columns. The
    baseline is a new interpreter that imports the libraries that the command needs (Typer; with
    options, pydantic; for a request, httpx and orjson), and for `predict` also `curl` sending the
    same file. That is a floor, and the ratio shows how near the command comes.
    Memory is the server's.
    """
    with service() as server:
        wait_for_warm_up(server)

        def row(name, words, modules, baseline_seconds=0):
            ours = measure(partial(command, server, *words.split()), server=server)
            baseline = baseline_seconds + min(importing(modules) for _ in range(5))
            return {
                "Command": name,
                "Seconds": ours.seconds,
                "Baseline, s": baseline,
                "Ratio": baseline / ours.seconds,
                "MiB": round(ours.mib),
            }

        options = "typer, pydantic.fields, pydantic.main"  # Typer reads options with pydantic.
        client = f"{options}, httpx, httpcore, orjson"
        for words, modules in [("--help", "typer"), ("train --help", options), ("models", client)]:
            if wanted(words):
                yield row(f"`{words}`", words, modules)

        write_rows(server.folder / "a.csv", 1000, 0)
        command(server, "train", "a.csv", "--label", "y", "--model", "m")
        curl = "curl -sf --noproxy * -o out.csv -H Accept:text/csv -H Content-Type:text/csv"
        curl += f" -H Expect: -X POST -T new.csv {server.url}/v1/models/m/predict"
        send = partial(subprocess.run, curl.split(), cwd=server.folder, check=True)
        for rows in (1, 50_000, 500_000):
            if wanted(name := f"`predict`, {rows:,} row{'s' * (rows > 1)}"):
                write_rows(server.folder / "new.csv", rows, 0.3)
                yield row(name, "predict m new.csv -o out.csv", client, measure(send).seconds)


TABLES = {
    "start": Table("Start to ready", start_rows),
    "commands": Table("Commands", command_rows),
}
