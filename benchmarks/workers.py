"""What a second worker gains, beside what a second bare process gains on the same machine.

python -m benchmarks.workers    # needs `scripts/components.py install`

The server, PostgreSQL, Redis and SeaweedFS need about 0.1 s for each job. With two workers on two
cores they have no free core, so workers gain less than bare processes.
"""

import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from multiprocessing import get_context
from pathlib import Path

from benchmarks.common import print_hardware, print_table
from benchmarks.wide.job_inputs import wait_until_warm
from kernelshift.tables import as_table
from kernelshift.training import train
from scripts.components import running
from tests.server.backends import Worker
from tests.server.process import Server
from tests.server.training import blobs, finish, hard_job, submit

JOBS, ROWS = 16, 2_000


def train_like(body):
    X, y = blobs(ROWS, gap=0.5)
    train(body["method"], body["params"], [as_table(X.round(5), labels=y)])


def bare_seconds(body, count):
    with ProcessPoolExecutor(count, get_context("spawn"), train_like, [body]) as pool:
        list(pool.map(time.sleep, [2] * count))  # Long enough for each process to take one.
        start = time.perf_counter()
        list(pool.map(train_like, [body] * JOBS))
        return time.perf_counter() - start


def service_seconds(http, body):
    start = time.perf_counter()
    for job in [submit(http, body) for _ in range(JOBS)]:
        finish(http, job)
    return time.perf_counter() - start


def main(folder):
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    served = []
    with running() as components, ExitStack() as stack:
        os.environ |= components.store.environment
        settings = components.new_installation()
        server = Server(folder / "log", data_dir=folder / "server", **settings)
        http = stack.enter_context(closing(server)).start().http
        body = hard_job(http, ROWS)
        for name in "ab":
            worker = Worker(folder / f"{name}.log", data_dir=folder / name, **settings)
            wait_until_warm(stack.enter_context(closing(worker)).start())
            served.append(service_seconds(http, body))
    bare = [bare_seconds(body, count) for count in (1, 2)]
    print_table(
        [
            {"jobs run by": name, "one (s)": one, "two (s)": two, "speed-up": one / two}
            for name, (one, two) in {"workers": served, "bare processes": bare}.items()
        ]
    )


if __name__ == "__main__":
    print_hardware()
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
