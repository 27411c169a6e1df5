import csv
import json

import pytest

from tests.server.models import mixed_model, numeric_model, records, register
from tests.server.process import free_port


def test_train_shows_progress_and_the_verdict_of_a_model_that_works(run, write, source, target):
    files = write("source.csv", source), write("target.csv", target)
    method = "--method", "svm_mmd", "--param", "scaling=per_domain", "--param", "C=10"

    trained = run("train", *files, "--label", "y", "--model", "lengths", *method)

    version = json.loads(run("models", "show", "lengths", "--json").out)
    assert "100%" in trained.err
    assert "labels in target.csv are not used" in trained.err
    assert f"verdict: {version['report']['verdict']}" in trained.out
    assert (version["params"]["C"], version["params"]["scaling"]) == (10, "per_domain")
    evaluation = run("models", "evaluate", "lengths", files[1], "--label", "y", "--json")
    assert json.loads(evaluation.out)["accuracy"] > 0.85
    assert "lengths:1" in run("jobs").out


def test_a_job_can_be_queued_and_followed(run, write, source):
    command = "train", write("a.csv", source), "--label", "y", "--model", "later"

    job = json.loads(run(*command, "--no-wait", "--json").out)

    version = json.loads(run("jobs", "wait", job["id"], "--json").out)
    assert (version["job"], version["method"]) == (job["id"], "auto")
    assert "succeeded" in run("jobs", "show", job["id"]).out
    assert "succeeded" in run("jobs", "cancel", job["id"], status=1).err


def test_predictions_keep_identifiers_and_run_no_formula(run, write, tmp_path):
    rows = records(3, seed=4)
    for row, id in zip(rows, ["007", "=1+1", "@SUM(A1)"], strict=True):
        row["id"] = id
    rows[0]["length"] = 1000
    new, out = write("new.csv", rows), tmp_path / "out.csv"

    summary = json.loads(run("predict", "mixed", new, "-o", out, "--json").out)

    written = list(csv.DictReader(out.read_text().splitlines()))
    labels = mixed_model().predict(rows).tolist()
    assert [row["id"] for row in written] == ["007", "'=1+1", "'@SUM(A1)"]
    assert [row["label"] for row in written] == labels
    assert summary["unfamiliar"] == [row["unfamiliar"] for row in written].count("true") > 0
    assert summary["counts"] == {label: labels.count(label) for label in labels}
    assert run("predict", "mixed", new).out.splitlines() == out.read_text().splitlines()
    assert json.loads(run("predict", "mixed", new, "--json").out)["labels"] == labels


def test_a_failed_prediction_overwrites_nothing(run, write, tmp_path):
    good, out = write("good.csv", records(3)), tmp_path / "out.csv"
    out.write_text("yesterday's")
    before = good.read_text()

    lacking = write("lacking.csv", [{"length": 1}])
    assert "colour" in run("predict", "mixed", lacking, "-o", out, status=1).err
    assert "overwrite" in run("predict", "mixed", good, "-o", good, status=2).err
    assert ".csv" in run("predict", "mixed", good, "-o", tmp_path / "out.xlsx", status=2).err

    assert (out.read_text(), good.read_text()) == ("yesterday's", before)


def test_reading_options_reach_the_service(run, tmp_path):
    path = tmp_path / "new.csv"
    path.write_bytes("length;colour\n-99;blü\n".encode("cp1252"))

    assert "encoding" in run("predict", "mixed", path, status=1).err
    answer = run("predict", "mixed", path, "--encoding", "cp1252", "--missing", "-99", "--json")

    expected = mixed_model().decision_function([{"length": None, "colour": "blü"}])
    assert json.loads(answer.out)["scores"] == pytest.approx(expected, abs=1e-5)


def test_mmd_fails_on_a_shift_only_when_asked(run, write, source, target):
    a, b, same = write("a.csv", source), write("b.csv", target), write("c.csv", records(seed=2))

    table = run("mmd", a, b).out
    assert "has shifted" in table
    assert table.index("length") < table.index("colour")
    assert json.loads(run("mmd", a, b, "--fail-on-shift", "--json", status=3).out)["shifted"]
    run("mmd", a, b, "--label", "y", "--min-separability", "0.999")
    run("mmd", a, b, "--label", "y", "--min-separability", "0.9", status=3)
    for files in ((a, same), (same, a)):
        assert "No shift" in run("mmd", *files, "--label", "y", "--fail-on-shift").out
    assert "moves the model's scores" in run("mmd", b, "--model", "mixed").out


def test_names_cannot_steer_the_terminal(run, service):
    register(service.http, "odd", numeric_model(columns=("a\x1b]0;b\x07", "[red]b", "c")))

    shown = run("models", "show", "odd").out

    assert "\x1b" not in shown
    assert "[red]b" in shown


def test_versions_are_promoted_and_rolled_back(run, service, tmp_path):
    register(service.http, "moves")
    run("models", "download", "moves", tmp_path / "m.ksm")

    assert "not in production" in run("models", "upload", "moves", tmp_path / "m.ksm").out
    assert "now moves:2" in run("models", "promote", "moves:2").out
    assert "production=2" in run("models").out
    assert "now moves:1" in run("models", "rollback", "moves").out
    run("models", "delete", "moves:2")
    assert len(json.loads(run("models", "versions", "moves", "--json").out)) == 1


def test_methods_and_their_parameters_are_listed(run):
    assert "svm_mmd" in run("methods").out
    assert "marginal, reweighted, conditional" in " ".join(run("methods", "svm_mmd").out.split())


@pytest.mark.parametrize(
    "command", ["models {}", "models {} show mixed", "models show mixed {}", "jobs {} wait 1"]
)
def test_a_missing_service_is_one_line_wherever_the_url_stands(run, command):
    url = f"http://127.0.0.1:{free_port()}"

    error = run(*command.format(f"--url {url}").split(), status=1).err

    assert error.splitlines()[-1].startswith(f"Error: No service answers at {url}")


def test_other_errors_are_one_line_too(run, monkeypatch):
    assert run("predict", "mixed", "absent.csv", status=1).err.startswith("Error: absent.csv: No")
    assert "must be like http" in run("models", "--url", "ftp://127.0.0.1", status=1).err
    monkeypatch.setenv("KERNELSHIFT_API_KEY", "")
    assert "Set KERNELSHIFT_API_KEY" in run("models", status=1).err
    monkeypatch.setenv("KERNELSHIFT_MAX_ROWS", "many")
    assert run("worker", status=1).err.startswith("Error: KERNELSHIFT_MAX_ROWS: ")


def test_help_shows_no_key(run):
    assert "KERNELSHIFT_API_KEY" in run("train", "--help").out


@pytest.mark.parametrize("wait", ["--wait", "--no-wait"])
def test_train_says_which_rows_it_left_out(run, write, source, wait):
    source[0]["y"] = "NA"

    printed = run("train", write("a.csv", source), "--label", "y", "--model", "gaps", wait)

    assert "missing in 1 row, counting 'NA'" in printed.out + printed.err


def test_a_regression_is_trained_used_and_evaluated(run, write, tmp_path):
    def table(name, seed):
        return write(name, [row | {"y": round(3 * row["length"])} for row in records(seed=seed)])

    source, later, out = table("source.csv", 0), table("later.csv", 1), tmp_path / "out.csv"

    trained = run("train", source, "--label", "y", "--model", "amounts", "--task", "regression")

    assert "regression" in trained.out
    assert "Wrote 120 predictions" in run("predict", "amounts", later, "-o", out).out
    assert list(next(csv.DictReader(out.open()))) == ["id", "value", "low", "high", "unfamiliar"]
    assert "Wrote 120" in run("predict", "amounts", later, "-o", tmp_path / "out.json").out
    said = run("models", "evaluate", "amounts", later, "--label", "y", "--against", "amounts:1").out
    assert "R^2 0.9" in said
    assert "The difference in MAE is 0" in said
