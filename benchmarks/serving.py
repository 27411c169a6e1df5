"""Prediction over HTTP under wrk, beside MLServer and MLflow. Needs `wrk` on the path.

python -m benchmarks.serving [--seconds 2] [ours] [peers] [training]
"""

import argparse
import json
import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks import serving_peers
from benchmarks.common import print_hardware, print_table
from kernelshift.tables import as_table
from kernelshift.training import train
from tests.server.models import register, upload
from tests.server.process import running, wait_until

PARAMS = {"C": 1.0, "gamma": 1 / 64}
KEY = "benchmark-key-0123456789abcdef"
INFER = "/v2/models/m/infer"
CONNECTIONS = {1: 16, 1000: 4}
SCRIPT = """
wrk.method = "POST"
wrk.body = io.open("body", "rb"):read("*a")
wrk.headers["Content-Type"] = "application/json"
wrk.headers["Authorization"] = "Bearer %s"
function done(summary, latency)
  local e = summary.errors
  print(summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000,
        e.status + e.connect + e.read + e.write + e.timeout)
end
"""


def problem(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 64))
    return X, (X[:, :8].sum(axis=1) + rng.normal(0, 1.2, rows) > 0).astype(int)


def columns(X, y):
    return {f"x{i}": values for i, values in enumerate(X.T)} | {"y": y}


def native(X):
    return {"rows": X.tolist()}


def tensor(X):
    return {
        "inputs": [{"name": "x", "shape": X.shape, "datatype": "FP64", "data": X.ravel().tolist()}]
    }


def mlflow_inputs(X):
    return {"inputs": X.tolist()}


def load_test(folder, url, body, connections, seconds):
    """Requests a second and the p99 in ms. No request may fail."""
    (folder / "body").write_text(json.dumps(body))
    (folder / "post.lua").write_text(SCRIPT % KEY)
    command = [
        "wrk",
        "-t1",
        f"-c{connections}",
        f"-d{seconds}s",
        "--timeout=20s",
        "-spost.lua",
        url,
    ]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    rate, p99, failed = map(float, output.splitlines()[-1].split())
    assert not failed, output
    return rate, p99


def measure(name, url, wording, model, folder, seconds):
    """Each size in turn, after checking that it is the same model."""
    X = problem(1000, seed=1)[0]
    headers = {"Authorization": f"Bearer {KEY}"}
    reply = httpx.post(url, json=wording(X), headers=headers, trust_env=False).json()
    labels = reply.get("labels") or reply.get("predictions") or reply["outputs"][0]["data"]
    assert np.mean(model.predict(X) == labels) >= 0.998

    result = {"Server": name}
    for rows, connections in CONNECTIONS.items():
        runs = []
        # Requests under way at the end do not count, so slow ones need one long run.
        for duration in (seconds, seconds) if rows == 1 else (3 * seconds,):
            runs.append(load_test(folder, url, wording(X[:rows]), connections, duration))
            httpx.post(url, json=wording(X[:1]), headers=headers, trust_env=False)  # Drain.
        rate, p99 = max(runs)
        result |= {f"{rows:,}-row requests/s": rate, f"{rows:,}-row p99 ms": p99}
    return result


def wait_for_warm_up(server):
    """The training process starts soon after the server, and is busy for a few seconds."""
    (trainer,) = wait_until(psutil.Process(server.process.pid).children)
    wait_until(lambda: trainer.cpu_percent(0.5) < 5, 200)


@contextmanager
def busy_loops():
    """The least that a program can be which keeps every core busy at training's priority."""
    command = ["nice", "sh", "-c", "while :; do :; done"]
    loops = [subprocess.Popen(command) for _ in range(os.cpu_count())]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def while_training(server, folder):
    source = upload(server.http, columns(*problem(40_000, seed=2)), label="y")
    url, body = f"{server.url}/v1/models/m/predict", native(problem(1)[0])

    def p99s():
        runs = {c: [load_test(folder, url, body, c, 1)[1] for _ in range(5)] for c in (1, 16)}
        return {connections: np.median(p99) for connections, p99 in runs.items()}

    wait_for_warm_up(server)
    idle = p99s()
    with busy_loops():
        control = p99s()
    request = {"model": "other", "sources": [source], "method": "svm", "params": {"C": 100}}
    jobs = [server.http.post("/v1/jobs", json=request).headers["Location"] for _ in range(20)]
    wait_until(lambda: server.http.get(jobs[0]).json()["progress"] > 0)
    busy = p99s()
    assert server.http.get(jobs[-1]).json()["state"] in ("queued", "running")
    for job in jobs:
        server.http.post(f"{job}/cancel")
    return [
        {
            "Connections": c,
            "Idle p99 ms": idle[c],
            "Training p99 ms": busy[c],
            "Ratio": busy[c] / idle[c],
            "Beside empty loops, p99 ms": control[c],
        }
        for c in idle
    ]


def main(parts, seconds, folder):
    X, y = problem(3300)
    serving_peers.describe_model(folder / "m", X, y, PARAMS)
    model = train("svm", PARAMS | {"scaling": "none"}, [as_table(columns(X, y), label="y")], None)
    print_hardware()
    print(f"{len(model.scorer.terms[0].centres):,} support vectors, 64 features\n")

    results, common = [], (model, folder, seconds)
    if "peers" in parts:
        with serving_peers.mlserver(folder) as url:
            results.append(measure("MLServer", url + INFER, tensor, *common))
        with serving_peers.mlserver(folder, max_batch_size=8, max_batch_time=0.002) as url:
            results.append(measure("MLServer, adaptive batching", url + INFER, tensor, *common))
        with serving_peers.mlflow(folder) as url:
            results.append(measure("MLflow", f"{url}/invocations", mlflow_inputs, *common))
    with running(folder, api_key=KEY) as server:
        register(server.http, model=model)
        if "ours" in parts:
            wait_for_warm_up(server)
            for name, path, wording in [
                ("kernelshift `/v1`", "/v1/models/m/predict", native),
                ("kernelshift `/v2`", INFER, tensor),
                ("kernelshift `/invocations`", "/mlflow/m/invocations", mlflow_inputs),
            ]:
                results.append(measure(name, server.url + path, wording, *common))
        if results:
            print_table(results)
        if "training" in parts:
            print_table(while_training(server, folder))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["ours", "peers", "training"])
    parser.add_argument("--seconds", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.parts, arguments.seconds, Path(scratch))
