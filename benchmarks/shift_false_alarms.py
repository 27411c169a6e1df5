"""How often the default shift test reports a shift where there is none, at alpha 0.05.

python -m benchmarks.shift_false_alarms [--draws 2000] [--cases discrete]

The standard error is 0.5 points at 2,000 draws. A stream's two samples are consecutive stretches of
one autoregression. At an autocorrelation of 0.99, a stretch has only about five independent rows,
and the test raises about three times too many alarms.
"""

import argparse

import numpy as np

from benchmarks.common import print_table
from benchmarks.shift_run_length import autoregressive
from kernelshift import mmd_test

COLUMNS = 5


def continuous(rng, rows):
    return rng.lognormal(size=(2, rows, COLUMNS)) @ np.tri(COLUMNS)


def discrete(rng, rows):
    return rng.binomial([1, 1, 1, 3, 5], [0.02, 0.1, 0.5, 0.3, 0.5], size=(2, rows, COLUMNS))


def shared_duplicates(rng, rows):
    """Both samples are drawn, with replacement, from one small pool."""
    return rng.choice(continuous(rng, rows // 2)[0], size=(2, rows))


def copied_rows(rng, rows):
    """Each sample holds 1 to 4 copies of each of its own rows."""
    return [Z.repeat(rng.integers(1, 5, len(Z)), axis=0) for Z in continuous(rng, rows // 2)]


def few_copied_rows(rng, rows):
    return [np.vstack([Z, Z[: rng.integers(rows // 8)]]) for Z in continuous(rng, rows)]


def unequal_sizes(rng, rows):
    X, Y = continuous(rng, 3 * rows)
    return X, Y[: rows // 8]


def stretches(rows, columns, rho, noise=0.0):
    """Two stretches of one stream, one after the other."""

    def draw(rng, _=None):
        stream = autoregressive(columns, rho)(rng, 2 * rows + 1000)[1000:]
        return np.split(stream + rng.normal(0, noise, stream.shape), 2)

    return draw


STREAMS = {
    "stream_0.3": stretches(300, 5, 0.3),
    "stream_0.8": stretches(500, 10, 0.8),
    "stream_0.95": stretches(500, 5, 0.95),
    "stream_0.99": stretches(1000, 5, 0.99),
    "stream_0.95_noisy": stretches(1000, 5, 0.95, noise=1),
}
CASES = STREAMS | {
    case.__name__: case
    for case in (
        continuous,
        discrete,
        shared_duplicates,
        copied_rows,
        few_copied_rows,
        unequal_sizes,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    table = []
    for name in arguments.cases:
        rng = np.random.default_rng(list(name.encode()))
        results = [
            mmd_test(*CASES[name](rng, arguments.rows), features=True, random_state=seed)
            for seed in range(arguments.draws)
        ]
        overall = np.mean([result.shifted for result in results])
        by_column = np.mean([result.features[0].shifted for result in results])
        table.append({"rows": name, "overall %": 100 * overall, "any column %": 100 * by_column})
    print_table(table)


if __name__ == "__main__":
    main()
