"""Prediction over HTTP under wrk, beside MLServer and MLflow. Needs `wrk` on the path.

python -m benchmarks.wide serving_peers serving_records serving_training
python -m benchmarks.serving TASK_FILE ...    # `serving_records` on real tables
"""

import argparse
import json
import os
import subprocess
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import starmap
from pathlib import Path
from string import ascii_lowercase
from types import SimpleNamespace

import httpx
import numpy as np
import pandas as pd
import psutil
from pandas.api.types import is_numeric_dtype
from scipy.special import ndtr

from benchmarks import serving_peers
from benchmarks.auto_tasks import load_task
from benchmarks.common import print_hardware, print_table
from benchmarks.wide.harness import Table, service
from kernelshift.tables import as_table
from kernelshift.training import train
from tests.server.models import register, upload
from tests.server.process import wait_until

PARAMS = {"C": 1.0, "gamma": 1 / 64}
KEY = "benchmark-key-0123456789abcdef"
RUNS = 3
# By the rows of a request. Requests under way at the end do not count, so slow ones run longer.
CONNECTIONS, SECONDS = {1: 16, 1000: 4}, {1: 1, 1000: 3}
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


def race(folder, entrants, rows):
    """The median requests a second and p99 of each entrant, which is a URL and a body.

    They take turns, so that a change in the machine's speed meets all of them.
    """
    runs = {name: [] for name in entrants}
    for _ in range(RUNS):
        for name, (url, body) in entrants.items():
            runs[name].append(load_test(folder, url, body, CONNECTIONS[rows], SECONDS[rows]))
            answers(url, body)  # This waits for the requests that wrk left behind.
    return {name: np.median(each, axis=0) for name, each in runs.items()}


def answers(url, body):
    headers = {"Authorization": f"Bearer {KEY}"}
    reply = httpx.post(url, json=body, headers=headers, timeout=60, trust_env=False)
    assert reply.is_success, reply.text
    return np.array(answers_in(reply.json()))


def answers_in(reply):
    """The labels or the values, in any protocol's reply."""
    found = reply.get("labels") or reply.get("values") or reply.get("predictions")
    return found or reply["outputs"][0]["data"]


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


def training_rows(wanted):
    """The p99 of one-row requests, as the median of five runs, while SVMs on 40,000 rows train on
    all cores. In the last column, an empty shell loop on each core, at training's priority, stands
    in for the job.
    """
    if wanted("training"):
        with service(api_key=KEY) as server:
            register(server.http, model=svm())
            yield from while_training(server, server.folder)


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


def svm():
    return train(
        "svm", PARAMS | {"scaling": "none"}, [as_table(columns(*problem(3300)), label="y")]
    )


def svm_rows(wanted):
    """One process each, on loopback, serves the same RBF SVM: 64 features and 1,949 support
    vectors. wrk shares the cores, and sends JSON at full precision over 16 connections for 1 row
    and 4 for 1,000. Each figure is the median of three runs, and each ratio is to the best peer.
    The peers serve scikit-learn's `SVC` and return only labels, with logs, metrics, compression
    and telemetry off. kernelshift runs with its defaults: it checks a key, keeps its metrics, and
    on `/v1` also returns scores, probabilities and `unfamiliar`.
    """
    model, X = svm(), problem(1000, seed=1)[0]
    with service(api_key=KEY) as server, ExitStack() as peers:
        folder = server.folder
        serving_peers.describe_model(folder / "m", *problem(3300), PARAMS)
        mlserver = peers.enter_context(
            serving_peers.mlserver(folder, serving_peers.svc_models(folder))
        )
        mlflow = peers.enter_context(serving_peers.mlflow(folder))
        theirs = {
            "MLServer": (f"{mlserver}/v2/models/m/infer", tensor),
            "MLServer, adaptive batching": (f"{mlserver}/v2/models/m-batching/infer", tensor),
            "MLflow": (f"{mlflow}/invocations", mlflow_inputs),
        }
        ours = {
            "kernelshift `/v1`": (f"{server.url}/v1/models/m/predict", native),
            "kernelshift `/v2`": (f"{server.url}/v2/models/m/infer", tensor),
            "kernelshift `/invocations`": (f"{server.url}/mlflow/m/invocations", mlflow_inputs),
        }
        servers = theirs | {name: each for name, each in ours.items() if wanted(name)}
        register(server.http, model=model)
        wait_for_warm_up(server)
        for url, wording in servers.values():
            assert np.mean(answers(url, wording(X)) == model.predict(X)) >= 0.998
        table = {name: {"Server": name} for name in servers}
        for rows in CONNECTIONS:
            entrants = {name: (url, wording(X[:rows])) for name, (url, wording) in servers.items()}
            results = race(folder, entrants, rows)
            best = max(results[name][0] for name in theirs)
            for name, (rate, p99) in results.items():
                table[name] |= {
                    f"{rows:,}-row requests/s": rate,
                    f"{rows:,}-row ratio": rate / best,
                    f"{rows:,}-row p99 ms": p99,
                }
    yield from table.values()


def orders(rows, seed=0, *, as_values=False):
    """A table of 10 numbers, 6 categories and a date, with 3% gaps, and its classes or values."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(rows, 17))
    table = {f"amount_{i}": np.exp(3 + Z[:, i]).round(2) for i in range(5)}
    table |= {f"count_{i}": (20 + 5 * Z[:, 5 + i]).round() for i in range(5)}
    for i, count in enumerate((2, 3, 5, 8, 12, 20)):
        levels = np.array([f"level {letter}" for letter in ascii_lowercase[:count]])
        table[f"kind_{i}"] = levels[(count * ndtr(Z[:, 10 + i])).astype(int)]
    table["ordered"] = (np.datetime64("2023-01-01") + (730 * ndtr(Z[:, 16])).astype(int)).astype(
        str
    )
    y = Z[:, 0] + Z[:, 5] * (Z[:, 10] > 0) + np.sin(2 * Z[:, 13]) + 0.5 * rng.normal(size=rows)
    frame = pd.DataFrame(table).mask(rng.random(Z.shape) < 0.03)
    return frame, y if as_values else np.where(y > 0, "kept", "returned")


def generated_task(name, **options):
    (X, y), (X_target, _), (X_test, _) = (orders(5000, seed, **options) for seed in range(3))
    return SimpleNamespace(name=name, X=X, y=y, X_target=X_target, X_test=X_test)


def default_model(task):
    return train("auto", {}, [as_table(task.X, labels=task.y)], as_table(task.X_target))


def records_of(frame):
    return json.loads(frame.to_json(orient="records", date_format="iso"))


def column_tensors(records, kinds):
    """What MLServer makes a data frame of. Turning records into this is left to its caller."""

    def tensor(name, kind):
        head, values = {"name": name, "shape": [len(records), 1]}, [row[name] for row in records]
        if kind == "number":
            return head | {"datatype": "FP64", "data": values}
        return head | {"datatype": "BYTES", "data": [value or "" for value in values]}

    return {"parameters": {"content_type": "pd"}, "inputs": list(starmap(tensor, kinds.items()))}


def records_tensor(records):
    shape = [len(records), 1]
    return {"inputs": [{"name": "records", "shape": shape, "datatype": "BYTES", "data": records}]}


def task_rows(server, task):
    model, sample = default_model(task), task.X_test.sample(1000, replace=True, random_state=0)
    register(server.http, task.name, model)
    records, is_regression = records_of(sample), not model.classes
    types = {column.name: column.kind for column in model.encoder.columns}
    kinds = {
        name: "number"
        if is_numeric_dtype(task.X[name])
        else "date"
        if kind == "date"
        else "category"
        for name, kind in types.items()
        if name in model.encoder.spans
    }
    y = task.y if is_regression else np.unique(task.y, return_inverse=True)[1]
    (folder := server.folder / task.name).mkdir()
    models = serving_peers.lightgbm_models(
        folder, rows=records_of(task.X), y=y.tolist(), kinds=kinds, is_regression=is_regression
    )
    wordings = {"pipeline": partial(column_tensors, kinds=kinds), "by_hand": records_tensor}
    with serving_peers.mlserver(folder, models) as peer:
        for rows in CONNECTIONS:
            url, sent = f"{server.url}/v1/models/{task.name}/predict", records[:rows]
            # Small requests may gain from batching, and large ones from scoring on all cores.
            entrants = {
                name + way: (f"{peer}/v2/models/{name}{way}/infer", wording(sent))
                for name, wording in wordings.items()
                for way in (("-one", "-one-batching" if rows == 1 else "-all"))
            }
            first, *others = starmap(answers, entrants.values())
            assert all(np.allclose(first, other) for other in others)
            results = race(folder, entrants | {"ours": (url, {"rows": sent})}, rows)
            pipeline, by_hand, ours = (
                max(rate for name, (rate, _) in results.items() if name.startswith(runtime))
                for runtime in (*wordings, "ours")
            )
            yield {
                "Table": f"{task.name}, {len(kinds)} columns",
                "Rows": f"{rows:,}",
                "Requests/s": ours,
                "Pipeline": pipeline,
                "Ratio": ours / pipeline,
                "By hand": by_hand,
                "Ratio to that": ours / by_hand,
            }


def record_rows(wanted, tasks=None):
    """The model that `auto` trains, on JSON records of numbers, categories, dates and gaps, beside
    MLServer with LightGBM's defaults. The load is as for the SVM, and each figure is the median of
    three runs. "Pipeline" is MLServer's scikit-learn runtime with a `ColumnTransformer`, and gets
    the records already turned into columns. "By hand" is a runtime written for speed, without
    pandas, scikit-learn or checks of the input. Each gets adaptive batching or all cores where
    that is faster, and returns only labels or values. The tables are generated, with 5,000 training
    rows; for others, run `python -m benchmarks.serving TASK_FILE ...`.
    """
    tasks = tasks or [generated_task("classes"), generated_task("values", as_values=True)]
    with service(api_key=KEY) as server:
        wait_for_warm_up(server)
        for task in tasks:
            if wanted(task.name):
                yield from task_rows(server, task)


TABLES = {
    "serving_peers": Table("Serving an SVM beside MLServer and MLflow", svm_rows),
    "serving_records": Table("Serving the default model beside LightGBM", record_rows),
    "serving_training": Table("Serving while a job trains", training_rows),
}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    tasks = [load_task(file) for file in parser.parse_args().files]
    for task in tasks:
        task.name = task.family
    print_hardware()
    print_table(list(record_rows(lambda _: True, tasks)))
