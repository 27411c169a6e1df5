"""What monitors and diagnostics cost predictions. Needs `wrk`.

python -m benchmarks.shift_service [monitor] [diagnostics] [--seconds 2]
"""

import argparse
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.common import print_hardware, print_table
from benchmarks.serving import (
    CONNECTIONS,
    KEY,
    PARAMS,
    columns,
    load_test,
    native,
    problem,
    wait_for_warm_up,
)
from kernelshift.tables import as_table
from kernelshift.training import train
from tests.server.models import register, upload
from tests.server.process import Server

ROUNDS = 3


def predictions(server, folder, rows, seconds):
    url, body = f"{server.url}/v1/models/m/predict", native(problem(rows, seed=1)[0])
    return load_test(folder, url, body, CONNECTIONS[rows], seconds)


def monitor(server, folder, seconds):
    """With and without a monitor in turn, so that both meet the same machine."""
    for rows in CONNECTIONS:
        alone, watched, seen = [], [], 0
        for _ in range(ROUNDS):
            alone.append(predictions(server, folder, rows, seconds)[0])
            server.http.post("/v1/monitors", json={"name": "w", "model": "m"}).raise_for_status()
            watched.append(predictions(server, folder, rows, seconds)[0])
            seen += server.http.get("/v1/monitors/w").json()["seen"]
            server.http.delete("/v1/monitors/w")
        yield {
            "rows a request": rows,
            "requests/s alone": np.median(alone),
            "with a monitor": np.median(watched),
            "cost %": 100 * (1 - np.median(watched) / np.median(alone)),
            "rows watched/s": seen / (ROUNDS * seconds),
        }


def diagnostics(server, folder, seconds):
    idle, finished = predictions(server, folder, 1, seconds), threading.Event()
    for rows in (200, 2000, 20_000):
        a, b = (upload(server.http, columns(*problem(rows, seed)), label="y") for seed in (2, 3))
        body = {"a": {"dataset": a}, "b": {"dataset": b}}

        def compare(body=body):
            assert server.http.post("/v1/mmd", json=body).status_code == 200

        def keep_comparing(compare=compare):
            while not finished.is_set():
                compare()

        compare()
        finished.clear()
        with ThreadPoolExecutor(4) as callers:
            running = [callers.submit(keep_comparing) for _ in range(4)]
            rate, p99 = predictions(server, folder, 1, seconds)
            finished.set()
        for caller in running:
            caller.result()
        yield {
            "rows a sample": f"{rows:,}",
            "predictions/s meanwhile": rate,
            "of idle %": 100 * rate / idle[0],
            "p99 ms": p99,
            "idle p99 ms": idle[1],
        }


def main(parts, seconds, folder):
    model = train("svm", PARAMS, [as_table(columns(*problem(3300)), label="y")], None)
    print_hardware()
    with closing(Server(folder / "log", data_dir=folder / "data", api_key=KEY).start()) as server:
        register(server.http, model=model)
        wait_for_warm_up(server)
        for part in (monitor, diagnostics):
            if part.__name__ in parts:
                print_table(list(part(server, folder, seconds)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["monitor", "diagnostics"])
    parser.add_argument("--seconds", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.parts, arguments.seconds, Path(scratch))
