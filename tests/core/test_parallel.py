import os
import subprocess
import sys
import threading
import time

import pytest
from threadpoolctl import threadpool_info

from kernelshift.parallel import map_threads, thread_count


def test_nested_maps_keep_their_order():
    table = map_threads(lambda i: map_threads(lambda j: i * j, range(20)), range(20))
    assert table == [[i * j for j in range(20)] for i in range(20)]


def test_an_error_reaches_the_caller_and_blas_gets_its_threads_back():
    before = threadpool_info()
    with pytest.raises(ZeroDivisionError):
        map_threads(lambda i: 1 / (i - 7), range(50))
    assert threadpool_info() == before


def test_a_blas_that_is_loaded_late_is_held_too():
    code = """
import numpy
from threadpoolctl import threadpool_info
from kernelshift.parallel import single_threaded_blas
with single_threaded_blas():
    import scipy.linalg
with single_threaded_blas():
    assert {info["num_threads"] for info in threadpool_info()} == {1}
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", code], check=True, env=environment)


def test_threads_stay_within_a_cpu_quota(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # joblib takes it as it does a cgroup's quota.
    assert thread_count.__wrapped__() == 1


@pytest.mark.skipif(thread_count() < 2, reason="It takes two cores.")
def test_a_core_that_falls_idle_helps_a_nested_map():
    both = threading.Barrier(2, timeout=30)

    def outer(is_long):
        if not is_long:
            return None
        # Every item meets one on another thread, once the short branch has left its core.
        time.sleep(0.2)
        return sorted(map_threads(lambda _: both.wait(), range(2)))

    assert map_threads(outer, [True, False]) == [[0, 1], None]
    assert map_threads(outer, [False, True]) == [None, [0, 1]]


def test_nested_maps_run_on_no_more_threads_than_there_are_cores():
    running, counts = set(), []

    def work(item):
        running.add(item)
        counts.append(len(running))
        time.sleep(0.002)
        running.remove(item)

    map_threads(lambda i: map_threads(work, [(i, j) for j in range(i)]), range(12))
    assert max(counts) <= thread_count()
