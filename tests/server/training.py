"""Uploading made-up data and training on it, through any HTTP client."""

import numpy as np

COLUMNS = 8


def blobs(rows, *, shift=0.0, gap=3.0, seed=0):
    """Two classes, `gap` apart in the first column; `shift` moves the second."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(rows, COLUMNS)), np.arange(rows) % 2
    X[:, 0] += gap * y
    X[:, 1] += shift
    return X, y


def as_csv(X, y=None):
    header = [f"x{i}" for i in range(X.shape[1])]
    rows = [[f"{value:.5f}" for value in row] for row in X]
    if y is not None:
        header, rows = [*header, "y"], [[*row, str(c)] for row, c in zip(rows, y, strict=True)]
    return "\n".join(",".join(row) for row in [header, *rows])


def upload(http, X, y=None):
    params = {"name": "data.csv"} | ({} if y is None else {"label": "y"})
    response = http.post("/v1/datasets", params=params, content=as_csv(X, y))
    assert response.status_code == 201, response.text
    return response.json()["id"]


def quick_job(http, rows=200):
    """The body of a job that takes a moment."""
    source, target = upload(http, *blobs(rows)), upload(http, blobs(rows, shift=2, seed=1)[0])
    return {"model": "blobs", "sources": [source], "target": target, "method": "svm_mmd"}


def hard_job(http, rows):
    """The body of a job whose classes overlap, which keeps the solver busy."""
    source = upload(http, *blobs(rows, gap=0.5))
    return {"model": "blobs", "sources": [source], "method": "svm", "params": {"C": 1000}}


def submit(http, body, **changes):
    response = http.post("/v1/jobs", json=body | changes)
    assert response.status_code == 202, response.text
    return response.json()["id"]


def get_job(http, job_id, wait=0):
    response = http.get(f"/v1/jobs/{job_id}", params={"wait": wait})
    assert response.status_code == 200, response.text
    return response.json()


def finish(http, job_id, state="succeeded"):
    job = get_job(http, job_id, wait=110)
    assert job["state"] == state, job
    return job


def version_numbers(http, model="blobs"):
    response = http.get(f"/v1/models/{model}/versions", params={"limit": 1000})
    items = [] if response.status_code == 404 else response.json()["items"]
    return sorted(item["version"] for item in items)


def predict(http, ref="blobs"):
    """The answer for one clear row of each class."""
    rows = np.zeros((2, COLUMNS))
    rows[:, 0], rows[:, 1] = (-0.5, 3.5), 1
    response = http.post(f"/v1/models/{ref}/predict", json={"rows": rows.tolist()})
    assert response.status_code == 200, response.text
    return response.json()
