"""Trying, measuring, deriving and labelling on a model's pages."""

import csv

import pytest
from playwright.sync_api import expect

from tests.end_to_end.page.files import (
    COLOUR,
    LABEL,
    LONG,
    SOURCE,
    rows,
    table_file,
)
from tests.end_to_end.page.steps import (
    PHONE,
    check_view,
    choose,
    enter_key,
    follow,
    press,
    region,
    store,
    tab_to,
    visit,
)
from tests.server.models import numbers, numeric_model, register
from tests.server.training import finish, quick_job, submit

pytestmark = pytest.mark.slow


def measured_file(name, labels_of):
    X = numbers(150, seed=5)
    records = ({"a": a, "b": b, "c": c, "y": labels_of(i, a)} for i, (a, b, c) in enumerate(X))
    return table_file(name, records)


def test_an_answer_belongs_to_the_row_that_is_shown(page, service):
    finish(service.http, submit(service.http, quick_job(service.http), model="examples"))
    enter_key(page)
    visit(page, "models/examples/1/predict")
    held = []
    page.route("**/predict?*", lambda route: route.continue_() if held else held.append(route))

    with page.expect_request("**/predict?*"):
        press(page, "Another example")
    page.get_by_label("x0").fill("-3")
    press(page, "Predict")
    expect(page.locator(".answer")).to_have_text("0")
    late = held[0].fetch()
    assert late.json()["labels"] == [1]
    with page.expect_request_finished(lambda request: request == held[0].request):
        held[0].fulfill(response=late)
    check_view(page, "answer")
    expect(page.locator(".answer")).to_have_text("0")

    page.get_by_label("x0").fill("6")
    expect(page.locator(".answer")).to_have_count(0)


def test_empty_and_unfamiliar_rows_are_warned_of(page, service):
    register(service.http, "warned")
    enter_key(page)
    visit(page, "models/warned/1/predict")

    press(page, "Predict")
    choose(
        page,
        "File to score",
        table_file(
            "far.csv", ({"id": f'a,"{i}', "a": 90 + i, "b": 70, "c": -80} for i in range(30))
        ),
    )

    expect(page.get_by_text("Every field is empty")).to_be_visible()
    expect(page.get_by_text("30 of 30 rows. Do not trust")).to_be_visible()


def test_a_comparison_is_of_the_version_shown_and_outlasts_its_promotion(page, service):
    register(service.http, "rivals", numeric_model(by=1))
    register(service.http, "rivals", numeric_model(by=0))
    enter_key(page)
    visit(page, "models/rivals/2/versions")
    third_unknown = measured_file(
        "m.csv", lambda i, a: "maybe" if i % 3 == 0 else "yes" if a > 0 else "no"
    )

    choose(page, "Labelled file", third_unknown)
    expect(region(page, "Accuracy").get_by_role("columnheader")).to_have_text(
        ["", "Version 2", "Version 1"]
    )
    expect(page.get_by_text("Version 2 does not know the label of 50 of 150 rows")).to_be_visible()
    page.get_by_label("Break down by").select_option("c")
    expect(region(page, "Breakdown")).to_be_visible()
    press(page, "Shadow version 2")
    press(page, "Stop shadow version 2")
    expect(region(page, "Versions")).not_to_contain_text("shadow")
    press(page, "Promote version 2")

    expect(page.get_by_text("Production was moved to version 2.")).to_be_visible()
    expect(page.get_by_text("Version 2 is better, by")).to_be_visible()
    page.get_by_text("What other thresholds would give").click()
    expect(region(page, "Thresholds")).to_contain_text("50%")
    page.get_by_text("Earlier measurements").click()
    expect(page.get_by_text("m.csv by “c”")).to_be_visible()
    check_view(page, "comparison")


def test_a_version_is_compared_with_a_column_of_own_answers(page, service):
    register(service.http, "own")
    enter_key(page)
    visit(page, "models/own/1/versions")
    records = (
        {"a": a, "b": b, "c": c, "y": "yes" if a > 0 else "no", "old": "no"}
        for a, b, c in numbers(150, seed=5)
    )

    choose(page, "Labelled file", table_file("own.csv", records))
    page.get_by_label("Label: the column to predict").select_option("y")
    page.get_by_label("Against").select_option(label="Your answers in “old”")

    expect(page.get_by_text("Version 1 is better, by")).to_be_visible()
    expect(region(page, "Accuracy")).to_contain_text("“old”")


def test_a_threshold_and_class_shares_make_new_versions(page, service):
    register(service.http, "derived")
    enter_key(page)
    visit(page, "models/derived/1/decision")
    page.get_by_label("Per cent").fill("30")
    check_view(page, "decision")
    page.keyboard.press("Enter")

    expect(region(page, "Settings in force")).to_contain_text("“yes” from a probability of 30% up")
    follow(page, "Decision")
    page.get_by_label("no", exact=True).fill("90")
    page.get_by_label("yes", exact=True).fill("10")
    press(page, "Use these shares")

    expect(page.get_by_role("link", name="Version 2")).to_be_visible()
    version = service.http.get("/v1/models/derived:3").json()
    assert (version["params"]["target_proportions"], version["aliases"]) == (
        {"no": 0.9, "yes": 0.1},
        [],
    )


def test_rows_are_labelled_by_key_click_and_file_and_teach_the_next_version(page, service):
    target = list(rows(300, 1, offset=2))
    truth = {row["id"]: row[LABEL] for row in target}
    file = table_file("gaps.csv", target, without=[LABEL])
    file["buffer"] = file["buffer"].replace(b"\n", b"\n\n", 50)
    job = {"sources": [store(service, SOURCE, label=LABEL)], "target": store(service, file)}
    finish(service.http, submit(service.http, job, model="taught", ignore=[COLOUR]))
    enter_key(page)
    page.set_viewport_size(PHONE)
    visit(page, "models/taught")
    follow(page, "Label 20 rows")

    lines = region(page, "Rows worth labelling").locator("tbody tr")
    expect(lines).to_have_count(20)
    shown = lines.locator("td:nth-child(2)").all_inner_texts()
    report = service.http.get("/v1/models/taught").json()["report"]
    assert shown == report["worth_labelling_identifiers"]["id"]
    tab_to(page, lines.first.get_by_role("button").first)
    page.keyboard.type("".join("1" if truth[id] == LONG else "2" for id in shown[:9]))
    lines.nth(9).get_by_role("button", name=truth[shown[9]]).click()
    page.reload()
    expect(page.get_by_text("10 of 20 labelled")).to_be_visible()

    with page.expect_download() as download:
        press(page, "Download these rows")
    sheet = list(csv.DictReader(download.value.path().read_text().splitlines()))
    filled = [line | {LABEL: truth[line["id"].removeprefix("'")]} for line in sheet[10:15]]
    choose(page, "File of labels", table_file("filled.csv", filled))
    expect(page.get_by_text("15 of 20 labelled")).to_be_visible()
    choose(
        page,
        "File of labels",
        table_file("ids.csv", ({"id": id, LABEL: truth[id]} for id in shown[15:])),
    )
    expect(page.get_by_text("20 of 20 labelled")).to_be_visible()
    press(page, "Train again with these labels")

    expect(region(page, "Before and after")).to_contain_text("Version 220")
    expect(page.get_by_text("and the model of the source alone")).to_be_visible()
    check_view(page, "labelling")
    press(page, "Promote version 2")
    expect(page.get_by_text("Production was moved to version 2.")).to_be_visible()
    version = service.http.get("/v1/models/taught").json()
    assert version["set_aside"]["ignore"] == [COLOUR]
    stored = service.http.get(f"/v1/datasets/{version['datasets'][1]['id']}/rows?limit=300").json()
    labels = {row["id"]: row[LABEL] for row in stored["rows"] if row[LABEL]}
    assert labels == {id: truth[id] for id in shown}
