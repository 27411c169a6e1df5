"""Sources and targets for the tables about jobs, and one job's way over HTTP."""

import time

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from kernelshift.tables import ReadOptions, read_table
from kernelshift.training import train
from tests.server.training import finish, submit

CLASSES, COLUMNS, SPARSE_COLUMNS = 3, 20, 5_000


def numbers(rows, shift, rng):
    """Overlapping clusters, four to a class."""
    world = np.random.default_rng(0)
    centres, direction = world.normal(size=(4 * CLASSES, COLUMNS)), world.normal(size=COLUMNS)
    cluster = rng.integers(len(centres), size=rows)
    X = 0.8 * centres[cluster] + shift * direction + rng.normal(size=(rows, COLUMNS))
    return {f"x{i}": X[:, i] for i in range(COLUMNS)}, cluster % CLASSES


def mixed(rows, shift, rng):
    columns, y = numbers(rows, shift, rng)
    words = rng.integers(300, size=(rows, 8)) + 20 * y[:, None]
    return {
        **{f"x{i}": pa.array(columns[f"x{i}"], mask=rng.random(rows) < 0.05) for i in range(8)},
        "plant": [f"plant {value:.0f}" for value in columns["x8"]],
        "crew": np.where(columns["x9"] > 0, "day", "night"),
        "made": np.datetime64("2020-01-01") + rng.integers(900, size=rows),
        "remark": [" ".join(f"word{word}" for word in row) for row in words],
    }, y


def counts(rows, shift, rng):
    """Forty draws a row, from columns that lean towards the class's."""
    y = rng.integers(CLASSES, size=rows)
    columns = (rng.zipf(1.2, (rows, 40)) + 7 * y[:, None] + round(10 * shift)) % SPARSE_COLUMNS
    places = np.repeat(np.arange(rows, dtype=np.int32), 40), columns.ravel().astype(np.int32)
    return sparse.csr_array((np.ones(40 * rows), places), (rows, SPARSE_COLUMNS)).log1p(), y


class Task:
    """A source, a target and one new row: as files, as tables, and as a server's datasets."""

    def __init__(self, server, make, rows):
        self.server = server
        self.label = None if make is counts else "y"  # An svmlight file's label has no name.
        self.source = self._write("source", *make(rows, 0.0, np.random.default_rng(1)))
        self.target = self._write("target", *make(rows, 0.3, np.random.default_rng(2)))
        self.row = self._write("row", *make(1, 0.3, np.random.default_rng(3)))
        self.tables = (
            [read_table(self.source, ReadOptions(label=self.label))],
            read_table(self.target),
        )
        self.datasets = {
            "sources": [self._post("/v1/datasets", self.source, label=self.label)["id"]],
            "target": self._post("/v1/datasets", self.target)["id"],
        }

    def in_the_library(self, method):
        return train(method, {}, *self.tables)

    def over_http(self, method):
        """Submit a job, wait for it, and return its version's scores of the new row."""
        http = self.server.http
        job = finish(http, submit(http, self.datasets, model=method, method=method))
        path = f"/v1/models/{method}:{job['result']['version']}/predict"
        return self._post(path, self.row)["scores"]

    def _write(self, name, X, y):
        if self.label is None:
            dump_svmlight_file(X, y, str(path := self.server.folder / f"{name}.svmlight"))
        else:
            columns = X | {self.label: y} if name == "source" else X
            pq.write_table(pa.table(columns), path := self.server.folder / f"{name}.parquet")
        return path

    def _post(self, route, path, label=None):
        query = {"format": path.suffix[1:]} | ({"label": label} if label else {})
        reply = self.server.http.post(route, params=query, content=path.read_bytes())
        assert reply.is_success, reply.text
        return reply.json()


def wait_until_warm(server):
    """Until its training process has started, and has stopped using the CPU."""
    main, used = psutil.Process(server.process.pid), None
    while used != (used := [sum(child.cpu_times()[:2]) for child in main.children()]) or not used:
        time.sleep(0.3)
