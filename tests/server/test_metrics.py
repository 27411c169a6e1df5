"""Which series /metrics lists."""

from kernelshift_server.platform import metrics
from tests.server.models import metric, register
from tests.server.process import wait_until


def predict(http, ref):
    http.post(f"/v1/models/{ref}/predict", json={"rows": [[1, 2, 3]]}).raise_for_status()


def delete_a_served_model(http):
    for name in ("kept", "gone"):
        register(http, name)
        register(http, name)
        http.put(f"/v1/models/{name}/aliases/shadow", json={"version": 2}).raise_for_status()
        predict(http, name)
    wait_until(lambda: metric(http, "kernelshift_shadow_rows_total", model="gone"))
    for part in ("/aliases/production", "/aliases/shadow", ":1", ":2"):
        http.delete(f"/v1/models/gone{part}").raise_for_status()


def test_a_deleted_versions_series_go(client):
    delete_a_served_model(client)
    assert "gone" not in client.get("/metrics").text

    client.app.services.metrics.forget_deleted()
    assert metric(client, "kernelshift_predicted_rows_total", model="kept") == 1
    register(client, "gone")
    assert metric(client, "kernelshift_prediction_seconds_count", model="gone") == 0


def test_they_also_go_from_the_sum_of_several_processes(make_server):
    http = make_server("--workers", "2").http
    delete_a_served_model(http)

    assert "gone" not in http.get("/metrics").text
    assert metric(http, "kernelshift_predicted_rows_total", model="kept") == 1


def test_an_idle_versions_series_go_and_come_back_with_their_count(client, monkeypatch):
    for name in ("busy", "idle"):
        register(client, name)
        predict(client, name)
    assert 'model="idle"' in client.get("/metrics").text

    monkeypatch.setattr(metrics, "IDLE_SECONDS", 0)
    predict(client, "busy")
    text = client.get("/metrics").text
    assert 'model="idle"' not in text
    assert 'kernelshift_unfamiliar_rows_total{model="busy",version="1"}' in text

    predict(client, "idle")
    assert metric(client, "kernelshift_predicted_rows_total", model="idle") == 2
