"""AESVM beside the full fit: `python -m benchmarks.extreme_points [ROWS]`.

AESVM's time includes finding the points. It pays only with few columns and overlapping classes.
"""

import sys
from functools import partial

from sklearn.datasets import make_classification, make_moons

from benchmarks.common import best_time, print_hardware, print_table
from kernelshift import MultiSourceSVC

TEST_ROWS = 20_000


def cases(rows):
    def clusters(columns):
        return make_classification(
            rows, columns, n_informative=columns, n_redundant=0, flip_y=0.1, random_state=0
        )

    yield "moons, overlapping", *make_moons(rows, noise=0.35, random_state=0)
    yield "moons, separate", *make_moons(rows, noise=0.1, random_state=0)
    for columns in (3, 5, 10):
        yield f"clusters, {columns} columns", *clusters(columns)


def main(rows):
    table = []
    for compress in (True, False):  # Loads the compiled code.
        MultiSourceSVC(compress=compress).fit(*make_moons(5000, noise=0.3, random_state=0))
    for name, X, y in cases(rows + TEST_ROWS):
        row = {"data": name}
        for label, compress in [("full", False), ("AESVM", True), ("auto", "auto")]:
            model = MultiSourceSVC(C=10, compress=compress)
            row[f"{label}, s"], _ = best_time(partial(model.fit, X[:rows], y[:rows]), 1)
            if compress == "auto":
                row["auto compresses"] = "yes" if model.report_["compressed"] else "no"
                continue
            row[f"{label}, %"] = f"{100 * model.score(X[rows:], y[rows:]):.2f}"
            if compress:
                row["rows kept, %"] = 100 * model.report_["rows_kept"] / rows
        table.append(row)
    print_table(table)


if __name__ == "__main__":
    print_hardware()
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 50_000)
