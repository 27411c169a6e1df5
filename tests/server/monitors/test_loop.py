"""The whole loop on handwritten digits (Alpaydin and Kaynak, 1998), which scikit-learn ships."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

from tests.server.models import upload
from tests.server.monitors.test_monitors import create, read
from tests.server.monitors.test_outcomes import tell
from tests.server.process import wait_until
from tests.server.training import finish, submit

PIXELS, DIGITS = load_digits(return_X_y=True)
ORDER = np.random.default_rng(0).permutation(len(DIGITS))
NAMES = [f"pixel{i}" for i in range(64)]


def scans(rows, is_inverted=False):
    pixels = 16 - PIXELS[rows] if is_inverted else PIXELS[rows]
    return [
        {"id": f"scan-{row:04}", **dict(zip(NAMES, values, strict=True))}
        for row, values in zip(rows, pixels.tolist(), strict=True)
    ]


def bins(rows, low=(0, 1, 2, 3, 4)):
    return np.where(np.isin(DIGITS[rows], low), "low", "high").tolist()


@pytest.mark.parametrize("change", ["the scanner", "what the labels mean"])
def test_a_fall_is_caught_and_repaired(make_client, receiver, change):
    client = make_client(webhook_url=receiver.url)
    old, calm, later, last = np.split(ORDER, [500, 750, 1450])
    is_inverted = change == "the scanner"
    meaning = {} if is_inverted else {"low": (0, 1, 2, 7, 9)}

    def serve(rows):
        return client.post("/v1/models/m/predict", json={"rows": rows}).json()["labels"]

    def report(rows, labels):
        return tell(client, [{"id": r["id"], "bin": y} for r, y in zip(rows, labels, strict=True)])

    source = {name: [row[name] for row in scans(old)] for name in ("id", *NAMES)}
    source = upload(client, source | {"bin": bins(old)}, label="bin")
    finish(client, submit(client, {"model": "m", "sources": [source]}))
    assert create(client, model="m", expected_run_length=50_000)["identifier"] == "id"

    accuracy = np.mean(np.equal(serve(scans(calm)), bins(calm)))
    assert report(scans(calm), bins(calm))["matched"] == 250
    (figures,) = read(client)["performance"]["versions"]
    assert (figures["estimate"], read(client)["state"]) == (pytest.approx(accuracy), "ok")

    assert client.patch("/v1/monitors/w", json={"retrain": True, "retrain_rows": 600}).is_success
    serve(rows := scans(later, is_inverted))
    wait_until(lambda: read(client)["seen"] == 950)
    if is_inverted:  # Without labels, the first candidate can do little.
        finish(client, wait_until(lambda: read(client)["alarms"][0]["job"]))
    report(rows, bins(later, **meaning))

    alarms = wait_until(lambda: (found := read(client)["alarms"])[-1]["job"] and found)
    assert [each["kind"] for each in alarms] == ["shift"] * is_inverted + ["performance"]
    assert alarms[-1]["performance"]["high"] < 0.7 < 0.9 < accuracy
    number = finish(client, alarms[-1]["job"])["result"]["version"]

    (event,) = wait_until(lambda: [b for b in receiver.bodies if b.get("version") == number])
    comparison = read(client)["alarms"][-1]["retraining"]["comparison"]
    assert (event["event"], event["comparison"]) == ("candidate", comparison)
    assert comparison["difference"]["low"] > 0.25
    assert "scan-" not in str(receiver.bodies)

    assert client.put("/v1/models/m/aliases/production", json={"version": number}).is_success
    serve(rows := scans(last, is_inverted))
    report(rows, bins(last, **meaning))
    figures = read(client)["performance"]["versions"][-1]
    assert (figures["version"], figures["rows"], read(client)["state"]) == (number, 347, "ok")
    assert figures["estimate"] > 0.88
