"""The time and memory that hostile requests take, each on a new server under a memory cap.

python -m benchmarks.hostile [PART_OF_A_NAME]

Writable memory is capped at 1 GiB above the idle server's. Seconds include sending the body, and
memory is the growth of the peak resident size. Another connection asks for `/healthz` meanwhile.
The files with status 201 are sound and are stored, which for millions of short lines can take most
of a minute. `python -m tests.server.fuzz ROUNDS` damages sound inputs at random instead.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil

from tests.server.hostile import ACCEPTED, MIB, REFUSED
from tests.server.models import named, numbers, register, upload
from tests.server.process import running

# Of writable memory, beyond what the idle server has. Allocators reserve far more than they use.
CAP_BYTES = 1024 * MIB


def status_bytes(process, field):
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(1024 * int(line.split()[1]) for line in lines if line.startswith(field))


def measure(case):
    """The status, the seconds, the growth of peak memory, and the slowest health check."""
    body = case.body()
    with tempfile.TemporaryDirectory() as folder, running(Path(folder)) as server:
        process = psutil.Process(server.process.pid)
        for trainer in process.children():
            trainer.suspend()  # Its warming up would take a core.
        register(server.http)
        upload(server.http, named(numbers()))
        cap = status_bytes(process, "VmData") + CAP_BYTES
        process.rlimit(resource.RLIMIT_DATA, (cap, cap))
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # Resets the peak.
        before, slowest = status_bytes(process, "VmRSS"), 0

        def send():
            start = time.perf_counter()
            return server.http.post(case.path, content=body), time.perf_counter() - start

        with ThreadPoolExecutor() as thread, httpx.Client(trust_env=False, timeout=60) as other:
            sending = thread.submit(send)
            while not (slowest and sending.done()):
                check = other.get(f"{server.url}/healthz").raise_for_status()
                slowest = max(slowest, check.elapsed.total_seconds())
                time.sleep(0.01)
        reply, seconds = sending.result()
        if reply.status_code != case.status or case.cause not in reply.text:
            print(f"Unexpected: {reply.text[:300]}", file=sys.stderr)
        return (
            len(body),
            reply.status_code,
            seconds,
            status_bytes(process, "VmHWM") - before,
            slowest,
        )


if __name__ == "__main__":
    print("| Request | Bytes | Status | Seconds | Added MiB | Slowest `/healthz`, s |")
    print("|---|---:|---:|---:|---:|---:|")
    for name, case in (REFUSED | ACCEPTED).items():
        if any(part in name for part in sys.argv[1:] or [""]):
            size, status, seconds, added, slowest = measure(case)
            figures = f"{size:,} | {status} | {seconds:.2f} | {added / MIB:.0f} | {slowest:.2f}"
            print(f"| {name} | {figures} |", flush=True)
