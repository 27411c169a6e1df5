"""Mixed load on a server of two HTTP processes, and the memory of its processes over time.

python -m benchmarks.soak [MINUTES]

In a run of 20 minutes the last minutes were the highest, so a drift of 1 or 2 MiB a minute is not
ruled out.
"""

import itertools
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np
import psutil

from tests.server.models import model_file, numeric_model
from tests.server.process import Server
from tests.server.training import COLUMNS, as_csv, blobs, finish, quick_job, submit

PREDICT = "/v1/models/blobs/predict"
PERIODS = 10


def loads(http, job):
    """Each round of work, with the pause after it."""
    rng, names = np.random.default_rng(0), itertools.count()
    tables = [as_csv(*blobs(rows, seed=2)) for rows in (300, 5_000, 20_000, 60_000)]
    file = model_file(numeric_model())

    def one_row():
        row = rng.normal(size=COLUMNS).tolist()
        tensor = {"name": "x", "shape": [1, COLUMNS], "datatype": "FP64", "data": row}
        http.post(PREDICT, json={"rows": [row]})
        http.post("/v2/models/blobs/infer", json={"inputs": [tensor]})
        http.post("/v1/models/blobs:predict", json={"instances": [row]})

    def many_rows():
        http.post(PREDICT, json={"rows": blobs(rng.integers(100, 20_000))[0].tolist()})
        http.post(PREDICT, content=tables[rng.integers(3)], headers={"Content-Type": "text/csv"})

    def dataset():
        query = {"name": "d.csv", "label": "y"}
        id = http.post("/v1/datasets", params=query, content=tables[rng.integers(4)]).json()["id"]
        http.get(f"/v1/datasets/{id}/rows")
        http.post(PREDICT, json={"dataset": id})
        http.post("/v1/models/blobs/evaluate", json={"dataset": id})
        http.post("/v1/mmd", json={"a": {"dataset": id}, "b": {"dataset": job["target"]}})
        http.delete(f"/v1/datasets/{id}")

    def training():
        version = finish(http, submit(http, job, promote=True, force=True))["result"]["version"]
        if version > 5:  # Or the model cache would rightly grow to its limit.
            http.delete(f"/v1/models/blobs:{version - 3}")

    def short_lived_model():
        name = f"m{next(names)}"
        http.post(f"/v1/models/{name}/versions", content=file)
        http.post(f"/v1/models/{name}/predict", json={"rows": [[1, 2, 3]]})
        http.delete(f"/v1/models/{name}/aliases/production")
        http.delete(f"/v1/models/{name}:1")
        http.get("/metrics")

    return {one_row: 0.02, many_rows: 1, dataset: 2, training: 10, short_lived_model: 1}


def soak(server, seconds):
    """The statuses of all replies, and each process's MiB once a second."""
    statuses, stopping = Counter(), threading.Event()
    http = httpx.Client(
        base_url=server.url,
        timeout=120,
        trust_env=False,
        limits=httpx.Limits(max_keepalive_connections=0),  # So that both processes get work.
        event_hooks={"response": [lambda reply: statuses.update([reply.status_code])]},
    )
    job = quick_job(http, rows=1_000)
    for _ in range(2):
        finish(http, submit(http, job))
    http.put("/v1/models/blobs/aliases/shadow", json={"version": 2})
    http.post("/v1/monitors", json={"name": "watch", "model": "blobs"})

    def repeat(load, pause):
        while not stopping.wait(pause):
            load()

    children = psutil.Process(server.process.pid).children()
    workers = [child for child in children if "spawn_main" in str(child.cmdline())]
    samples, end = [], time.monotonic() + seconds
    with ThreadPoolExecutor(8) as threads:
        running = [threads.submit(repeat, *load) for load in loads(http, job).items()]
        try:
            while time.monotonic() < end and not any(load.done() for load in running):
                trainer = max(p.memory_info().rss for w in workers for p in w.children())
                samples.append([*(worker.memory_info().rss for worker in workers), trainer])
                time.sleep(1)
        finally:
            stopping.set()
    for load in running:
        load.result()
    return statuses, np.array(samples) / 2**20


if __name__ == "__main__":
    minutes = float(sys.argv[1]) if sys.argv[1:] else 20
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder, "log"), "--workers", "2", data_dir=Path(folder, "data"))
        with closing(server):
            statuses, samples = soak(server.start(), 60 * minutes)
            size = len(server.http.get("/metrics").content)
    print(f"Replies by status: {dict(sorted(statuses.items()))}. /metrics has {size:,} bytes.")
    print("Median MiB of each HTTP process, and of the largest trainer:")
    for period, part in enumerate(np.array_split(samples, PERIODS), 1):
        print(f"to minute {period * minutes / PERIODS:4.1f}: {np.median(part, axis=0).round()}")
