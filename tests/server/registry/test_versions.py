import io
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from kernelshift import load
from tests.server.backends import stored_files
from tests.server.models import model_file, numbers, numeric_model, register


def point(client, alias, version, **more):
    return client.put(f"/v1/models/m/aliases/{alias}", json={"version": version, **more})


def model_files(client):
    return [key for key in stored_files(client.app.services.storage) if key.startswith("models/")]


def number_of(client, ref):
    return client.get(f"/v1/models/{ref}").json().get("version")


def test_only_the_first_version_is_promoted_by_itself(client):
    first, second, third = register(client), register(client), register(client, promote=True)

    assert [v["aliases"] for v in (first, second, third)] == [["production"], [], ["production"]]
    refs = ["m", "m:2", "m@production", "m@latest"]
    assert [number_of(client, ref) for ref in refs] == [3, 2, 3, 3]
    assert first["classes"] == ["no", "yes"]
    assert [column["name"] for column in first["columns"]] == ["a", "b", "c"]
    (listed,) = client.get("/v1/models").json()["items"]
    assert (listed["aliases"], listed["latest_version"]) == ({"production": 3}, 3)


@pytest.mark.parametrize(
    ("ref", "status", "cause"),
    [
        ("other", 404, "no model 'other'"),
        ("m:9", 404, "no version 9"),
        ("m@staging", 404, "no alias 'staging'"),
        ("m:99999999999999999999", 422, "name:3"),
        ("m:one", 422, "name:3"),
    ],
)
def test_a_wrong_ref_names_what_is_missing(client, ref, status, cause):
    register(client)

    for reply in (
        client.get(f"/v1/models/{ref}"),
        client.post(f"/v1/models/{ref}/predict", json={"rows": [[0, 0, 0]]}),
    ):
        assert reply.status_code == status
        assert cause in reply.json()["detail"]


def test_a_bad_name_is_explained_in_words(client):
    assert "letters, digits" in client.post("/v1/models/my model/versions").json()["detail"]
    assert "letters, digits" in point(client, "1st", 1).json()["detail"]
    assert "highest version" in point(client, "Latest", 1).json()["detail"]


def test_numbers_are_never_reused_even_after_every_version_is_gone(client):
    register(client)
    assert client.delete("/v1/models/m:1").status_code == 409

    client.delete("/v1/models/m/aliases/production")
    assert client.delete("/v1/models/m:1").status_code == 204

    assert model_files(client) == []
    assert client.get("/v1/models").json()["items"] == []
    again = register(client)
    assert (again["version"], again["aliases"]) == (2, ["production"])


def test_versions_that_arrive_at_once_get_consecutive_numbers(make_client):
    clients = [make_client(max_heavy_requests=20) for _ in range(2)]
    numeric_model()
    with ThreadPoolExecutor(20) as pool:
        versions = list(pool.map(lambda i: register(clients[i % 2]), range(20)))

    assert sorted(version["version"] for version in versions) == list(range(1, 21))
    assert [version["version"] for version in versions if version["aliases"]] == [1]

    seen, cursor = [], ""
    while cursor is not None:
        page = clients[0].get("/v1/models/m/versions", params={"limit": 7, "cursor": cursor}).json()
        seen, cursor = seen + [version["version"] for version in page["items"]], page["next"]
    assert seen == list(range(20, 0, -1))
    assert clients[0].get("/v1/models/m/versions?cursor=abc").status_code == 422


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"columns": ("a", "b", "d")}, "other columns"),
        ({"columns": ("b", "a", "c")}, "column order"),
        ({"classes": ("maybe", "no", "yes")}, "other classes"),
    ],
)
def test_production_moves_to_another_interface_only_by_force(client, change, cause):
    register(client)
    content = model_file(numeric_model(**change))
    assert client.post("/v1/models/m/versions?promote=true", content=content).status_code == 409
    assert register(client, model=numeric_model(**change))["version"] == 2

    refused = point(client, "production", 2)

    assert refused.status_code == 409
    assert cause in refused.json()["detail"]
    assert point(client, "staging", 2).status_code == 200
    assert point(client, "production", 2, force=True).json()["aliases"] == ["production", "staging"]


def test_each_rollback_goes_one_move_back_and_is_recorded(client):
    for _ in range(3):
        register(client, promote=True)

    replies = [client.post("/v1/models/m/aliases/production/rollback") for _ in range(3)]

    assert [reply.json().get("version") for reply in replies] == [2, 1, None]
    assert replies[2].status_code == 409
    moves = client.get("/v1/models/m/history").json()["items"]
    assert [(move["previous"], move["version"], move["is_rollback"]) for move in moves] == [
        (2, 1, True),
        (3, 2, True),
        (2, 3, False),
        (1, 2, False),
        (None, 1, False),
    ]
    assert {move["by"] for move in moves} == {"local"}


def test_rollbacks_retrace_a_history_that_visits_a_version_twice(client):
    for _ in range(3):
        register(client, promote=True)
    point(client, "production", 2)
    client.delete("/v1/models/m/aliases/production")

    replies = [client.post("/v1/models/m/aliases/production/rollback") for _ in range(5)]

    assert [reply.json().get("version") for reply in replies] == [2, 3, 2, 1, None]


def test_a_model_of_too_many_classes_is_refused(make_client):
    content = model_file(numeric_model(("a", "b", "c")))

    reply = make_client(max_classes=2).post("/v1/models/m/versions", content=content)

    assert (reply.status_code, "MAX_CLASSES" in reply.text) == (413, True)


def test_tags_are_merged_and_null_removes_one(client):
    register(client)
    client.patch("/v1/models/m", json={"tags": {"a": "1", "b": "2"}, "description": "first"})
    client.patch("/v1/models/m:1", json={"tags": {"a": None, "c": "3"}})

    version = client.get("/v1/models/m").json()

    assert (version["tags"], version["description"]) == ({"b": "2", "c": "3"}, "first")
    assert client.patch("/v1/models/m", json={"classes": []}).status_code == 422


def test_a_downloaded_model_predicts_as_the_service_does(client):
    register(client)
    X = numbers(seed=1)

    downloaded = load(io.BytesIO(client.get("/v1/models/m/artifact").content))

    served = client.post("/v1/models/m/predict", json={"rows": X.tolist()}).json()
    assert downloaded.predict(X).tolist() == served["labels"]


def rewritten(change):
    """A good model file, with `change` applied to each array of floats."""
    result = io.BytesIO()
    original = zipfile.ZipFile(io.BytesIO(model_file(numeric_model())))
    with zipfile.ZipFile(result, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in original.namelist():
            with archive.open(name, "w") as member:
                if name.endswith(".npy") and (array := np.load(original.open(name))).dtype == float:
                    np.save(member, change(array))
                else:
                    member.write(original.read(name))
    return result.getvalue()


def test_a_bad_model_file_is_refused_and_leaves_nothing(make_client):
    client = make_client(max_model_bytes=200_000)
    bad_files = [
        b"",
        b"not a zip",
        model_file(numeric_model())[:-40],
        rewritten(lambda array: array * np.nan),
        rewritten(lambda array: array[..., :-1]),
        rewritten(lambda array: array.astype(object)),
        rewritten(lambda array: np.zeros(100_000)),
    ]

    statuses = [client.post("/v1/models/m/versions", content=f).status_code for f in bad_files]

    assert statuses == [422] * len(bad_files)
    assert client.post("/v1/models/m/versions", content=bytes(200_001)).status_code == 413
    assert model_files(client) == []
    assert client.post("/v1/models/m/versions", content=rewritten(np.copy)).json()["version"] == 1
