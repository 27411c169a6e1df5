"""Outcomes: the alarm on performance by simulation, a large join, and what the log costs serving.

python -m benchmarks.outcomes alarms [FOLDER of table tasks]
python -m benchmarks.outcomes join [--answers N] [--outcomes N]
python -m benchmarks.outcomes logging    (needs `wrk` on the path)

A delay is the median number of answers until the alarm. The alarm is cautious, so a fall of a few
points shows in the monitor's ranges long before it raises one. The ranges' coverage is checked in
tests/core/evaluate/test_ranges.py. The log's cost to serving is about as small as the difference
between two runs.
"""

import argparse
import resource
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import expit

from kernelshift.evaluate.fall import Outcomes, fall_start
from kernelshift.evaluate.promise import OwnModel

ARRIVALS = {
    "all": lambda truth, answers, luck: luck < 2,
    "a random fifth": lambda truth, answers, luck: luck < 0.2,
    "only positives": lambda truth, answers, luck: truth == "yes",
    "only flagged rows": lambda truth, answers, luck: answers == "yes",
}
LOOK_EVERY = 25
BLOCK = 500_000


def answered(rng, rows, flipped=0.0):
    """A calibrated model of about 87% accuracy. In the later half, some labels may be `flipped`."""
    chance = expit(rng.normal(-1.5, 3, rows))
    is_yes = (rng.random(rows) < chance) ^ (
        rng.random(rows) < flipped * (np.arange(rows) >= rows / 2)
    )
    return np.where(is_yes, "yes", "no"), np.where(chance > 0.5, "yes", "no"), chance


def first_alarm(seed, arrival, rows, *, flipped=0.0, run_length=50_000):
    """At which answer the alarm is raised and to which it dates the fall, or None."""
    rng = np.random.default_rng(seed)
    model = OwnModel(*answered(rng, 1000))
    truth, answers, chance = answered(rng, rows, flipped)
    doubt = model.said(answers, chance).expected_loss
    place = np.flatnonzero(ARRIVALS[arrival](truth, answers, rng.random(rows)))
    known = Outcomes((truth != answers)[place], doubt[place], truth[place], place)
    return raised_at(known, model.promise, run_length)


def raised_at(known, promise, run_length):
    for count in range(LOOK_EVERY, len(known.place) + 1, LOOK_EVERY):
        so_far = Outcomes(*(field[:count] for field in known))
        if (start := fall_start(so_far, promise, run_length)) is not None:
            return known.place[count - 1], known.place[start]
    return None


def alarms():
    print(
        "| Outcomes | False alarms in 100 x 10,000 answers | Answers to alarm: 10% flipped | 30% |"
    )
    for arrival in ARRIVALS:
        false = sum(first_alarm(seed, arrival, 10_000) is not None for seed in range(100))
        cells = []
        for flipped in (0.1, 0.3):
            found = [first_alarm(seed, arrival, 10_000, flipped=flipped) for seed in range(30)]
            delays = [each[0] - 5000 if each else np.inf for each in found]
            cells.append(f"{np.median(delays):,.0f} ({np.isfinite(delays).mean():.0%} found)")
        print(f"| {arrival} | {false} | {' | '.join(cells)} |", flush=True)


def on_real_tables(folder):
    """Each task's test rows are the stream. Then a third of the later half get new labels."""
    from benchmarks.auto_tasks import load_task, task_files
    from kernelshift import AutoAdaptSVC
    from kernelshift.evaluate.promise import Promise
    from kernelshift.tables.cells import as_text

    rng, results = np.random.default_rng(0), []
    for task in map(load_task, task_files(folder, "same|--", "classification")):
        if len(task.y) > 20_000:
            continue
        model = AutoAdaptSVC(random_state=0).fit(task.X, task.y, X_target=task.X_target).model_
        promise, order = Promise.of(model), rng.permutation(len(task.y_test))
        said = promise.said(model.infer(model.encoder.encode(task.X_test)))
        answers, doubt = said.answers[order], said.expected_loss[order]
        truth = np.array(list(map(as_text, np.asarray(task.y_test).tolist())))[order]
        changed = np.where(
            rng.random(len(truth)) < (np.arange(len(truth)) > len(truth) / 2) / 3,
            rng.choice(np.unique(truth), len(truth)),
            truth,
        )
        raised = [
            raised_at(Outcomes(answers != y, doubt, y, np.arange(len(y))), promise, 50_000)
            for y in (truth, changed)
        ]
        rows = "1,000 or more" if len(truth) >= 1000 else "fewer"
        is_kept = np.mean(answers == truth) >= model.report["expected"]["low"]
        results.append((rows, bool(is_kept), *(each is not None for each in raised)))
    print(
        "Rows, accuracy as promised, alarm, alarm after the change:",
        *sorted(Counter(results).items()),
        sep="\n",
    )


def join(answers, outcomes):
    """The log is written directly. The outcomes go through the API, as a CSV file."""
    import pyarrow as pa
    import pyarrow.csv
    from fastapi.testclient import TestClient

    from kernelshift_server.main import create_app
    from kernelshift_server.monitors.log import entries
    from kernelshift_server.monitors.service import get_monitor
    from kernelshift_server.settings import Settings

    def names(numbers):
        return pa.compute.binary_join_element_wise("c", pa.array(numbers).cast(pa.string()), "-")

    def as_csv(**columns):
        pa.csv.write_csv(pa.table(columns), sink := pa.BufferOutputStream())
        return sink.getvalue().to_pybytes()

    rng = np.random.default_rng(0)
    with (
        tempfile.TemporaryDirectory() as folder,
        TestClient(
            create_app(Settings(data_dir=Path(folder))), "http://127.0.0.1", client=("127.0.0.1", 1)
        ) as http,
    ):
        truth, said, chance = answered(rng, 2000)
        table = as_csv(id=names(range(2000)), x=rng.normal(size=2000), said=said, p=chance, y=truth)
        dataset = http.post("/v1/datasets?name=a.csv&label=y", content=table).json()["id"]
        monitor = {"name": "m", "dataset": dataset, "answer": "said", "probability": "p"}
        http.post("/v1/monitors", json=monitor).raise_for_status()

        services, known, first = http.app.services, [], time.time_ns() - answers
        for start in range(0, answers, BLOCK):
            numbers = np.arange(start, min(start + BLOCK, answers))
            truth, said, chance = answered(rng, len(numbers))
            doubt = np.minimum(chance, 1 - chance)
            rows = entries(names(numbers), first + numbers, said, expected_loss=doubt)
            with services.database.transaction() as db:
                db.add(services.log.store(db, get_monitor(db, "m").id, "answers", None, rows))
            chosen = rng.permutation(len(numbers))[: len(numbers) * outcomes // answers]
            known.append((numbers[chosen], truth[chosen]))
        numbers, truth = map(np.concatenate, zip(*known, strict=True))
        body = as_csv(id=names(numbers), y=truth)

        started = time.perf_counter()
        reply = http.post("/v1/monitors/m/outcomes", content=body).raise_for_status().json()
        print(f"Acknowledged after {time.perf_counter() - started:.1f} s: {reply}")
        while not (found := http.get("/v1/monitors/m").json()["performance"])["is_current"]:
            time.sleep(0.1)
        print(f"Joined after {time.perf_counter() - started:.1f} s: {found['versions']}")
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"Peak memory, the making of the data included: {peak:.2f} GiB")


def logging():
    """Runs without a monitor, with one, and with one that logs take turns on one server."""
    from benchmarks import serving
    from kernelshift.tables import as_table
    from kernelshift.training import train
    from tests.server.models import register
    from tests.server.process import running

    X, y = serving.problem(3300)
    table = {"id": [f"c-{i:05}" for i in range(len(y))]} | serving.columns(X, y)
    model = train("svm", serving.PARAMS, [as_table(table, label="y")], None)
    monitors = {"no monitor": None, "no log": {"identifier": None}, "log": {"identifier": "id"}}
    with (
        tempfile.TemporaryDirectory() as folder,
        running(Path(folder), api_key=serving.KEY) as server,
    ):
        register(server.http, model=model)
        serving.wait_for_warm_up(server)
        for count, connections in serving.CONNECTIONS.items():
            rows = [{name: table[name][i] for name in list(table)[:-1]} for i in range(count)]
            rates, url = {name: [] for name in monitors}, f"{server.url}/v1/models/m/predict"
            for name, settings in list(monitors.items()) * 5:
                if settings:
                    request = {"name": "w", "model": "m"} | settings
                    server.http.post("/v1/monitors", json=request).raise_for_status()
                for seconds in (1, 4):
                    rate, _ = serving.load_test(
                        Path(folder), url, {"rows": rows}, connections, seconds
                    )
                rates[name].append(rate)
                if name == "log":
                    server.http.get("/v1/monitors/w/log")  # This writes what still waits.
                    found = server.http.get("/v1/monitors/w").json()["performance"]
                server.http.delete("/v1/monitors/w")
            medians = {name: round(float(np.median(each)), 1) for name, each in rates.items()}
            logged, skipped = found["versions"][0]["answers"], found["skipped"]
            print(
                f"{count}-row requests a second: {medians}; {logged:,} logged, {skipped:,} skipped"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["alarms", "join", "logging"])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--answers", type=int, default=10_000_000)
    parser.add_argument("--outcomes", type=int, default=1_000_000)
    arguments = parser.parse_args()
    large_join = partial(join, arguments.answers, arguments.outcomes)
    {"alarms": alarms, "join": large_join, "logging": logging}[arguments.part]()
    if arguments.folder:
        on_real_tables(arguments.folder)
