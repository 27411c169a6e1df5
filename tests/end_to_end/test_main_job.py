"""The main job against a real server: upload, test the shift, train, look up, predict, restart."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

from tests.server.models import upload
from tests.server.process import Server


@pytest.fixture
def server(tmp_path):
    server = Server(tmp_path / "server.log", data_dir=tmp_path / "data").start()
    yield server
    server.close()


def pixels(X):
    return {f"pixel {i}": values for i, values in enumerate(X.T.tolist())}


def run_main_job(server, source, labels, target, truth):
    """Accuracy on the target: of a plain SVM, and with the MMD constraint."""
    http = server.http
    source_id = upload(http, pixels(source) | {"digit": labels}, label="digit")
    target_id = upload(http, pixels(target))

    samples = {"a": {"dataset": source_id}, "b": {"dataset": target_id}}
    assert http.post("/v1/mmd", json=samples).json()["shifted"]

    for number, method in enumerate(["svm", "svm_mmd"], 1):
        request = {"model": "digits", "sources": [source_id], "target": target_id, "promote": True}
        job = http.post("/v1/jobs", json=request | {"method": method}).headers["Location"]
        ended = http.get(job, params={"wait": 300}, timeout=310).json()
        assert ended["state"] == "succeeded", ended
        assert (ended["result"]["model"], ended["result"]["version"]) == ("digits", number)
        before = http.post("/v1/models/digits/predict", json={"rows": target.tolist()}).json()
        assert before["version"] == number

    version = http.get("/v1/models/digits").json()
    assert (version["method"], version["aliases"]) == ("svm_mmd", ["production"])
    assert [used["id"] for used in version["datasets"]] == [source_id, target_id]

    assert http.delete(f"/v1/datasets/{source_id}").is_success
    server.kill()
    server.start()
    assert http.post("/v1/models/digits/predict", json={"rows": target.tolist()}).json() == before

    labelled = {"dataset": upload(http, pixels(target) | {"digit": truth}, label="digit")}
    plain, adapted = (
        http.post(f"/v1/models/digits:{number}/evaluate", json=labelled).json()["accuracy"]
        for number in (1, 2)
    )
    assert adapted == pytest.approx(np.mean(before["labels"] == truth))
    return plain, adapted


def test_bundled_digits_adapt_to_a_smudge(server):
    X, y = load_digits(return_X_y=True)
    X, y = X[np.isin(y, [4, 7])], y[np.isin(y, [4, 7])]
    toward_seven = X[y == 7].mean(axis=0) - X[y == 4].mean(axis=0)
    smudge = 1.5 * toward_seven * (np.arange(64) < 24)  # On the top three rows of pixels.

    plain, adapted = run_main_job(server, X[::2], y[::2], X[1::2] + smudge, y[1::2])

    assert adapted >= 0.95
    assert adapted > plain


@pytest.mark.slow
def test_usps_4_against_7_adapts_to_4_against_9(server, domain):
    (X, y), (X_new, y_new) = domain("usps/train"), domain("usps/test")
    source, target = np.isin(y, [4, 7]), np.isin(y_new, [4, 9])
    truth = np.where(y_new[target] == 9, 7, 4)

    plain, adapted = run_main_job(server, X[source], y[source], X_new[target], truth)

    assert adapted >= 0.93
    assert plain < 0.85
