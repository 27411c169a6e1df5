"""What the benchmarks share: data, timing and tables."""

import os
import platform
import re
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_info

DATA = Path(os.environ.get("BENCHMARK_DATA", Path(__file__).parents[2] / "shared" / "data"))
ACCURACY_PAGE = Path(__file__).parents[1] / "docs" / "benchmarks" / "accuracy.md"


def load_domain(name, folder=DATA):
    """X (float32, dense or CSR) and y of a public data set, such as "usps/train"."""
    with np.load(folder / f"{name}.npz") as file:
        if "X" in file:
            return file["X"].astype(np.float32), file["y"]
        parts = (file["data"].astype(np.float32), file["indices"], file["indptr"])
        return sparse.csr_array(parts, shape=tuple(file["shape"])), file["y"]


def best_time(function, repeats=3):
    """The least wall-clock seconds of `repeats` calls, and the last call's result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def memory_mib(field, pid="self"):
    """A figure of a process's memory (Linux): VmRSS is resident now, and VmHWM its peak."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


def peak_memory_mib(pid="self"):
    return memory_mib("VmHWM", pid)


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def print_hardware():
    kernels = {info["architecture"] for info in threadpool_info() if "architecture" in info}
    print(f"{os.cpu_count()} {platform.machine()} cores, BLAS kernels {sorted(kernels)}\n")


def markdown_table(rows):
    """Dicts as a table, with the keys of the first as its columns."""

    def cell(value):
        if isinstance(value, float | np.floating):
            return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"
        return str(value)

    lines = [list(rows[0]), *([cell(row.get(key, "")) for key in rows[0]] for row in rows)]
    header, *body = ("| " + " | ".join(line) + " |" for line in lines)
    return "\n".join([header, "|" + "---|" * len(rows[0]), *body])


def print_table(rows):
    print(markdown_table(rows), end="\n\n", flush=True)


def write_table(heading, rows, page=ACCURACY_PAGE):
    """Print the table, and put it in place of the one under a heading of the page."""
    print_table(rows)
    text = page.read_text("utf-8")
    found = re.search(rf"^#+ {re.escape(heading)}\n(?:(?![#|]).*\n)*((?:\|.*\n)+)", text, re.M)
    if not found:
        raise LookupError(f"{page} has no table under the heading {heading!r}")
    before, after = text[: found.start(1)], text[found.end(1) :]
    page.write_text(f"{before}{markdown_table(rows)}\n{after}", "utf-8")
