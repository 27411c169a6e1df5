"""Evaluating, explaining, deriving and labelling from the command line."""

import csv
import json
import re

import pytest

from kernelshift.tables import as_table
from kernelshift.training import train
from tests.server.models import mixed_model, records, register


@pytest.fixture
def checked():
    """Rows that `mixed` gets right, and a column `old` that is wrong in every other one."""
    rows = records(seed=6)
    return [
        row | {"y": y, "old": y if i % 2 else {"x": "007", "007": "x"}[y]}
        for i, (row, y) in enumerate(zip(rows, mixed_model().predict(rows).tolist(), strict=True))
    ]


def test_a_version_is_compared_with_a_column_of_own_answers(run, write, checked):
    checked[0]["old"] = ""
    options = "--label", "y", "--against-column", "old", "--by", "colour", "--positive", "007"
    command = "models", "evaluate", "mixed", write("checked.csv", checked), *options

    said, result = run(*command), json.loads(run(*command, "--json").out)

    low, high = result["against"]["ranges"]["accuracy"]
    assert "column 'old' on the same rows: accuracy 50.4%" in said.text
    assert f"50.4% ({low:.1%} to {high:.1%})" in said.text
    assert "so mixed:1 is better" in said.text
    assert "1 rows were left out, as your column has no answer" in said.text
    assert f"ROC AUC {result['roc_auc']:.3f}" in said.text
    assert "said '007' from another probability up: threshold flagged" in said.text
    for group in result["groups"]:
        assert f"{group['level']} {group['rows']} 100.0%" in said.text
    kept = json.loads(run("models", "evaluations", "mixed", "--json").out)[0]
    assert run("models", "evaluations", "mixed", kept["id"]).out == said.out
    assert "checked.csv 119 accuracy 100.0%" in run("models", "evaluations", "mixed").text
    assert "not both" in run(*command, "--against", "mixed", status=2).err


def test_of_two_regressions_the_one_with_the_smaller_error_is_better(run, service, write):
    def amounts(seed):
        return [row | {"y": 3 * row["length"]} for row in records(seed=seed)]

    model = train("svm", {}, [as_table(amounts(0), label="y")], None, task="regression")
    register(service.http, "sizes", model)
    rows = [row | {"exact": row["y"], "rough": row["y"] + 5} for row in amounts(1)]
    path = write("later.csv", rows)
    command = "models", "evaluate", "sizes", path, "--label", "y", "--by", "colour"

    assert "so sizes:1 is better" in run(*command, "--against-column", "rough").text
    assert "so column 'exact' is better" in run(*command, "--against-column", "exact").text
    assert "neither is clearly better" in run(*command, "--against", "sizes").text
    assert "colour rows MAE of sizes:1" in run(*command).text
    assert "row id value largest reasons" in run("explain", "sizes", path).text


def test_reasons_come_largest_first_and_say_which_class_they_speak_for(run, write, tmp_path):
    path, out = write("new.csv", records(5, seed=4)), tmp_path / "why.csv"

    said = run("explain", "mixed", path, "--top", "1", "--limit", "2").text
    found = json.loads(run("explain", "mixed", path, "--json").out)
    run("explain", "mixed", path, "-o", out)

    add, name = max(zip(found["contributions"][0], found["columns"], strict=True), key=_size)
    assert f"1 r4-00000 {found['labels'][0]} {name} {add:+.4g} 2 r4-00001" in said
    assert "A plus speaks for 'x', and a minus for '007'" in said
    assert "first 2 of 5 rows" in said
    before = out.read_text()
    written = [float(row["score"]) for row in csv.DictReader(before.splitlines())]
    assert written == pytest.approx(found["scores"], abs=1e-5)
    run("explain", "mixed", write("lacking.csv", [{"length": 1}]), "-o", out, status=1)
    assert "overwrite" in run("explain", "mixed", path, "-o", path, status=2).err
    assert out.read_text() == before


def _size(reason):
    return abs(reason[0])


def test_a_derived_version_has_the_decision_that_was_asked_for(run, service):
    register(service.http, "decided", mixed_model())
    derive = "models", "derive", "decided"

    said = run(*derive, "--positive", "007", "--threshold", "0.2", "--promote").text
    shared = json.loads(run(*derive, "--share", "007=0.1", "--share", "x=0.9", "--json").out)

    assert "says '007' from a probability of 0.2 up. It is in production" in said
    assert shared["params"]["target_proportions"] == {"007": 0.1, "x": 0.9}
    assert "Derived from: decided:2" in run("models", "show", "decided:3").text
    assert "production 1 2" in run("models", "history", "decided").text
    assert "--threshold" in run(*derive, status=2).err
    assert "yes=0.2" in run(*derive, "--share", "x=many", status=2).err


def test_rows_are_labelled_by_following_the_printed_commands(run, write, source, target, tmp_path):
    truth = {row["id"]: row.pop("y") for row in target}
    training = "--label", "y", "--model", "taught", "--json"
    first, form = write("source.csv", source), tmp_path / "labels.csv"
    run("train", first, write("target.csv", target), *training)

    listed = re.findall(r"^(\d+) +(\S+)$", run("models", "to-label", "taught").out, re.MULTILINE)
    steps = run("models", "to-label", "taught", "-o", form).out
    blank = list(csv.DictReader(form.read_text().splitlines()))
    write(form.name, [*(row | {"y": truth[row["id"]]} for row in blank), {"id": "z", "y": "long"}])
    added = run(*steps.splitlines()[-1].split()[1:]).text
    version = json.loads(run("train", first, added.split()[0], *training).out)

    assert [{"id": target[int(place) - 1]["id"], "y": ""} for place, _ in listed] == blank
    assert f"gave a label to {len(blank)} rows. No row was found for 1" in added
    assert version["report"]["expected"]["labels_used"] == len(blank) > 0
    assert "may hold your labels" in run("models", "to-label", "taught", "-o", form, status=2).err
    assert "names no rows" in run("models", "to-label", "mixed").text


def test_datasets_are_shown_as_they_were_understood(run, write):
    rows = [{"a\x1b[2J": 1234.5678, "y": "no\x07"}, {"a\x1b[2J": 2, "y": "yes"}]
    path = write("odd.csv", rows)
    stored = [run("datasets", "upload", path).out.split()[0] for _ in range(2)][-1]

    shown, newest = run("datasets", "rows", stored), run("datasets", "--limit", "1")

    assert r"a\x1b[2J y 1234.5678 no\x07" in shown.text
    assert stored.removeprefix("dataset:") in newest.out
    assert "--limit lists more" in newest.err
    assert r"'y' holds no\x07, yes" in run("datasets", "label", stored, "--label", "y").text
    unlabelled = "train", path, stored, "--model", "m", "--use-target-labels"
    assert "has no labels" in run(*unlabelled, status=2).err
    run("datasets", "delete", stored)
    run("datasets", "show", stored, status=1)
