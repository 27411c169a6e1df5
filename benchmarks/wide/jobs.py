"""The first job after a start, and what it waits for."""

import os
import subprocess
import sys
from functools import partial
from unittest.mock import patch

from benchmarks.wide.harness import Table, measure, service
from benchmarks.wide.job_inputs import Task, numbers, wait_until_warm
from kernelshift.methods import METHODS

ROWS = 500


def first_job(task, method):
    """Its seconds, and how many functions numba compiled and loaded meanwhile."""
    log = task.server.log
    start = len(log.read_text())
    seconds = measure(partial(task.over_http, method), budget=0).seconds
    events = log.read_text()[start:]
    return seconds, events.count("[cache] data saved"), events.count("[cache] data loaded")


def rows(wanted):
    """A method's first job on 500 rows, from submission to a prediction, with numba's cache
    filled by `python -m kernelshift_server.jobs.warm_up`. Functions compiled or loaded from the
    cache are counted in numba's own log (`NUMBA_DEBUG_CACHE`); the target is that none is
    compiled. A job submitted at once meets a new server for each method, and waits for the
    training process's imports. The others meet one server that has finished warming up.
    """
    subprocess.run([sys.executable, "-m", "kernelshift_server.jobs.warm_up"], check=True)
    with patch.dict(os.environ, NUMBA_DEBUG_CACHE="1", PYTHONUNBUFFERED="1"), service() as warm:
        warm_task = Task(warm, numbers, ROWS)
        wait_until_warm(warm)
        for method in filter(wanted, METHODS):
            later, later_compiled, later_loaded = first_job(warm_task, method)
            with service() as new:
                at_once, compiled, loaded = first_job(Task(new, numbers, ROWS), method)
            assert compiled or loaded, "numba's log shows nothing, so the counts mean nothing"
            yield {
                "method": method,
                "at once (s)": at_once,
                "compiled, loaded": f"{compiled}, {loaded}",
                "after the warm-up (s)": later,
                "compiled, loaded then": f"{later_compiled}, {later_loaded}",
            }


TABLES = {"first_job": Table("The first job after a start", rows)}
