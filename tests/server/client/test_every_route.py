"""The commands, and so the client that they are built on, reach all of the OpenAPI document."""

import json
import re
import threading

import httpx
import pytest
from typer.main import get_command

from kernelshift_server import cli
from kernelshift_server.diagnostics import cost
from kernelshift_server.jobs.runner import Runner
from tests.server.keys import KEY
from tests.server.models import records

NOT_FOR_USERS = ("/healthz", "/readyz", "/metrics", "/v2", "/mlflow", "/invocations", "/ping")
NOT_CLIENTS = {"serve", "worker", "keys", "backup", "restore"}

# `-> name` keeps the `id` of the reply for later lines.
TOUR = """
methods
datasets upload source.csv --label y -> source
datasets upload new.csv -> target
datasets label {target} labels.csv --label y -> labelled
datasets show {labelled}
datasets rows {labelled}
datasets list
train dataset:{source} dataset:{target} --model other --no-wait -> needless
jobs cancel {needless}
train dataset:{source} --model m --method svm --no-wait -> job
jobs wait {job}
jobs show {job}
jobs list --model m
mmd dataset:{source} dataset:{target}
distances dataset:{source} new.csv
models list
models show m
models to-label m
models download m m.ksm
models upload m m.ksm
models derive m --threshold 0.3
models annotate m:3 --tag by=me
models versions m
models evaluate m dataset:{labelled} --against m:3
models evaluations m
models promote m:2
models rollback m
models promote m:3 --alias shadow
monitors create w --model m
monitors update w --retrain
monitors retrain w
predict m new.csv
explain m new.csv
monitors observe w new.csv
monitors outcomes w labels.csv
monitors log w log.parquet
monitors show w
monitors list
monitors reset w
monitors delete w
models shadow m
models unalias m shadow
models history m
models delete m:3
datasets delete {labelled}
"""
LINES = TOUR.strip().splitlines()


@pytest.fixture
def jobs_may_run(monkeypatch):
    """Jobs wait for this event, so that one cannot end before it is cancelled."""
    event, run_jobs = threading.Event(), Runner.run_waiting_jobs
    monkeypatch.setattr(Runner, "run_waiting_jobs", lambda self: event.is_set() and run_jobs(self))
    return event


@pytest.fixture
def app(jobs_may_run, make_client, monkeypatch):
    """The service in this process, where even a small shift test runs as a job."""
    app = make_client(api_key=KEY)
    monkeypatch.setattr(cost, "REQUEST_SECONDS", 0)
    monkeypatch.setattr(httpx, "Client", lambda **_: app)
    return app


def test_every_route_is_called_with_success_and_printed_as_json(
    app, jobs_may_run, run_cli, write, source, tmp_path, monkeypatch
):
    paths = app.get("/openapi.json").json()["paths"]
    answers, ids = [], {}
    app.event_hooks["response"].append(answers.append)
    monkeypatch.chdir(tmp_path)
    write("source.csv", source)
    write("new.csv", new := records(30, seed=1))
    write("labels.csv", [{"id": row["id"], "y": "long"} for row in new])

    for line in LINES:
        arguments, _, name = line.format_map(ids).partition(" -> ")
        reply = json.loads(run_cli(*arguments.split(), "--json").out)
        ids[name] = name and reply["id"]
        if name == "job":
            jobs_may_run.set()

    called = {f"{a.request.method} {a.request.url.path}" for a in answers if a.is_success}
    routes = [
        f"{method.upper()} {path}"
        for path, methods in paths.items()
        for method in methods
        if not (path.startswith(NOT_FOR_USERS) or path.endswith(":predict"))
    ]
    patterns = {route: re.compile(re.sub(r"{\w+}", "[^/]+", route)) for route in routes}
    assert "POST /v1/jobs" in routes
    assert [route for route in routes if not any(map(patterns[route].fullmatch, called))] == []


def test_the_tour_has_every_command():
    for name, group in get_command(cli.app).commands.items():
        for words in [f"{name} {own}" for own in getattr(group, "commands", ())] or [name]:
            assert name in NOT_CLIENTS or any(f"{line} ".startswith(f"{words} ") for line in LINES)
