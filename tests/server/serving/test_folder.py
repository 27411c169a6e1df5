"""`serve --models`, and the routes that other platforms' clients call."""

import pytest

from kernelshift.errors import InvalidInput
from kernelshift.model import save
from kernelshift_server.errors import NotFound
from kernelshift_server.serving.folder import register_folder
from tests.server.keys import KEY
from tests.server.models import mixed_model, numbers, numeric_model, records, register

X = numbers(5, seed=1)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "models").mkdir()
    return tmp_path / "models"


def start_with(client, folder):
    services = client.app.services
    register_folder(folder, services.settings, services.database, services.storage)


def test_each_content_is_registered_once_and_production_follows_the_file(client, folder):
    served = []
    for model in (numeric_model(), numeric_model(), mixed_model(), numeric_model()):
        save(model, folder / "m.ksm")
        start_with(client, folder)
        served.append(client.get("/v1/models/m").json()["version"])

    assert served == [1, 1, 2, 1]
    assert len(client.get("/v1/models/m/versions").json()["items"]) == 2
    assert [path.name for path in folder.iterdir()] == ["m.ksm"]


def test_a_folder_that_cannot_be_served_is_refused_by_its_file(client, folder):
    with pytest.raises(NotFound, match="holds no model file"):
        start_with(client, folder)
    (folder / "m.ksm").write_text("a,b")
    with pytest.raises(InvalidInput, match=r"m\.ksm: This is not a usable model file"):
        start_with(client, folder)
    save(numeric_model(), folder / "a model.ksm")
    with pytest.raises(InvalidInput, match=r"a model\.ksm names no model"):
        start_with(client, folder)


def test_probes_need_no_key_and_inference_does(make_server, folder):
    save(numeric_model(), folder / "m.ksm")
    http = make_server("--models", str(folder), api_key=KEY).http
    register(http, "private")
    no_key, body = {"Authorization": ""}, {"inputs": X.tolist()}

    for path in ("/ping", "/v2/health/live", "/v2/health/ready", "/v2/models/m/ready"):
        assert http.get(path, headers=no_key).status_code == 200, path
    for path in ("/v2/models/private/ready", "/v2/models/m"):
        assert http.get(path, headers=no_key).status_code == 401, path
    for path in ("/invocations", "/invocations?through=router", "/v1/models/m:predict"):
        assert http.post(path, json=body, headers=no_key).status_code == 401
        expected = {"predictions": numeric_model().predict(X).tolist()}
        assert http.post(path, json=body).json() == expected
    assert http.get("/v2/models/m").json()["columns"] == ["a", "b", "c"]


def test_the_root_routes_guess_no_model(client):
    register(client)
    for reply in (client.get("/ping"), client.post("/invocations", json={"inputs": X.tolist()})):
        assert (reply.status_code, "/mlflow/NAME" in reply.json()["message"]) == (404, True)


def test_kserves_predict_takes_any_ref_and_frames_and_has_its_own_errors(client):
    register(client, model=mixed_model())
    rows = records(4, seed=1)
    frames = [
        {name: [row[name] for row in part] for name in rows[0]} for part in (rows[:3], rows[3:])
    ]
    expected = client.post("/v1/models/m/predict", json={"rows": rows}).json()["labels"]

    for ref in ("m", "m:1", "m@production"):
        for instances in (rows, frames):
            reply = client.post(f"/v1/models/{ref}:predict", json={"instances": instances})
            assert reply.json() == {"predictions": expected}
    refused = client.post("/v1/models/m:predict", json={"instances": [frames[0] | {"id": []}]})
    assert (refused.status_code, "differ in length" in refused.json()["error"]) == (400, True)
