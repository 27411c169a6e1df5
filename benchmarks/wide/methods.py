"""Every method, trained through the library, over HTTP and from the command line."""

from functools import partial

from numpy.testing import assert_allclose

from benchmarks.wide.harness import Table, command, measure, service
from benchmarks.wide.job_inputs import Task, counts, mixed, numbers, wait_until_warm
from kernelshift.methods import METHODS
from kernelshift.tables import read_table

INPUTS = {
    "500 x 20": (numbers, 500),
    "2,000 x 20": (numbers, 2_000),
    "20,000 x 20": (numbers, 20_000),
    "2,000 mixed": (mixed, 2_000),
    "2,000 sparse": (counts, 2_000),
}
TENTH = {"20,000 x 20": "2,000 x 20"}
timed = partial(measure, budget=0.15)


def rows(wanted):
    """Each method with a job's defaults, on three classes; source and target each have the rows
    named. Mixed rows hold numbers with gaps, categories, a date and text; sparse ones have 5,000
    columns. The baseline is the library's `train` on tables in memory, so the service can only
    add time. HTTP runs from the submission to the new version's first prediction, which must
    equal the library's; its target is to add at most 0.5 s on 500 rows. The CLI also starts
    Python and uploads both files. Calls over half a second run once, and their noise can make a
    difference negative. Memory is the rise in the library's process, and in the service's largest,
    which reuses what earlier jobs freed. Growth is the library's time over that for a tenth of
    the rows.
    """
    seconds = {}
    with service() as server:
        wait_until_warm(server)
        for shape, (make, count) in INPUTS.items():
            methods = [method for method in METHODS if wanted(f"{method}, {shape}")]
            task = Task(server, make, count) if methods else None
            for method in methods:
                if not seconds:
                    task.in_the_library(method)  # Loads numba.
                library = timed(partial(task.in_the_library, method))
                http = timed(partial(task.over_http, method), server=server)
                expected = library.result.decision_function(read_table(task.row))
                assert_allclose(http.result, expected, atol=0.02)
                words = ["train", task.source, task.target, "--model", method, "--method", method]
                words += ["--label", task.label] if task.label else []
                cli = timed(partial(command, server, *words))
                seconds[method, shape] = library.seconds
                tenth = seconds.get((method, TENTH.get(shape)))
                yield {
                    "method": method,
                    "rows": shape,
                    "library (s)": library.seconds,
                    "HTTP (s)": http.seconds,
                    "HTTP adds (s)": f"{http.seconds - library.seconds:.2f}",
                    "CLI adds (s)": f"{cli.seconds - library.seconds:.2f}",
                    "library (MiB)": round(library.mib),
                    "service (MiB)": round(http.mib),
                    "growth": library.seconds / tenth if tenth else "",
                }


TABLES = {"methods": Table("Training jobs", rows)}
