"""Small trained models, and putting them in a service without a training process."""

import io
from functools import cache

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from kernelshift.model import save
from kernelshift.tables import as_table
from kernelshift.training import train

COLUMNS = ["a", "b", "c"]


def numbers(rows=120, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, 3))


@cache
def numeric_model(classes=("no", "yes"), columns=tuple(COLUMNS), by=0):
    """The class rises with column number `by`."""
    X = numbers()
    edges = np.quantile(X[:, by], np.linspace(0, 1, len(classes) + 1)[1:-1])
    labels = [classes[i] for i in np.searchsorted(edges, X[:, by])]
    table = as_table(dict(zip(columns, X.T, strict=True)) | {"y": labels}, label="y")
    return train("svm", {}, [table], None)


def records(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    return [
        {"id": f"r{seed}-{i:05}", "length": rng.normal(), "colour": str(rng.choice(["red", "blü"]))}
        for i in range(rows)
    ]


@cache
def mixed_model():
    rows = [
        r | {"y": "007" if r["colour"] == "red" and r["length"] > -1 else "x"} for r in records()
    ]
    return train("svm", {}, [as_table(rows, label="y")], None)


def model_file(model):
    file = io.BytesIO()
    save(model, file)
    return file.getvalue()


def register(client, name="m", model=None, **query):
    content = model_file(model or numeric_model())
    reply = client.post(f"/v1/models/{name}/versions", content=content, params=query)
    assert reply.status_code == 201, reply.text
    return reply.json()


def csv_text(columns):
    lines = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


def upload(client, columns, **query):
    """Store a dict of columns as a dataset. Returns its id."""
    reply = client.post("/v1/datasets", content=csv_text(columns), params={"name": "d.csv"} | query)
    assert reply.status_code == 201, reply.text
    return reply.json()["id"]


def named(X):
    return dict(zip(COLUMNS, X.T.tolist(), strict=True))


def metric(client, name, **labels):
    """The sum of a metric's samples that have these labels."""
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())
