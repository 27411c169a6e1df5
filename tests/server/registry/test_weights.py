# ruff: noqa: F811
import hashlib
import io
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernelshift import AutoAdaptSVC, load
from kernelshift.tables.sentences.runtime import Runtime
from kernelshift_server.platform.backup import backup, restore
from kernelshift_server.serving import shadow
from kernelshift_server.settings import Settings
from tests.server.backends import embedded_only
from tests.server.models import metric, model_file, register, upload
from tests.server.process import wait_until
from tests.server.training import finish, submit
from tests.texts import (  # noqa: F401
    BAD,
    GOOD,
    default_model,
    reviews,
    tiny_model,
    token_vectors,
    write_model,
)

X, y = reviews()
X_new, y_new = reviews(domain="target", seed=1)
ROWS = X_new.to_dict("records")


def fitted(**params):
    return AutoAdaptSVC(**params).fit(X, y, X_target=X_new).model_


def scores(client, ref="m", rows=ROWS):
    return client.post(f"/v1/models/{ref}/predict", json={"rows": rows}).json()["scores"]


def dataset(client, X, y):
    return upload(client, {"review": X.review, "y": y}, label="y")


def trained(client, **params):
    target = upload(client, {"review": X_new.review})
    body = {"model": "m", "sources": [dataset(client, X, y)], "target": target, "params": params}
    finish(client, submit(client, body))
    return client.get("/v1/models/m@latest").json()


def stored_weights(client):
    storage = client.app.services.storage
    return storage.fs.find(f"{storage.root}/weights")


def test_versions_share_their_weights_and_download_with_them(tiny_model, make_client):
    client, model = make_client(), fitted()

    versions = [register(client, name, model) for name in "mn"]

    assert versions[0]["text_model"] == model.text_model
    assert len(stored_weights(client)) == 1
    client.delete("/v1/models/n/aliases/production")
    assert client.delete("/v1/models/n:1").status_code == 204
    content = client.get("/v1/models/m/artifact").content
    assert content == model_file(model)
    assert versions[0]["size"] == len(content)
    assert versions[0]["sha256"] == hashlib.sha256(content).hexdigest()
    assert_allclose(scores(client), model.decision_function(X_new), atol=1e-6)


def test_weights_that_are_not_the_operators_are_refused_unrun(
    tiny_model, make_client, tmp_path, monkeypatch
):
    content, started = model_file(fitted()), []
    other = write_model(tmp_path / "other", token_vectors(seed=1))
    for method in ("__init__", "embed"):
        monkeypatch.setattr(Runtime, method, lambda *arguments: started.append(arguments))

    for setting in (str(other), None):
        client = make_client(text_model=setting)
        reply = client.post("/v1/models/m/versions", content=content)

        assert reply.status_code == 422
        assert "KERNELSHIFT_TEXT_MODEL" in reply.text
    assert started == stored_weights(client) == []


def test_an_upload_brings_the_default_weights_to_a_service(default_model, client):
    model = fitted()

    register(client, model=model)

    assert (model.predict(X_new) == y_new).mean() > 0.95
    assert_allclose(scores(client), model.decision_function(X_new), atol=1e-6)


@embedded_only
def test_a_hubs_model_is_fetched_once_and_survives_a_backup(make_server, tmp_path, monkeypatch):
    cached, revision = tmp_path / "hub/models--acme--tiny", "0" * 40
    write_model(cached / "snapshots" / revision)
    monkeypatch.setenv("HF_HUB_CACHE", str(cached.parent))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    name = f"acme/tiny@{revision}"
    server = make_server(text_model=name)
    first, expected = trained(server.http), scores(server.http)
    backup(Settings(data_dir=tmp_path / "data"), archive := io.BytesIO(), tmp_path)
    server.close()
    shutil.rmtree(cached)

    restore(Settings(data_dir=tmp_path / "restored"), io.BytesIO(archive.getvalue()))
    http = make_server(text_model=name, data_dir=tmp_path / "restored").http

    assert scores(http) == expected
    assert trained(http, text="meaning")["text_model"] == first["text_model"]
    assert first["text_model"]["name"] == name
    assert len(list((tmp_path / "restored/files/weights").iterdir())) == 1
    downloaded = load(io.BytesIO(http.get("/v1/models/m/artifact").content), trusted=True)
    assert (downloaded.predict(X_new) == y_new).mean() > 0.95


def test_a_job_with_numeric_labels_reads_meaning(tiny_model, make_client):
    client, noise = make_client(), np.random.default_rng(0).normal(0, 0.3, len(y))
    body = {"model": "m", "sources": [dataset(client, X, 3 * (y == "yes") + noise)]}

    finish(client, submit(client, body, params={"text": "meaning"}))

    values = client.post("/v1/models/m/predict", json={"rows": ROWS}).json()["values"]
    assert np.abs(values - 3 * (y_new == "yes")).mean() < 0.5
    shift = client.post("/v1/mmd", json={"a": {"model": "m"}, "b": {"rows": ROWS}}).json()
    assert shift["shifted"]
    assert shift["impact"]


def test_a_version_keeps_its_weights_when_the_setting_changes(tiny_model, make_client):
    model = fitted()
    register(make_client(), model=model)
    write_model(tiny_model, token_vectors(seed=1))

    assert_allclose(scores(make_client()), model.decision_function(X_new), atol=1e-6)


def test_evaluation_and_shift_tests_go_by_words(tiny_model, make_client):
    client = make_client()
    register(client, model=fitted())
    register(client, model=fitted(text="words"))
    mixed = upload(client, {"review": [*X.review, *X_new.review], "y": [*y, *y_new]}, label="y")

    evaluation = client.post("/v1/models/m/evaluate", json={"dataset": mixed}).json()

    assert (evaluation["rows"], evaluation["accuracy"]) == (200, pytest.approx(1, abs=0.05))
    for b in ({"rows": ROWS}, {"dataset": dataset(client, X_new, y_new)}, {"model": "m:1"}):
        body = {"a": {"model": "m:1", "domain": "source"}, "b": b, "histograms": 1}
        shift = client.post("/v1/mmd", json=body).json()
        assert shift["shifted"]
        assert shift["impact"]["scores_p_value"] > 0
        assert set(shift["histograms"][0]["labels"]) & {*GOOD["target"], *BAD["target"]}
    body = {"a": {"model": "m:1"}, "b": {"model": "m:2"}}
    assert not client.post("/v1/mmd", json=body).json()["shifted"]


def test_a_monitor_watches_live_rows(tiny_model, make_client):
    client = make_client()
    register(client, model=fitted())
    assert client.post("/v1/monitors", json={"name": "w", "model": "m"}).status_code == 201

    scores(client, rows=X.to_dict("records"))

    wait_until(lambda: client.get("/v1/monitors/w").json()["state"] == "alarm")


def test_a_shadow_embeds_only_a_sample_of_many_rows(tiny_model, make_client, monkeypatch):
    client, model = make_client(), fitted()
    monkeypatch.setattr(shadow, "MAX_ENCODING_COST", 50 * (model.encoder.cost + 1))
    for _ in range(2):
        register(client, model=model)
    client.put("/v1/models/m/aliases/shadow", json={"version": 2})

    scores(client)

    wait_until(lambda: metric(client, "kernelshift_shadow_rows_total", outcome="compared"))
    (counts,) = client.get("/v1/models/m/shadow").json()["items"]
    assert (counts["compared"], counts["dropped"], counts["disagreed"]) == (50, 150, 0)
