"""Which rows the service marks as unfamiliar: ordinary target rows, and a dead sensor's zeros."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import load_domain, print_table
from kernelshift.tables import as_table
from kernelshift.training import train
from tests.server.models import metric, register
from tests.server.process import running

PAIRS = [
    ("gas_drift/batch01", "gas_drift/batch02"),
    ("gas_drift/batch06", "gas_drift/batch08"),
    ("gas_drift/batch08", "gas_drift/batch09"),
    ("wine/red", "wine/white"),
    ("mnist_usps/mnist", "mnist_usps/usps"),
    ("usps/test", "usps/train"),
]


def measure(http, name, source, target, method):
    """Half of the target is given to training, without labels; the other half is new."""
    (X, y), X_new = load_domain(source), load_domain(target)[0]
    known, new = np.array_split(np.random.default_rng(0).permutation(X_new), 2)
    register(http, name, train(method, {}, [as_table(X, labels=y)], as_table(known)))

    def predict(rows):
        return http.post(f"/v1/models/{name}/predict", json={"rows": rows.tolist()}).json()

    ordinary, dead = predict(new), predict(np.zeros_like(new[:1]))
    wrong_unit = predict(new[:200] * 10)
    partly_dead = predict(new[:200] * (np.arange(new.shape[1]) >= new.shape[1] // 4))
    marked = sum(sum(reply["unfamiliar"]) for reply in (ordinary, dead, wrong_unit, partly_dead))
    assert metric(http, "kernelshift_unfamiliar_rows_total", model=name) == marked
    return {
        "Source, target": f"{source}, {target.partition('/')[2]}",
        "Method": method,
        "New target rows": f"{np.mean(ordinary['unfamiliar']):.1%}",
        "Those times 10": f"{np.mean(wrong_unit['unfamiliar']):.0%}",
        "With a quarter of the columns 0": f"{np.mean(partly_dead['unfamiliar']):.0%}",
        "All-zero row": "yes" if dead["unfamiliar"][0] else "no",
        "Its top probability": max(dead["probabilities"][0]),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with running(folder) as server:
            cases = [(*pair, method) for pair in PAIRS for method in ("svm", "svm_mmd")]
            print_table([measure(server.http, f"m{i}", *case) for i, case in enumerate(cases)])
