"""A monitor's average run length without a shift, and its delay after one.

python -m benchmarks.shift_run_length [--references 30] [--cases independent gas]

The delay is the median number of rows until the alarm. The threshold's allowance for a long window
was fitted on other draws of some of these shapes. On autocorrelated streams the monitor errs on the
quiet side, and takes longer to alarm. It never notices the step from gas batch 4 to batch 5.
"""

import argparse

import numpy as np
from scipy.signal import lfilter

from benchmarks.common import DATA, load_domain, print_table
from kernelshift import DriftMonitor
from kernelshift.tables import Encoded, Table, concat, read_table

PIECE = 250


def independent(columns):
    return lambda rng, rows: rng.normal(size=(rows, columns))


def autoregressive(columns, rho=0.8):
    def draw(rng, rows):
        noise = rng.normal(scale=np.sqrt(1 - rho**2), size=(rows + 100, columns))
        return lfilter([1], [1, -rho], noise, axis=0)[100:]

    return draw


def skewed(rng, rows):
    return rng.lognormal(size=(rows, 5)) @ np.tri(5) * np.logspace(0, 4, 5)


def discrete(rng, rows):
    return rng.binomial([1, 1, 3, 5], [0.05, 0.5, 0.3, 0.5], size=(rows, 4)).astype(float)


# The reference, the stream, the reference's rows, the window and the run length asked for.
CASES = {
    "independent, 1 column": (independent(1), independent(1), 2000, 50, 2000),
    "independent, 10 columns": (independent(10), independent(10), 2000, 50, 2000),
    "independent, 100 columns": (independent(100), independent(100), 1000, 50, 2000),
    "independent, skewed": (skewed, skewed, 1000, 50, 2000),
    "independent, discrete": (discrete, discrete, 1000, 50, 2000),
    "independent, short": (independent(5), independent(5), 500, 20, 200),
    "independent, small reference": (independent(5), independent(5), 300, 50, 1000),
    "independent, long window": (independent(5), independent(5), 2000, 200, 2000),
    "defaults": (independent(10), independent(10), 2000, 50, 50_000),
    "autocorrelated stream, 1 column": (independent(1), autoregressive(1), 1000, 50, 2000),
    "autocorrelated stream, 10 columns": (independent(10), autoregressive(10), 1000, 50, 2000),
    "autocorrelated stream, 100 columns": (independent(100), autoregressive(100), 1000, 50, 2000),
    "autocorrelated stream, short": (independent(5), autoregressive(5), 500, 20, 500),
    "autocorrelated both, 1 column": (autoregressive(1), autoregressive(1), 1000, 50, 2000),
    "autocorrelated both, 10 columns": (autoregressive(10), autoregressive(10), 1000, 50, 2000),
    "autocorrelated both, short": (autoregressive(5), autoregressive(5), 500, 20, 500),
}


def run_length(monitor, stream):
    """Rows until the first alarm; all of them if there is none."""
    monitor.reset()
    for start in range(0, len(stream), PIECE):
        # Naming an alarm's columns would take most of the time.
        seen = monitor.observe_encoded(Encoded(stream[start : start + PIECE]), may_alarm=False)
        if seen.is_alarming.any():
            return start + seen.is_alarming.argmax() + 1
    return len(stream)


def measure(name, references, runs):
    draw_reference, draw_stream, rows, window, asked = CASES[name]
    rng = np.random.default_rng(list(name.encode()))
    lengths, delays = [], []
    for seed in range(references):
        reference = draw_reference(rng, rows)
        monitor = DriftMonitor(reference, window, asked, random_state=seed)
        # Cutting runs off lowers their mean, by under 1% if the run length is as asked.
        lengths.append([run_length(monitor, draw_stream(rng, 10 * asked)) for _ in range(runs)])
        stream = draw_stream(rng, 4 * window + 1000)
        stream[4 * window :] += reference.std(axis=0)
        delays.append(run_length(monitor, stream) - 4 * window)
    by_reference = np.mean(lengths, axis=1) / asked
    return {
        "stream": name,
        "reference": rows,
        "window": window,
        "asked": asked,
        "run length / asked": by_reference.mean(),
        "standard error": by_reference.std(ddof=1) / np.sqrt(references),
        "median delay": int(np.median([delay for delay in delays if delay > 0])),
    }


def gas():
    """Each batch dealt at random into a reference and a stream, both in file order."""
    rng = np.random.default_rng(0)
    batches = {n: load_domain(f"gas_drift/batch0{n}")[0] for n in (1, 2, 3, 4, 5, 6, 8, 9)}
    numbers = list(batches)
    for number, following in zip(numbers, [*numbers[1:], None], strict=True):
        X, alarms = batches[number], 0
        for _ in range(5):
            own = rng.random(len(X)) < 0.5
            alarms += DriftMonitor(X[own]).observe(X[~own]).alarm is not None
        row = {"batch": number, "rows": len(X), "false alarms in 5": alarms}
        monitor = DriftMonitor(X)
        for order, arrange in (("in file order", np.asarray), ("shuffled", rng.permutation)):
            monitor.reset()
            alarm = following and monitor.observe(arrange(batches[following])).alarm
            row[f"next batch {order}"] = alarm.row if alarm else "none" if following else ""
        yield row


def real(asked=500, references=20):
    """Shuffled real rows: some are the reference, and the others the stream."""
    rng = np.random.default_rng(0)
    adult = read_table(DATA / "adult" / "adult.csv.gz")
    sentences = concat([read_table(path) for path in sorted(DATA.glob("sentences/*.csv"))])
    sets = {"adult": adult, "sentences": sentences}
    sets |= {
        name: load_domain(name)[0] for name in ("mnist_usps/mnist", "wine/white", "spam/a_u00")
    }
    for name, data in sets.items():
        take = data.take if isinstance(data, Table) else data.__getitem__
        alarms = rows = 0
        for _ in range(references):
            order = rng.permutation(len(data) if isinstance(data, Table) else data.shape[0])
            monitor = DriftMonitor(take(order[:1000]), 25, asked)
            stream = monitor.encoder.encode(take(order[1000:5000]))
            while len(stream) and (alarm := monitor.observe_encoded(stream[:2000]).alarm):
                alarms, rows, stream = alarms + 1, rows + alarm.row, stream[alarm.row :]
                monitor.reset()
            rows += monitor.seen
        yield {"rows": name, "alarms": alarms, "rows per alarm / asked": rows / alarms / asked}


def readings(rng, rows, columns):
    """A table of one category and otherwise numbers, which have gaps in one cell of a hundred."""
    numbers = rng.normal(20, 5, (rows, columns - 1)).round(2)
    numbers[rng.random(numbers.shape) < 0.01] = np.nan
    table = {f"n{i}": values for i, values in enumerate(numbers.T)}
    return table | {"line": rng.choice(["north", "south", "east"], rows, p=[0.5, 0.3, 0.2])}


# The column, what becomes of its values, and the cause that an alarm should name.
FAULTS = {
    "dead": ("n0", lambda values: np.nan * values, "gaps"),
    "stuck": ("n0", lambda values: np.full(len(values), 20.5), "stuck"),
    "re-coded category": ("line", lambda values: np.char.add("L-", values), "unseen"),
    "re-coded number": ("n0", lambda values: 1.8 * values + 32, "moved"),
    "moved by 1 sd": ("n0", lambda values: values + 5, "moved"),
}


def delay(monitor, columns, fault, rng, patience=2000):
    """Rows from a fault to its alarm, and whether that named column and cause. None if early."""
    name, change, cause = FAULTS[fault]
    before, after = (readings(rng, n, columns) for n in (rng.integers(200, 400), patience))
    monitor = monitor.resumed()
    if monitor.observe(before).alarm:
        return None
    start, alarm = monitor.seen, monitor.observe(after | {name: change(after[name])}).alarm
    if not alarm:
        return patience, False
    return alarm.row - start, (alarm.columns[0].name, alarm.columns[0].cause) == (name, cause)


def faults(references=10, runs=10, quiet_rows=500_000):
    """One faulty column among 10 and among 100, with the default settings."""
    for columns in (10, 100):
        rng = np.random.default_rng(columns)
        monitors = [DriftMonitor(readings(rng, 2000, columns)) for _ in range(references)]
        alarms = rows = 0
        for monitor in monitors:
            stream = monitor.encoder.encode(readings(rng, quiet_rows, columns))
            while len(stream):
                alarm = monitor.observe_encoded(stream[:5000]).alarm
                used = (
                    alarm.row - monitor.seen + len(stream[:5000]) if alarm else len(stream[:5000])
                )
                alarms, rows, stream = alarms + bool(alarm), rows + used, stream[used:]
                if alarm:
                    monitor.reset()
        for fault in FAULTS:
            found = [delay(monitor, columns, fault, rng) for monitor in monitors * runs]
            delays, named = np.transpose([each for each in found if each])
            yield {
                "columns": columns,
                "fault": fault,
                "median delay": int(np.median(delays)),
                "longest": int(delays.max()),
                "named, %": 100 * named.mean(),
                "false alarms": alarms,
                "rows per false alarm": rows // max(alarms, 1),
            }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--references", type=int, default=30)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--cases", nargs="+", default=[""], help="beginnings of case names")
    arguments = parser.parse_args()
    if names := [name for name in CASES if name.startswith(tuple(arguments.cases))]:
        print_table([measure(name, arguments.references, arguments.runs) for name in names])
    for table in (real, gas, faults):
        if table.__name__.startswith(tuple(arguments.cases)):
            print_table(list(table()))


if __name__ == "__main__":
    main()
