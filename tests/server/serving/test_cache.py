import pytest

from kernelshift_server.errors import Unavailable
from tests.server.keys import KEY
from tests.server.models import metric, numbers, numeric_model, register
from tests.server.process import wait_until


def predict(client, ref="m"):
    return client.post(f"/v1/models/{ref}/predict", json={"rows": [[2, -2, 0]]})


def test_a_change_shows_at_once_here_and_soon_in_another_process(make_client):
    here, there = make_client(), make_client()
    register(here)
    assert predict(there).json()["labels"] == ["yes"]

    register(here, model=numeric_model(by=1), promote=True)

    assert predict(here).json()["labels"] == ["no"]
    wait_until(lambda: predict(there).json()["labels"] == ["no"], seconds=10)
    assert predict(there, "m:1").status_code == 200
    here.delete("/v1/models/m:1")
    assert predict(here, "m:1").status_code == 404
    wait_until(lambda: predict(there, "m:1").status_code == 404, seconds=10)


def test_loaded_models_and_known_keys_outlast_the_database_and_store(make_client, monkeypatch):
    client = make_client(api_key=KEY)
    register(client)
    register(client)
    predict(client)

    def down(*arguments):
        raise Unavailable("Down.")

    with monkeypatch.context() as outage:
        outage.setattr(client.app.services.database, "transaction", down)
        outage.setattr(client.app.services.storage, "fetch", down)

        assert [predict(client, ref).status_code for ref in ("m", "m:1")] == [200, 200]
        not_loaded = predict(client, "m:2")
        assert (not_loaded.status_code, not_loaded.headers["Retry-After"]) == (503, "1")
        assert client.get("/readyz").status_code == 503
        assert client.get("/v2/health/ready").status_code == 200
        assert client.get("/healthz").status_code == 200
        assert metric(client, "kernelshift_predicted_rows_total") == 3
        assert metric(client, "kernelshift_database_up") == 0
    assert client.get("/readyz").status_code == predict(client, "m:2").status_code == 200


def test_the_least_recently_used_model_makes_room(make_client):
    client = make_client(model_cache_bytes=int(2.9 * numeric_model().nbytes))
    for _ in range(3):
        register(client)

    for number in (1, 2, 1, 3):
        assert predict(client, f"m:{number}").status_code == 200

    is_loaded = [client.app.services.models.peek(f"m:{number}") is not None for number in (1, 2, 3)]
    assert is_loaded == [True, False, True]


def test_a_model_larger_than_the_cache_is_still_served(make_client):
    client = make_client(model_cache_bytes=1)
    register(client)

    assert predict(client).status_code == 200
    assert client.app.services.models.peek("m")


def test_a_shadow_reports_how_often_it_disagrees_with_production(client):
    shadow = numeric_model(columns=("b", "a", "c"), classes=("No", "Yes"))
    register(client)
    register(client, model=shadow)
    client.put("/v1/models/m/aliases/shadow", json={"version": 2})
    X = numbers(200, seed=1)

    for ref, rows in [("m", X[:1]), ("m", X[1:]), ("m:1", X)]:
        client.post(f"/v1/models/{ref}/predict", json={"rows": rows.tolist()})

    wait_until(lambda: metric(client, "kernelshift_shadow_rows_total", outcome="compared") >= 200)
    expected = sum(
        (numeric_model().predict(X) == "yes") != (shadow.predict(X[:, [1, 0, 2]]) == "Yes")
    )
    assert client.get("/v1/models/m/shadow").json()["items"] == [
        {
            "production": 1,
            "shadow": 2,
            "compared": 200,
            "disagreed": expected,
            "dropped": 0,
            "failed": 0,
            "disagreement": pytest.approx(expected / 200),
        }
    ]
