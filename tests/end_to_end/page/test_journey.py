"""From files to a served and watched model."""

import csv
import json
import re
import shlex

import pytest
from playwright.sync_api import expect

from tests.end_to_end.page.files import (
    COLOUR,
    LABEL,
    LABELLED_TARGET,
    LENGTH,
    LONG,
    SHORT,
    SOURCE,
    SOURCE_FILE,
    TARGET,
    rows,
    table_file,
)
from tests.end_to_end.page.steps import (
    add_files,
    check_view,
    choose,
    choose_label,
    drop,
    enter_key,
    follow,
    heading,
    press,
    region,
    shift_found,
    tab_to,
    train,
)
from tests.server.keys import KEY
from tests.server.models import numeric_model, register
from tests.server.training import get_job, hard_job, submit

pytestmark = pytest.mark.slow


def test_from_two_files_to_a_watched_model(page, service):
    enter_key(page, "not-the-key")
    expect(page.get_by_role("alert")).to_contain_text("unknown or revoked")
    check_view(page, "key")
    enter_key(page)

    drop(region(page, "Source"), SOURCE, TARGET)
    press(page, f"Yes, predict “{LABEL}”")
    expect(page.get_by_label("Label: the column to predict")).to_have_value(LABEL)
    expect(page.get_by_role("region", name=f"First rows of {SOURCE_FILE}")).to_contain_text(SHORT)
    expect(heading(page, re.compile("There is a .*large shift"))).to_be_visible()
    expect(page.get_by_role("img", name="two dimensions").locator(".point")).to_have_count(600)
    expect(page.get_by_role("img", name=f"Histogram of {LENGTH}")).to_be_visible()
    expect(heading(page, COLOUR)).to_be_visible()
    train(page, "sizes")
    check_view(page, "start")

    follow(page, "Read the report")
    report = service.http.get("/v1/models/sizes").json()["report"]
    expect(page.get_by_text(report["summary"])).to_be_visible()
    expect(page.get_by_role("heading", level=2).last).to_have_text("Columns")
    expect(region(page, "Candidates").get_by_role("row").nth(1)).to_contain_text("chosen")
    expect(region(page, "Settings in force")).to_contain_text("The likeliest class")
    weightiest = page.locator("section.card").filter(has=heading(page, "What the answers rest on"))
    expect(weightiest.locator("dt").first).to_have_text(LENGTH)
    expect(heading(page, "Scores on both domains")).to_be_visible()
    check_view(page, "report")

    follow(page, "Predict")
    page.get_by_label(LENGTH, exact=True).fill("5.5")
    page.get_by_label("width").fill("2")
    press(page, "Predict")
    expect(page.locator(".answer")).to_have_text(LONG)
    expect(page.locator(".bars").nth(1)).to_contain_text(re.compile(rf"^{LENGTH}\+"))
    levels = page.get_by_label(COLOUR).evaluate(
        "(input) => [...input.list.options].map((o) => o.value)"
    )
    assert levels == ["<s id=planted>", "blü"]
    command = shlex.split(page.locator("pre").inner_text().replace("\\\n", ""))
    assert json.loads(command[-1])["rows"][0].keys() == {LENGTH, "width", COLOUR}
    assert KEY not in page.content()
    choose(page, "File to score", TARGET)
    with page.expect_download() as download:
        press(page, "Download the predictions")
    scored = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert (len(scored), scored[0]["id"]) == (300, "'=1-0")
    check_view(page, "predict")

    follow(page, "Start")
    page.get_by_label("Method").select_option("svm")
    page.get_by_text("Parameters").click()
    page.get_by_label("C", exact=True).fill("3")
    page.get_by_label("kernel", exact=True).select_option("linear")
    train(page, "sizes")
    expect(page.get_by_text("not served until you promote it")).to_be_visible()
    params = service.http.get("/v1/models/sizes:2").json()["params"]
    assert (params["C"], params["kernel"]) == (3, "linear")
    check_view(page, "parameters")

    follow(page, "Read the report")
    follow(page, "Versions")
    expect(page.get_by_role("region", name="Settings")).to_contain_text("linear")
    choose(page, "Labelled file", table_file("checked.csv", rows(200, 2, offset=1.5)))
    expect(page.get_by_role("region", name="Accuracy")).to_contain_text(
        re.compile(r"Rows scored200200")
    )
    check_view(page, "versions")
    served = page.get_by_role("row").filter(has_text="production")
    press(page, "Promote version 2")
    expect(served).to_contain_text("Version 2")
    assert service.http.get("/v1/models/sizes").json()["version"] == 2
    press(page, "Roll back to version 1")
    expect(served).to_contain_text("Version 1")
    assert service.http.get("/v1/models/sizes").json()["version"] == 1

    follow(page, "Monitor")
    press(page, "Start watching")
    expect(heading(page, "Shift over time")).to_be_visible()
    choose(page, "File to score", table_file("usual.csv", rows(400, 3, offset=1.5)))
    expect(page.get_by_role("img", name="alarm threshold").locator("polyline")).to_have_count(2)
    choose(page, "File to score", table_file("moved.csv", rows(200, 4, offset=9)))
    expect(heading(page, "The data has shifted")).to_be_visible()
    expect(page.get_by_role("region", name="Alarms")).to_contain_text(LENGTH)
    check_view(page, "monitor")
    press(page, "Reset the alarm")
    expect(heading(page, "The data has shifted")).to_be_hidden()

    for section, text in [
        ("Models", "sizes"),
        ("Monitors", "sizes-watch"),
        ("Jobs", "succeeded"),
        ("Data", SOURCE_FILE),
    ]:
        follow(page, section)
        expect(page.get_by_role("heading", name=section, level=1)).to_be_visible()
        expect(page.get_by_role("table")).to_contain_text(text)
        check_view(page, section.lower())

    page.reload()
    follow(page, "Start")
    expect(heading(page, re.compile("There is a .*large shift"))).to_be_visible()


def test_the_keyboard_is_enough(page):
    expect(page.get_by_role("textbox", name="API key")).to_be_focused()
    page.on("filechooser", lambda _: None)  # The browser takes a moment to start reporting them.
    page.keyboard.type(f"{KEY}\n")
    for role, file in (("Source", SOURCE), ("Target", LABELLED_TARGET)):
        tab_to(page, page.get_by_label(f"{role} file", exact=True))
        with page.expect_file_chooser() as chooser:
            page.keyboard.press("Space")
        chooser.value.set_files(file)
        expect(page.get_by_role("region", name=f"First rows of {file['name']}")).to_be_visible()

    label = page.get_by_label("Label: the column to predict")
    tab_to(page, label)
    page.keyboard.press("End")
    expect(page.get_by_text(f"Labels: {LONG}")).to_be_visible()
    expect(label).to_be_focused()
    expect(page.get_by_label("Also learn from the labels")).not_to_be_checked()
    expect(shift_found(page)).to_be_visible()
    tab_to(page, page.get_by_label("Model name"))
    page.keyboard.type("typed\n")
    expect(page.get_by_role("link", name="Read the report")).to_be_focused()
    page.keyboard.press("Enter")
    expect(heading(page, "typed")).to_be_visible()
    assert '"target_labels_used": 0' in whole_report(page)


def whole_report(page):
    page.get_by_text("The whole report as JSON").click()
    return page.locator("pre").inner_text()


@pytest.mark.parametrize(
    ("method", "weights", "entry"),
    [("multi_ftl_svm", "Source weights", "second.csv"), ("mkl", "Kernel weights", "linear")],
)
def test_the_report_shows_weights(page, method, weights, entry):
    enter_key(page)
    choose(page, "Source file", SOURCE)
    press(page, "Add another source")
    choose(page, "Source 2 file", table_file("second.csv", rows(200, 6, offset=1)))
    choose(page, "Target file", TARGET)
    choose_label(page)
    page.get_by_label("Compare the target with").select_option(label="second.csv")
    page.get_by_label("Method").select_option(method)

    train(page, method)
    follow(page, "Read the report")

    expect(page.locator("section.card").filter(has=heading(page, weights))).to_contain_text(entry)
    check_view(page, method)


def test_sparse_files_go_the_whole_way(page):
    def sparse_file(name, first):
        lines = (f"{i % 2} {first + i % 2}:1 {100 + i}:0.5 200000:1\n" for i in range(120))
        return {"name": name, "mimeType": "text/plain", "buffer": "".join(lines).encode()}

    enter_key(page)
    choose(page, "Source file", sparse_file("a.svm", 1))
    choose(page, "Target file", sparse_file("b.svm", 2))
    expect(heading(page, re.compile("There is a .* shift"))).to_be_visible()
    check_view(page, "sparse")
    train(page, "sparse")
    follow(page, "Try a prediction")
    page.get_by_label("The row as JSON").fill('{"1": 1}')
    press(page, "Predict")

    expect(page.locator(".answer")).to_have_text(re.compile("^[01]$"))


def test_other_columns_reach_production_only_when_asked_twice(page, service):
    register(service.http, "changed", numeric_model())
    register(service.http, "changed", numeric_model(columns=("x", "y2", "z")))
    enter_key(page)
    page.goto(f"{service.url}/#/models/changed/1/versions")

    press(page, "Promote version 2")
    expect(page.get_by_role("alert")).to_contain_text("other columns")
    expect(page.get_by_role("alert")).not_to_contain_text("force")
    assert service.http.get("/v1/models/changed").json()["version"] == 1
    press(page, "Serve it all the same")
    press(page, "Delete version 1")

    expect(heading(page, "changed").locator("..")).to_contain_text("Version 2")
    assert service.http.get("/v1/models/changed:1").status_code == 404


def test_a_job_survives_a_reload_and_is_cancelled_there_and_in_the_list(page, service):
    in_the_way = submit(service.http, hard_job(service.http, 100_000))
    enter_key(page)
    add_files(page)

    press(page, "Train the model")
    expect(page.get_by_text("Waiting for its turn")).to_be_visible()
    page.reload()
    press(page, "Cancel")
    expect(page.get_by_role("alert")).to_have_text("The job was cancelled.")
    follow(page, "Jobs")
    expect(heading(page, "Jobs")).to_be_visible()
    press(page, "Cancel")

    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
    assert get_job(service.http, in_the_way)["state"] == "cancelled"


def test_what_was_left_out_and_why_a_column_alarms_are_shown(page):
    enter_key(page)
    source = list(rows(300, 0))
    source[0][LABEL], source[1][LABEL] = "it's shoort", "N/A"
    add_files(page, table_file("typed.csv", source))

    expect(page.get_by_role("list", name="Notes")).to_contain_text("looks like a mistyped")
    train(page, "noted")
    check_view(page, "notes")
    follow(page, "Read the report")
    expect(heading(page, "Scores on both domains")).to_be_visible()
    expect(page.get_by_role("list", name="Notes")).to_contain_text("lack of a label: 2 source rows")

    follow(page, "Monitor")
    press(page, "Start watching")
    expect(heading(page, "Shift over time")).to_be_visible()
    dead = (row | {"width": ""} for row in rows(100, 3, offset=1.5))
    choose(page, "File to score", table_file("dead.csv", dead))
    expect(page.get_by_role("region", name="Alarms")).to_contain_text(
        "“width” (values are missing)"
    )


def test_numeric_labels_give_values_with_intervals(page):
    def priced(count, seed):
        return [row | {LABEL: round(1000 + 100 * row[LENGTH], 2)} for row in rows(count, seed)]

    enter_key(page)
    add_files(page, table_file("prices.csv", priced(600, 0)))
    expect(page.get_by_text("The labels are numbers.")).to_be_visible()
    train(page, "prices")
    follow(page, "Read the report")
    expect(page.get_by_text("Expected mean error")).to_be_visible()
    check_view(page, "regression-report")

    follow(page, "Label")
    lines = region(page, "Rows worth labelling").locator("tbody tr")
    for line in map(lines.nth, range(8)):
        length = float(line.get_by_role("cell").nth(2).inner_text())
        line.get_by_role("spinbutton").fill(f"{1000 + 100 * length:.1f}")
    press(page, "Train again with these labels")
    expect(region(page, "Before and after")).to_contain_text("Version 28")
    check_view(page, "regression-labelling")

    follow(page, "Predict")
    page.get_by_label(LENGTH).fill("4")
    press(page, "Predict")
    expect(page.locator(".answer")).to_have_text(re.compile(r"^1,(39|40)\d"))
    expect(page.get_by_text("the truth is between")).to_be_visible()

    follow(page, "Versions")
    choose(page, "Labelled file", table_file("later.csv", priced(100, 2)))
    expect(page.get_by_role("region", name="Accuracy")).to_contain_text("Mean absolute error")
    check_view(page, "regression-versions")
