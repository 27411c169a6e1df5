import json
import re
from collections import defaultdict

import pytest
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from kernelshift_server import server
from kernelshift_server.auth.scopes import Scope
from kernelshift_server.cli import app as cli
from kernelshift_server.errors import ServiceError
from kernelshift_server.settings import Settings
from tests.server.keys import KEY, bearer, key_with
from tests.server.models import named, numbers, register, upload
from tests.server.process import environment, wait_until
from tests.server.training import finish, submit

HEALTH_CHECKS = {"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready", "/ping"}


def route_table(app):
    for route in iter_route_contexts(app.routes):
        for method in (route.methods or {"GET"}) - {"HEAD"}:
            yield method, route.path, re.sub(r"{.*?}", "x", route.path)


def test_every_route_but_health_checks_and_static_pages_needs_a_key(make_client):
    client = make_client(api_key=KEY)
    del client.headers["Authorization"]

    for headers in ({}, bearer("wrong"), bearer(KEY[:-1]), {"Authorization": "Basic !"}):
        open_paths = {
            pattern
            for method, pattern, path in route_table(client.app)
            if client.request(method, path, headers=headers).status_code != 401
        }
        files = {"/", "/docs"} | {path for path in open_paths if path.startswith("/static/")}
        assert open_paths - files == HEALTH_CHECKS
    assert client.get("/static/%2e%2e/v1/models").status_code == 404


def test_every_route_enforces_the_scopes_that_it_documents(client):
    lacking = {scope: key_with(client, *(set(Scope) - {scope})) for scope in Scope}
    paths = client.get("/openapi.json", headers=lacking["read"]).json()["paths"]

    for method, pattern, path in route_table(client.app):
        if pattern in HEALTH_CHECKS | {"/", "/docs", "/openapi.json"} or "/static/" in pattern:
            continue
        ((scopes,),) = (each.values() for each in paths[pattern][method.lower()]["security"])
        assert scopes, pattern
        if method in ("PUT", "PATCH", "DELETE"):
            assert "write" in scopes, pattern
        for scope in scopes:
            reply = client.request(method, path, headers=lacking[scope], json={})
            assert reply.status_code == 403, (method, pattern, scope)


def test_without_the_data_scope_no_reply_holds_a_stored_cell(client):
    X = numbers()
    cells = named(X) | {"id": [f"patient-{i}" for i in range(120)], "y": ["no", "yes"] * 60}
    dataset = upload(client, cells, label="y")
    other = upload(client, named(X + 3))
    register(client)
    client.headers.update(key_with(client, "predict", "read", "write"))
    source = {"model": "m", "domain": "source"}

    replies = [
        client.get(pattern.format_map(defaultdict(lambda: dataset, ref="m", name="m")))
        for method, pattern, _ in route_table(client.app)
        if method == "GET"
    ] + [
        client.post("/v1/models/m/predict", json={"dataset": dataset}),
        client.post("/v1/mmd", json={"a": {"dataset": dataset}, "b": {"dataset": other}}),
        client.post("/v1/mmd", json={"a": source, "b": {"dataset": other}}),
    ]

    digits = re.compile("|".join(["patient-", *(f"{abs(v):.15f}"[:11] for v in X.ravel())]))
    assert [str(reply.url) for reply in replies if digits.search(reply.text)] == []
    assert client.get("/v1/models/m/artifact").status_code == 403
    shown = client.get(f"/v1/datasets/{dataset}/rows", headers=key_with(client, "data", "read"))
    assert digits.search(shown.text)


def test_only_the_data_scope_shows_which_rows_are_worth_labelling_by_identifier(client):
    X, names = numbers(), [f"patient-{i}" for i in range(120)]
    source = upload(client, named(X) | {"y": (X[:, 0] > 0).tolist()}, label="y")
    target = upload(client, named(X[::-1] + 0.5) | {"id": names})
    finish(client, submit(client, {"model": "m", "sources": [source], "target": target}))

    report = client.get("/v1/models/m").json()["report"]
    expected = [names[row] for row in report["worth_labelling"]]
    assert (len(expected), report["worth_labelling_identifiers"]) == (20, {"id": expected})

    client.headers.update(key_with(client, "read", "write"))
    replies = [
        client.get("/v1/models/m"),
        client.get("/v1/models/m/versions"),
        client.patch("/v1/models/m", json={"description": "Checked."}),
        client.put("/v1/models/m/aliases/other", json={"version": 1}),
    ]
    assert all("worth_labelling" in r.text and "patient-" not in r.text for r in replies)


def test_a_key_from_creation_to_revocation(client, base_settings):
    def keys(*arguments):
        result = CliRunner().invoke(cli, ["keys", *arguments], env=environment(**base_settings))
        assert result.exit_code == 0, result.output
        return result.stdout.strip()

    key = keys("create", "--scope", "read", "--scope", "write", "--name", "ci")
    wait_until(lambda: client.get("/v1/models").status_code == 401, seconds=10)

    assert client.get("/v1/models", headers={"X-API-Key": key}).status_code == 200
    assert client.get("/v1/models", auth=("", key)).status_code == 200
    assert client.get("/v1/models", headers=bearer(key[:-1] + "x")).status_code == 401
    brand_new = keys("create", "--scope", "read")
    assert client.get("/v1/models", headers=bearer(brand_new)).status_code == 200
    client.headers.update(bearer(key))
    register(client)
    listed = json.loads(keys("list", "--json"))[0]
    assert client.get("/v1/models/m/history").json()["items"][0]["by"] == f"key {listed['id']} ci"
    stored = b"".join(f.read_bytes() for f in base_settings["data_dir"].glob("*") if f.is_file())
    assert key[-64:].encode() not in stored

    keys("revoke", listed["id"])
    keys("revoke", brand_new)
    wait_until(lambda: client.get("/v1/models", headers=bearer(brand_new)).status_code == 401)
    del client.headers["Authorization"]
    assert client.get("/v1/models").status_code == 401


def test_without_keys_only_local_programs_are_served(client):
    def status(**headers):
        return client.get("/v1/models", headers=headers).status_code

    for host in ("localhost:8000", "127.0.0.1", "[::1]:8000", "[::1]"):
        assert status(Host=host) == status(Host=host, Origin=f"http://{host}") == 200
    for host in ("site.example", "localhost.site.example", "127.0.0.1.site.example:8000", ""):
        assert status(Host=host) == 403
    for origin in ("https://site.example", "http://127.0.0.1:3000", "null"):
        assert status(Origin=origin) == 403
    assert status(**{"X-Forwarded-For": "192.0.2.1"}) == 403
    elsewhere = TestClient(client.app, "http://127.0.0.1", client=("192.0.2.1", 1))
    assert "another machine" in elsewhere.get("/v1/models").json()["detail"]


def test_without_keys_the_server_refuses_to_listen_beyond_loopback(base_settings, monkeypatch):
    monkeypatch.setattr(server, "_listen", lambda host, port: pytest.fail("it listened"))
    monkeypatch.setattr(server, "configure_logging", lambda level: None)
    monkeypatch.setattr(server, "Settings", lambda: Settings(**base_settings))

    with pytest.raises(ServiceError, match="kernelshift keys create"):
        server.run("0.0.0.0", 8000, workers=1, demo=False)
