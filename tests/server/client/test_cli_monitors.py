import json

import pyarrow.parquet as pq
import pytest

from tests.server.models import records
from tests.server.process import wait_until


@pytest.fixture(autouse=True)
def _leave_no_monitor(api):
    yield
    for monitor in list(api.monitors()):
        api.delete_monitor(monitor.name)


def test_a_fall_in_performance_is_shown_through_to_its_candidate(run, api, write, source, tmp_path):
    def shows(command, name, words):
        return wait_until(lambda: words in (text := run(*command.split(), name).text) and text)

    api.train("falls", source, label="y", method="svm")
    run("models", "derive", "falls", "--positive", "long", "--threshold", "0.9")
    assert "No shadow" in run("models", "shadow", "falls").text
    run("models", "promote", "falls:2", "--alias", "shadow")
    run("monitors", "create", "fall", "--model", "falls", "--retrain")
    assert "Too few rows" in run("monitors", "retrain", "fall").text
    run("monitors", "reset", "fall")
    live = records(400, seed=9)
    run("predict", "falls", write("live.csv", live))
    shows("models shadow", "falls", "2 1 400")
    wait_until(lambda: len(api.monitor("fall").performance.versions) == 2)
    turned = [{"id": r["id"], "y": "short" if r["length"] > 0 else "long"} for r in live[:300]]
    outcomes = write("outcomes.csv", [*turned, {"id": "z", "y": "long"}, {"id": "w", "y": ""}])

    sent = run("monitors", "outcomes", "fall", outcomes).text

    assert "300 outcomes matched a logged answer. 1 did not" in sent
    assert "Left out: 1 row" in sent
    said = shows("monitors show", "fall", "made falls:3")
    assert said.startswith("fall: alarm. It watches falls (version 1)")
    assert "Performance fell. On" in said
    assert "1 400 300 (75.0%)" in said
    assert "the measured figure is biased" in said
    assert "so version 3 is better. To serve it: kernelshift models promote falls:3" in said
    assert "Monitor fall: On the same 300 outcomes" in run("models", "shadow", "falls").text
    run("monitors", "log", "fall", tmp_path / "log.parquet")
    assert pq.read_table(tmp_path / "log.parquet").num_rows >= 400
    again = run("monitors", "retrain", "fall").text
    assert f"jobs wait {api.wait(api.monitor('fall').retrainings[-1].job).id}" in again


def test_an_own_model_is_watched_from_files(run, api, write, source, target):
    def with_answers(rows):
        return [row | {"old": "long" if row["length"] > 0.3 else "short"} for row in rows]

    dataset = api.upload(with_answers(source), label="y")
    later = write("later.csv", with_answers(target))
    run("monitors", "create", "own", "--dataset", dataset.id, "--answer", "old", "--window", "20")

    observed = run("monitors", "observe", "own", later).text
    sent = api.add_outcomes("own", [{"id": row["id"], "y": row["y"]} for row in target])

    assert "The rows shifted in 'length' (moved)" in observed
    assert sent.matched == len(target)
    wait_until(lambda: api.monitor("own").performance.versions[0].rows)
    said = run("monitors", "show", "own").text
    assert "yours 120 120 (100.0%)" in said
    assert "biased" not in said
    assert f"own rows against dataset:{dataset.id} alarm 120" in run("monitors").text
    wrong = run("monitors", "observe", "own", later, "--format", "doc", status=1)
    assert wrong.err.startswith("Error: format: ")


def test_a_log_is_started_later_and_a_failed_download_overwrites_nothing(run, tmp_path):
    out = tmp_path / "log.parquet"
    out.write_text("yesterday's")

    assert "keeps no log" in run("monitors", "create", "w", "--model", "mixed", "--no-log").text
    assert "no log" in run("monitors", "log", "w", out, status=1).err
    assert "Parquet" in run("monitors", "log", "w", tmp_path / "log.csv", status=2).err
    assert "--retrain" in run("monitors", "update", "w", status=2).err
    changed = run("monitors", "update", "w", "--identifier", "id", "--retrain-rows", "50", "--json")

    assert out.read_text() == "yesterday's"
    assert json.loads(changed.out).items() >= {"identifier": "id", "retrain_rows": 50}.items()
