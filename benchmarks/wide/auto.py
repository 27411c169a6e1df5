"""The default method beside CatBoost: on real tables, on generated ones, and from the shell."""

import json
import os
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from benchmarks.auto_tables import auto
from benchmarks.auto_tasks import load_task, suite_of, task_files
from benchmarks.common import geometric_mean
from benchmarks.environments import peer_python
from benchmarks.wide.harness import Table, command, measure, service
from benchmarks.wide.job_inputs import wait_until_warm
from kernelshift.tables import ReadOptions, read_table
from kernelshift.training import train
from tests.server.training import finish, submit

RUNS = 3
SCRIPT = Path(__file__).parents[1] / "peers" / "catboost_script.py"
TARGET_ROWS = 5000
GENERATED = [
    (rows, columns, task)
    for rows in (2000, 20_000, 1_000_000)
    for columns, task in (
        ("numbers", "classification"),
        ("mixed", "classification"),
        ("mixed", "regression"),
    )
    if rows < 1_000_000 or task == "classification"
]


def generated(rows, columns, task, shift, seed):
    """Twenty columns with a label `y` that is nonlinear in half of them. Mixed ones have six
    categories, and gaps in the numbers."""
    world, rng = np.random.default_rng(0), np.random.default_rng(seed)
    X = rng.normal(size=(rows, 20)) + shift * world.normal(size=20)
    table = pd.DataFrame(X.round(4)).add_prefix("x")
    y = np.tanh(X[:, :10] @ world.normal(size=(10, 8)) / 2) @ world.normal(size=8)
    y += (X[:, 0] > 0.5) * X[:, 1] + rng.normal(size=rows) / 2
    if columns == "mixed":
        table = table.mask(rng.random(table.shape) < 0.03)
        for name, count in zip(table.columns[14:], (2, 3, 5, 8, 20, 50), strict=True):
            levels = rng.integers(count, size=rows)
            table[name] = pd.Categorical.from_codes(levels, [f"level {i}" for i in range(count)])
            y += world.normal(size=count)[levels] / 2
    return table, y if task == "regression" else np.where(y > 0, "yes", "no")


def write_files(folder, rows, columns, task, suffix):
    """A source, a target and new rows of the target, whose labels are returned too."""
    parts = {"source": (rows, 0), "target": (TARGET_ROWS, 0.3), "new": (TARGET_ROWS, 0.3)}
    paths = [folder / f"{name}.{suffix}" for name in parts]
    for seed, (path, (count, shift)) in enumerate(zip(paths, parts.values(), strict=True), 1):
        table, y = generated(count, columns, task, shift, seed)
        table = table.assign(y=y) if path.stem == "source" else table
        getattr(table, f"to_{suffix}")(path, index=False)
    return *paths, y


def catboost(source, new, task):
    """The seconds of its fit, and its answers."""
    out = source.with_name("catboost.csv")
    seconds = subprocess.check_output([peer_python("trees"), SCRIPT, source, new, task, out])
    return float(seconds), pd.read_csv(out).answer.to_numpy()


def quality(answers, y):
    if y.dtype.kind == "f":
        return f"{1 - np.mean(np.square(answers - y)) / y.var():.3f}"
    return f"{np.mean(answers == y):.1%}"


def seconds_of(function, runs=RUNS):
    return median(measure(function, budget=0).seconds for _ in range(runs))


def real_rows(wanted):
    """A whole fit with its diagnosis and report, beside the fit of CatBoost's defaults, on the raw
    tables of the [accuracy page](accuracy.md#raw-tables). `BENCHMARK_TABLES` names their folder.
    A time is the geometric mean over the tasks.
    """
    if not (folder := os.environ.get("BENCHMARK_TABLES")):
        return
    tasks = [
        load_task(path) for path in task_files(folder) if suite_of(path.stem) in ("pair", "rest")
    ]
    groups = {
        "Up to 2,000 rows": [task for task in tasks if task.suite == "pair"],
        "10,000 to 20,000 rows": [task for task in tasks if len(task.y) > 10_000],
    }

    def of_catboost(names):
        with tempfile.TemporaryDirectory() as scratch:
            store = Path(scratch, "results")
            words = [folder, "|".join(f"^{name}$" for name in names), "catboost", store]
            subprocess.run(
                [peer_python("trees"), "-m", "benchmarks.table_peers", *words], check=True
            )
            found = dict(map(json.loads, store.read_text().splitlines()))
        return [found[name]["seconds"] for name in names]

    auto(tasks[0])  # Loads the compiled code.
    for name, group in filter(lambda each: wanted(each[0]), groups.items()):
        runs = [
            ([auto(task)["seconds"] for task in group], of_catboost([task.name for task in group]))
            for _ in range(RUNS)
        ]
        ours, theirs = np.median(runs, axis=0)
        yield {
            "Source": name,
            "Tasks": len(group),
            "`auto`, s": geometric_mean(ours),
            "CatBoost, s": geometric_mean(theirs),
            "Ratio": geometric_mean(theirs / ours),
            "Tasks where we are slower": int(np.sum(ours > theirs)),
        }


def generated_rows(wanted):
    """Generated tables of 20 columns, with a target of 5,000 rows. HTTP runs from the submission
    of a job to its end, and the CLI also uploads both Parquet files. Quality is the accuracy or R²
    on the target, ours and then CatBoost's. A million rows run once.
    """
    with service() as server:
        wait_until_warm(server)
        for rows, columns, task in GENERATED:
            if not wanted(name := f"{rows:,} {columns}{', regression' * (task == 'regression')}"):
                continue
            runs = RUNS if rows < 1_000_000 else 1
            source, target, new, y = write_files(server.folder, rows, columns, task, "parquet")
            tables = [read_table(source, ReadOptions(label="y"))], read_table(target)
            first = measure(partial(train, "auto", {}, *tables), budget=0)
            library = seconds_of(partial(train, "auto", {}, *tables), runs)
            theirs, answers = zip(*(catboost(source, new, task) for _ in range(runs)), strict=True)
            words = ["train", source, target, "--label", "y", "--model", task, "--json"]
            cli = seconds_of(partial(command, server, *words), runs)
            stored = [each["id"] for each in server.http.get("/v1/datasets").json()["items"]]
            job = {"model": task, "sources": [stored[1]], "target": stored[0]}
            http = seconds_of(lambda job=job: finish(server.http, submit(server.http, job)), runs)
            own = first.result.predict(read_table(new))
            yield {
                "Source": name,
                "Library, s": library,
                "CatBoost, s": median(theirs),
                "Ratio": median(theirs) / library,
                "HTTP, s": http,
                "CLI, s": cli,
                "MiB": round(first.mib),
                "Quality": f"{quality(own, y)} / {quality(answers[0], y)}",
            }


def journey_rows(wanted):
    """`kernelshift train` on two CSV files of 5,000 rows and then `kernelshift predict`, against a
    running service. The peer is a script that reads the source, fits CatBoost and predicts.
    """
    with service() as server:
        wait_until_warm(server)
        for columns in filter(wanted, ("numbers", "mixed")):
            source, target, new, _ = write_files(
                server.folder, 5000, columns, "classification", "csv"
            )

            def journey(source=source, target=target, new=new):
                model = f"m{time.monotonic_ns()}"
                command(server, "train", source, target, "--label", "y", "--model", model)
                command(server, "predict", model, new, "-o", "answers.csv")

            ours = seconds_of(journey)
            theirs = seconds_of(partial(catboost, source, new, "classification"))
            yield {"Columns": columns, "Ours, s": ours, "Script, s": theirs, "Ratio": theirs / ours}


TABLES = {
    "auto": Table("`auto` on real tables", real_rows),
    "auto_sizes": Table("`auto` by size and interface", generated_rows),
    "journey": Table("From two files to predictions", journey_rows),
}
