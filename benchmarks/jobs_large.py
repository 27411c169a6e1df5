"""Large data from upload to a served model, beside scikit-learn's Nystroem with LinearSVC.

python -m benchmarks.jobs_large --rows 100000 200001 1000000 --peer 200001:1500

Our time runs from the upload of two Parquet files to the first prediction of an `svm_mmd` model.
The peer's is its fit alone, from arrays in memory and with no target, at the same C and gamma. It
stores its features, so a million rows with 1,500 components would need over 30 GiB.
"""

import argparse
import tempfile
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from benchmarks.common import peak_memory_mib, print_hardware, print_table
from tests.server.process import Server
from tests.server.training import get_job, submit

COLUMNS, CLUSTERS, TEST_ROWS = 50, 40, 20_000
PARAMS = {"C": 1.0, "gamma": 1 / COLUMNS}
WARM_UP_SECONDS = 6


def sample(rows, *, shift, seed):
    """Overlapping clusters that alternate between two classes, so no plane separates them."""
    world = np.random.default_rng(0)
    centres, direction = 0.6 * world.normal(size=(CLUSTERS, COLUMNS)), world.normal(size=COLUMNS)
    rng = np.random.default_rng(seed)
    cluster = rng.integers(CLUSTERS, size=rows)
    return centres[cluster] + shift * direction + rng.normal(size=(rows, COLUMNS)), cluster % 2


def write_parquet(path, X, y=None):
    columns = {f"x{i}": X[:, i] for i in range(COLUMNS)} | ({} if y is None else {"y": y})
    pq.write_table(pa.table(columns), path, use_dictionary=False)
    return path


class Peaks:
    """The most memory that the server and its training processes have held, which may be gone."""

    def __init__(self, server):
        self.server, self.training = psutil.Process(server.process.pid), 0.0

    def look(self):
        for child in self.server.children():
            with suppress(OSError, IndexError):
                self.training = max(self.training, peak_memory_mib(child.pid))


def through_the_service(folder, source, target, test, method):
    paths = (
        write_parquet(folder / "s.parquet", *source),
        write_parquet(folder / "t.parquet", target),
    )
    with closing(Server(folder / "log", data_dir=folder / "data").start()) as server:
        http, peaks = server.http, Peaks(server)
        time.sleep(WARM_UP_SECONDS)
        start, ids = time.perf_counter(), []
        for path, label in zip(paths, ({"label": "y"}, {}), strict=True):
            with path.open("rb") as file:
                reply = http.post("/v1/datasets", params={"name": path.name, **label}, content=file)
            ids.append(reply.raise_for_status().json()["id"])
        uploaded = time.perf_counter()

        body = {"model": "large", "sources": ids[:1], "target": ids[1], "method": method}
        job_id = submit(http, body, params={} if method == "auto" else PARAMS)
        while (job := get_job(http, job_id, wait=0.1))["state"] in ("queued", "running"):
            peaks.look()
        assert job["state"] == "succeeded", job
        predict = partial(http.post, "/v1/models/large/predict")
        predict(json={"rows": test[0][:1].tolist()}).raise_for_status()
        served = time.perf_counter()

        labels = predict(json={"rows": test[0].tolist()}).json()["labels"]
        return {
            "upload (s)": uploaded - start,
            "job (s)": served - uploaded,
            "total (s)": served - start,
            "accuracy (%)": f"{100 * np.mean(labels == test[1]):.1f}",
            "server (MiB)": peak_memory_mib(server.process.pid),
            "training (MiB)": peaks.training,
        }


def peer(source, test, components):
    """From arrays in memory, with no target. The primal solver is its faster one here."""
    features = Nystroem(gamma=PARAMS["gamma"], n_components=components, random_state=0)
    pipeline = make_pipeline(StandardScaler(), features, LinearSVC(C=PARAMS["C"], dual=False))
    start = time.perf_counter()
    pipeline.fit(*source)
    return {
        "fit (s)": time.perf_counter() - start,
        "accuracy (%)": f"{100 * pipeline.score(*test):.1f}",
        "peak so far (MiB)": peak_memory_mib(),
    }


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--rows", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--methods", nargs="*", default=["svm_mmd"])
    parser.add_argument("--peer", nargs="*", default=[], metavar="ROWS:COMPONENTS")
    options = parser.parse_args()
    print_hardware()
    test = sample(TEST_ROWS, shift=0.1, seed=3)
    for rows in options.rows:
        source, target = sample(rows, shift=0, seed=1), sample(rows, shift=0.1, seed=2)[0]
        for method in options.methods:
            with tempfile.TemporaryDirectory() as folder:
                figures = through_the_service(Path(folder), source, target, test, method)
            print_table([{"method": method, "rows a domain": rows} | figures])
    for rows, components in (map(int, case.split(":")) for case in options.peer):
        figures = peer(sample(rows, shift=0, seed=1), test, components)
        print_table([{"peer components": components, "rows": rows} | figures])


if __name__ == "__main__":
    main()
