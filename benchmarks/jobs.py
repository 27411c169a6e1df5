"""What the service adds to training, and what a second worker gains.

python -m benchmarks.jobs overhead
python -m benchmarks.jobs workers    # needs `scripts/components.py install`
"""

import os
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from benchmarks.common import best_time, print_hardware, print_table
from kernelshift.methods import METHODS
from kernelshift.tables import as_table
from kernelshift.training import train
from scripts.components import running
from tests.server.backends import Worker
from tests.server.process import Server, wait_until
from tests.server.training import blobs, finish, hard_job, predict, quick_job, submit

ROWS = 500
WARM_UP_SECONDS = 8
QUEUED_JOBS = 16


def seconds_to_served(http, body):
    start = time.perf_counter()
    version = finish(http, submit(http, body))["result"]["version"]
    predict(http, f"blobs:{version}")
    return time.perf_counter() - start


def overhead(folder):
    X, y = blobs(ROWS)
    tables = [as_table(X, labels=y)], as_table(blobs(ROWS, shift=2, seed=1)[0])
    rows = []
    for method in [name for name in ("svm_mmd", "auto") if name in METHODS]:
        library, _ = best_time(partial(train, method, {}, *tables))
        with closing(Server(folder / "log", data_dir=folder / method).start()) as server:
            time.sleep(WARM_UP_SECONDS)
            body = quick_job(server.http, ROWS) | {"method": method}
            first, *later = (seconds_to_served(server.http, body) for _ in range(6))
        rows.append(
            {
                "method": method,
                "library call (s)": library,
                "first job after a start (s)": first,
                "later jobs, median (s)": statistics.median(later),
            }
        )
    print_table(rows)


def workers(folder):
    rows = []
    with running() as components, ExitStack() as stack:
        os.environ.update(components.store.environment)
        settings = components.new_installation() | {"job_threads": 1}
        server = Server(folder / "log", data_dir=folder / "server", **settings)
        http = stack.enter_context(closing(server)).start().http
        body = hard_job(http, 2_000)
        for count in (1, 2):
            worker = Worker(folder / f"{count}.log", data_dir=folder / str(count), **settings)
            stack.enter_context(closing(worker)).start()
            wait_until(lambda log=worker.log: "ready" in log.read_text())
            time.sleep(WARM_UP_SECONDS)
            start = time.perf_counter()
            for job in [submit(http, body) for _ in range(QUEUED_JOBS)]:
                finish(http, job)
            rows.append({"workers": count, "seconds": time.perf_counter() - start})
    print_table([row | {"speed-up": rows[0]["seconds"] / row["seconds"]} for row in rows])


if __name__ == "__main__":
    print_hardware()
    with tempfile.TemporaryDirectory() as temporary:
        {"overhead": overhead, "workers": workers}[sys.argv[1]](Path(temporary))
