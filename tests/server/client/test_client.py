import copy
import io
import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from kernelshift import load
from kernelshift.params import Params, SVRParams
from kernelshift_server.client import (
    ApiError,
    Client,
    ClientError,
    JobFailed,
    Unreachable,
)
from kernelshift_server.client.training import SVM_PARAMS
from tests.server.models import mixed_model, numbers, numeric_model, records, register
from tests.server.process import free_port, wait_until


def test_a_reply_is_plain_json_whose_fields_are_attributes_at_any_depth(api, service):
    version = api.version("mixed")

    assert json.loads(json.dumps(version)) == service.http.get("/v1/models/mixed").json()
    assert (version.columns[1].name, version.rule.kind) == ("length", "largest_probability")
    assert timedelta(0) < datetime.now(UTC) - version.created_at < timedelta(hours=1)
    assert not hasattr(version, "colums")


def test_every_form_of_a_table_gives_the_models_own_predictions(api, write, tmp_path):
    rows = records(9, seed=5)
    frame, path = pd.DataFrame(rows), write("rows.csv", rows)
    frame.to_parquet(tmp_path / "rows.parquet")
    frame.to_excel(tmp_path / "rows.xlsx", index=False)
    reader, writer = os.pipe()
    os.write(writer, path.read_bytes())
    os.close(writer)

    with os.fdopen(reader, "rb") as pipe:
        forms = [rows, frame, frame.to_numpy(), pa.table(frame), frame.to_dict("list")]
        forms += [path, str(path), tmp_path / "rows.parquet", tmp_path / "rows.xlsx"]
        forms += [io.BytesIO(path.read_bytes()), pipe, api.upload(frame)]
        for form in forms:
            answer = api.predict("mixed", form)
            assert answer.labels == mixed_model().predict(rows).tolist()
            assert_allclose(answer.probabilities, mixed_model().predict_proba(rows), atol=1e-5)
            assert answer.identifiers == {"id": [row["id"] for row in rows]}


def test_infinity_is_refused_and_not_sent_as_a_gap(api, service):
    register(service.http, "finite")
    X = np.array([[0, 1, 2], [0, -np.inf, 2]])

    for form in (X, X.tolist(), X.astype(np.float32), list(X), X.astype(object), X.T.copy().T):
        with pytest.raises(ClientError, match="infinity"):
            api.predict("finite", form)
    assert len(api.predict("finite", np.where(np.isinf(X), np.nan, X)).labels) == 2


def test_a_frame_keeps_its_kinds_gaps_and_labels(api):
    frame = pd.DataFrame(
        {
            "size": [1.5, np.nan, 3.0, 4.0],
            "grade": pd.Categorical([1, 2, 1, 2]),
            "day": pd.to_datetime(["2024-01-05", None, "2024-03-01", "2024-04-01"]),
            "y": ["007", "7a", None, "007"],
        }
    )

    dataset = api.upload(frame, label="y", name="plant.xlsx")

    assert [column.kind for column in dataset.columns] == ["number", "category", "date"]
    assert (dataset.name, dataset.rows, dataset.classes) == ("plant.xlsx", 4, ["007", "7a"])
    assert api.dataset(dataset.id) == dataset


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_matrix_takes_its_labels_apart(api, form):
    dataset = api.upload(form(numbers(6)), labels=[-1, 1, 1, -1, 1, 1])

    assert (dataset.rows, dataset.classes) == (6, [-1, 1])


def test_a_file_too_large_for_a_request_is_scored_all_the_same(api, write):
    rows = records(40_000, seed=3)
    path, before = write("large.csv", rows), list(api.datasets())
    assert path.stat().st_size > 2**20

    assert api.predict("mixed", path).labels == mixed_model().predict(rows).tolist()
    assert list(api.datasets()) == before


def test_a_refused_job_leaves_no_upload_and_names_the_file(api, write, source, tmp_path):
    before, broken = list(api.datasets()), tmp_path / "broken.csv"
    broken.write_bytes(b"length,colour\n1,bl\xfc\n")

    with pytest.raises(ApiError, match="lacks 'colour'"):
        api.submit("m", source, [{"id": "a", "length": 1.5}], label="y", method="svm_mmd")
    with pytest.raises(ApiError, match=r"^broken\.csv: .*encoding") as refusal:
        api.submit("m", write("fine.csv", source), broken, label="y")

    assert refusal.value.status == 422
    assert copy.copy(refusal.value).detail == refusal.value.detail
    assert list(api.datasets()) == before


@pytest.mark.parametrize(("use", "classes"), [(False, []), (True, ["long", "short"])])
def test_the_targets_labels_are_used_only_on_request(api, source, target, use, classes):
    job = api.submit("labels", source, target, label="y", method="svm", use_target_labels=use)

    assert api.dataset(job.datasets[-1]).classes == classes


def test_the_registry_round_trip(api, service, tmp_path):
    register(service.http, "trip", numeric_model())
    with (tmp_path / "m.ksm").open("wb") as file:
        api.download("trip", file)

    second = api.register("trip", tmp_path / "m.ksm")
    assert (second.ref, second.aliases) == ("trip:2", [])
    assert (
        load(tmp_path / "m.ksm").predict(numbers()).tolist()
        == api.predict("trip", numbers()).labels
    )
    assert api.promote("trip@latest").aliases == ["production"]
    assert api.predict("trip", [[0, 0, 0]]).version == 2
    assert api.roll_back("trip").version == 1
    assert api.annotate("trip:2", tags={"by": "me"}).tags == {"by": "me"}
    api.promote("trip:2", alias="staging")
    api.delete_alias("trip", "staging")
    api.delete_version("trip:2")
    assert [version.version for version in api.versions("trip")] == [1]


def test_late_labels_are_joined_and_evaluated(api):
    rows = records(30, seed=8)
    truth = {"id": [row["id"] for row in rows], "y": mixed_model().predict(rows).tolist()}

    labelled = api.add_labels(api.upload(rows), pd.DataFrame(truth)[::-1], label="y")

    assert api.evaluate("mixed", labelled).accuracy == 1


def test_a_shift_is_found_and_leaves_nothing_behind(api, source, target):
    before = list(api.datasets())

    shift = api.mmd(pd.DataFrame(source), pd.DataFrame(target), ignore="y")

    assert [(c.name, c.shifted) for c in shift.features] == [("length", True), ("colour", False)]
    assert api.mmd(api.version("mixed"), pd.DataFrame(target)).impact["moves_scores"]
    assert not api.mmd(numbers(seed=1), numbers(seed=2)).shifted
    assert list(api.datasets()) == before


def test_a_monitor_raises_its_alarm(api, target):
    api.create_monitor("watch", model="mixed", window=20)

    assert api.observe("watch", pd.DataFrame(target)).state == "alarm"
    assert api.reset_monitor("watch").state == "ok"
    assert api.monitor("watch").seen == len(target)
    api.delete_monitor("watch")
    assert list(api.monitors()) == []


@pytest.mark.parametrize("name", ["mixed/artifact", "mixed?x=1", "mixed#", "../datasets", "..", ""])
def test_a_name_never_reaches_another_route(api, name):
    with pytest.raises(ClientError):
        api.version(name)


def test_no_message_holds_the_key(service):
    with pytest.raises(ClientError, match="character") as invalid:
        Client(service.url, "sec\nret")
    with pytest.raises(Unreachable, match="kernelshift serve") as absent:
        Client(f"http://me:secret@127.0.0.1:{free_port()}", "secret").version("m")
    with pytest.raises(ApiError, match="unknown") as wrong:
        Client(service.url, "secret").version("m")

    assert not any("sec" in repr(error.value) for error in (invalid, absent, wrong))


def test_a_proxy_is_not_used_for_this_machine(service, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")

    assert Client(service.url, service.key).version("mixed").version == 1


def scripted(monkeypatch, *answers):
    """A client whose service gives these answers in turn, and the requests that it got."""
    for module in ("connection", "jobs"):
        monkeypatch.setattr(f"kernelshift_server.client.{module}.RETRY_SECONDS", 0)
    answers, requests, client = list(answers), [], Client("127.0.0.1:1")

    def answer(request):
        requests.append(request)
        if isinstance(answers[0], Exception):
            raise answers.pop(0)
        status, body = answers.pop(0)
        return httpx.Response(status, json=body)

    client._connection.http._transport = httpx.MockTransport(answer)
    return client, requests


def test_a_busy_service_gets_the_whole_file_again(monkeypatch, write, source):
    client, requests = scripted(monkeypatch, (429, {"detail": "Busy."}), (201, {"columns": []}))
    path = write("a.csv", source)

    client.upload(path)

    assert [path.read_bytes() in request.content for request in requests] == [True, True]


def test_a_wait_outlives_a_restart_and_reports_a_failure(monkeypatch):
    running, failed = (
        {"id": "j", "state": "running"},
        {"id": "j", "state": "failed", "error": "Oh."},
    )
    client, _ = scripted(monkeypatch, (200, running), httpx.ConnectError("down"), (200, failed))

    with pytest.raises(JobFailed, match="Job j failed: Oh"):
        client.wait("j")


def test_lists_follow_their_pages(monkeypatch):
    pages = [(200, {"items": [{"name": n}], "next": c}) for n, c in (("a", "more"), ("b", None))]
    client, requests = scripted(monkeypatch, *pages)

    assert [model.name for model in client.models()] == ["a", "b"]
    assert requests[1].url.params["cursor"] == "more"


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [("client", "numpy pydantic sqlalchemy"), ("cli", "numpy pydantic sqlalchemy httpx rich")],
)
def test_starting_loads_nothing_heavy(module, unwanted):
    code = f"import sys, kernelshift_server.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert set(unwanted.split()).isdisjoint(loaded)


def test_a_single_table_trains_and_its_notes_say_what_became_of_the_labels(api, source):
    source[0]["y"], source[1]["y"], source[2]["y"] = "LONG", "shortt", "n/a"

    dataset = api.upload(source, label="y")
    version = api.train("single", dataset)

    assert (version.method, version.classes) == ("auto", ["long", "short"])
    for notes in (dataset.notes, api.dataset(dataset.id).notes, version.report["notes"]):
        assert all(word in " ".join(notes) for word in ("'LONG'", "'shortt'", "'n/a'"))


def test_a_parameter_of_the_svm_selects_it_for_a_single_table(api, source):
    assert set(SVRParams.model_fields) - set(Params.model_fields) == SVM_PARAMS
    versions = [
        api.train("one", source, label="y", params=p) for p in ({"tol": 0.01}, {"threshold": 0.4})
    ]
    assert [version.method for version in versions] == ["svm", "auto"]


def test_a_submitted_jobs_datasets_are_never_asked_to_be_deleted(api, source, monkeypatch):
    deleted = []
    monkeypatch.setattr(api, "delete_dataset", deleted.append)

    api.wait(api.submit("kept", source, label="y").id)

    assert deleted == []


def test_an_unknown_keyword_is_refused_and_the_routes_own_are_passed_on(api):
    a, b = numbers(), numbers(seed=1)

    with pytest.raises(TypeError, match="permutation"):
        api.mmd(a, b, permutation=9)
    with pytest.raises(TypeError, match="sheets"):
        api.train("typo", api.upload(a, labels=a[:, 0] > 0), sheets="x")
    assert api.mmd(a, b, kernel="linear").test == "linear"


def test_a_file_too_large_for_one_request_is_watched_all_the_same(api, write):
    api.create_monitor("large", model="mixed", window=20)

    api.predict("mixed", write("large.csv", records(40_000, seed=3)))

    wait_until(lambda: (monitor := api.monitor("large")).seen + monitor.dropped == 40_000)
    api.delete_monitor("large")
