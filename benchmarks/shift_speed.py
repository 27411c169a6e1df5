"""Speed of the shift test and the monitor, beside their peers, and at scale.

python -m benchmarks.shift_speed [test] [monitor] [scale] [--permutations 100] [--peers alibi]
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np

from benchmarks import shift_peers
from benchmarks.common import best_time, peak_memory_mib, print_hardware, print_table
from kernelshift import DriftMonitor, mmd_test

PEERS = {
    "alibi": shift_peers.alibi_seconds,
    "hyppo": shift_peers.hyppo_seconds,
    "frouros": shift_peers.frouros_seconds,
}


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def test(permutations, peers):
    X, Y = normal(2, 2000, 50)
    run = partial(mmd_test, X, Y, permutations=permutations)
    seconds = {
        "ours, one bandwidth": best_time(partial(run, kernel="rbf"))[0],
        "ours, default, with every column": best_time(partial(run, features=True))[0],
    }
    seconds |= {peer: shift_peers.call(peer, PEERS[peer], X, Y, permutations) for peer in peers}
    ours = seconds["ours, one bandwidth"]
    title = f"{permutations} permutations"
    return [{title: name, "seconds": s, "ratio": s / ours} for name, s in seconds.items()]


def monitor():
    reference, stream = normal(2, 2000, 50)
    calibration, detector = best_time(lambda: DriftMonitor(reference, 50), 1)
    print(f"Calibrated in {calibration:.2f} s\n")

    def rate(size):
        detector.reset()
        calls = np.split(stream, len(stream) // size)
        return len(stream) / best_time(lambda: [detector.observe(rows) for rows in calls])[0]

    rates = {f"ours, {size:,} a call": rate(size) for size in (1000, 10, 1)}
    peer = 1000 / shift_peers.call(
        "alibi", shift_peers.alibi_monitor_seconds, reference, stream[:1000], 50
    )
    rates["alibi, which takes 1 a call"] = peer
    return [{"rows": name, "a second": r, "ratio": r / peer} for name, r in rates.items()]


def at_size(rows):
    X, Y = np.random.default_rng(0).normal(size=(2, rows, 20))
    Y[:, 0] += 0.01
    seconds, result = best_time(lambda: mmd_test(X, Y, features=True), 1)
    return {
        "rows a sample": f"{rows:,}",
        "test": result.test,
        "rows used": f"{result.rows_used:,}",
        "p": result.p_value,
        "seconds": seconds,
        "peak MiB, with the input": peak_memory_mib(),
    }


def scale():
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as processes:
        return list(processes.map(at_size, [1000, 10_000, 100_000, 500_000, 1_000_000]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["test", "monitor", "scale"])
    parser.add_argument("--permutations", type=int, default=100)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    arguments = parser.parse_args()
    timed_test = partial(test, arguments.permutations, arguments.peers)
    print_hardware()
    for part in arguments.parts:
        print_table({"test": timed_test, "monitor": monitor, "scale": scale}[part]())


if __name__ == "__main__":
    main()
