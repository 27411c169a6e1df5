"""The web page in headless Chromium. With SCREENSHOTS=folder, each checked view is saved there."""

import csv
import json
import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.server.keys import KEY
from tests.server.models import numeric_model, register
from tests.server.process import running
from tests.server.training import get_job, hard_job, submit

pytestmark = pytest.mark.slow

PATIENCE_MS = 180_000  # A first job compiles the solver.
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}

# Each would leave an element with the id "planted" if it were ever parsed as HTML.
LENGTH = "<b id=planted>length</b>"
COLOUR = "colour\"'><i id=planted>"
LABEL = "<u id=planted>size"
LONG, SHORT = "<img id=planted src=x>", "it's short"
SOURCE_FILE = "<hr id=planted>.csv"


def rows(count, seed, offset=0.0):
    rng = np.random.default_rng(seed)
    for number in range(count):
        is_long = rng.random() < 0.5
        yield {
            "id": f"={seed}-{number}",
            LENGTH: round(rng.normal(4 * is_long, 0.6) + offset, 3),
            "width": round(rng.normal(2 * is_long, 1), 3),
            COLOUR: rng.choice(["<s id=planted>", "blü"], p=[0.8, 0.2] if offset else [0.3, 0.7]),
            LABEL: LONG if is_long else SHORT,
        }


def table_file(name, records, without=(), encoding="utf-8"):
    records = list(records)
    names = [key for key in records[0] if key not in without]
    lines = [names, *([record[key] for key in names] for record in records)]
    text = "".join(
        ",".join('"{}"'.format(str(v).replace('"', '""')) for v in line) + "\n" for line in lines
    )
    return {"name": name, "mimeType": "application/vnd.ms-excel", "buffer": text.encode(encoding)}


SOURCE = table_file(SOURCE_FILE, rows(300, 0))
TARGET = table_file("target.csv", rows(300, 1, offset=1.5), without=[LABEL])


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with running(tmp_path_factory.mktemp("page"), api_key=KEY) as server:
        yield server


@pytest.fixture
def page(browser, service):
    """At the dialog for the key. Script errors, policy violations and other hosts fail a test."""
    page = browser.new_page(viewport=DESKTOP)
    page.set_default_timeout(PATIENCE_MS)
    faults, requests = [], []
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("request", lambda request: requests.append(request.url.removeprefix("blob:")))
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(service.url)
    yield page
    page.close()
    assert [fault for fault in faults if "responded with a status of 4" not in fault] == []
    assert all(url.startswith(service.url) and KEY not in url for url in requests)


def enter_key(page, key=KEY):
    page.get_by_role("textbox", name="API key").fill(key)
    page.keyboard.press("Enter")


def check_view(page, name):
    """No text became HTML, each control has a name, and it all fits a phone."""
    assert page.locator("#planted").count() == 0
    nameless = "(all) => all.filter((c) => !c.labels.length && !c.ariaLabel && !c.textContent)"
    assert page.locator("input, textarea, button").evaluate_all(nameless) == []
    for device, size in (("phone", PHONE), ("desktop", DESKTOP)):
        page.set_viewport_size(size)
        page.evaluate(
            "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
        )
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name}-{device}.png"), full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") == size["width"], name


def drop(zone, file):
    transfer = zone.page.evaluate_handle(
        """([name, text]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([text], name));
            return transfer;
        }""",
        [file["name"], file["buffer"].decode()],
    )
    zone.dispatch_event("drop", {"dataTransfer": transfer})


def choose(page, label, file):
    page.get_by_label(label, exact=True).set_input_files(file)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def heading(page, name):
    return page.get_by_role("heading", name=name)


def train(page, model):
    page.get_by_label("Model name").fill(model)
    press(page, "Train the model")
    expect(page.get_by_role("progressbar", name="Progress")).to_be_visible()
    expect(page.get_by_role("link", name="Read the report")).to_be_visible()


def test_from_two_files_to_a_watched_model(page, service):
    enter_key(page, "not-the-key")
    expect(page.get_by_role("alert")).to_contain_text("unknown or revoked")
    check_view(page, "key")
    enter_key(page)

    drop(page.get_by_role("region", name="Source", exact=True).locator(".drop"), SOURCE)
    drop(page.get_by_role("region", name="Target", exact=True).locator(".drop"), TARGET)
    expect(page.get_by_label("Label: the column to predict")).to_have_value(LABEL)
    expect(page.get_by_role("region", name=f"First rows of {SOURCE_FILE}")).to_contain_text(SHORT)
    expect(heading(page, re.compile("There is a .*large shift"))).to_be_visible()
    expect(page.get_by_role("img", name="two dimensions").locator(".point")).to_have_count(600)
    expect(page.get_by_role("img", name=f"Histogram of {LENGTH}")).to_be_visible()
    expect(heading(page, COLOUR)).to_be_visible()
    train(page, "sizes")
    check_view(page, "start")
    # The upload that came before the label was guessed is gone.
    stored = service.http.get("/v1/datasets").json()["items"]
    assert [d["label"] for d in stored if d["name"] == SOURCE_FILE] == [LABEL]

    follow(page, "Read the report")
    report = service.http.get("/v1/models/sizes").json()["report"]
    expect(page.get_by_text(report["summary"])).to_be_visible()
    expect(page.get_by_role("region", name="Candidates")).to_contain_text("Source only")
    expect(heading(page, "Scores on both domains")).to_be_visible()
    check_view(page, "report")

    follow(page, "Predict")
    page.get_by_label(LENGTH).fill("5.5")
    page.get_by_label("width").fill("2")
    press(page, "Predict")
    expect(page.locator(".answer")).to_have_text(LONG)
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
    press(page, "Roll back production")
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


def tab_to(page, control):
    expect(control).to_be_attached()
    for _ in range(40):
        if control.evaluate("(control) => control === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"The keyboard does not reach {control}")


def test_the_keyboard_is_enough(page):
    expect(page.get_by_role("textbox", name="API key")).to_be_focused()
    page.keyboard.type(f"{KEY}\n")
    labelled_target = table_file("target.csv", rows(300, 1, offset=1.5))
    for role, file in (("Source", SOURCE), ("Target", labelled_target)):
        tab_to(page, page.get_by_label(f"{role} file", exact=True))
        with page.expect_file_chooser() as chooser:
            page.keyboard.press("Space")
        chooser.value.set_files(file)
        expect(page.get_by_role("region", name=f"First rows of {file['name']}")).to_be_visible()

    label = page.get_by_label("Label: the column to predict")
    tab_to(page, label)
    page.keyboard.press("End")
    expect(page.get_by_text(f"Classes: {LONG}")).to_be_visible()
    expect(label).to_be_focused()
    expect(page.get_by_label("Also learn from the labels")).not_to_be_checked()
    tab_to(page, page.get_by_label("Model name"))
    page.keyboard.type("typed\n")
    expect(page.get_by_role("link", name="Read the report")).to_be_focused()
    page.keyboard.press("Enter")
    expect(heading(page, "typed")).to_be_visible()
    assert '"target_labels_used": 0' in whole_report(page)


def whole_report(page):
    page.get_by_text("The whole report as JSON").click()
    return page.locator("pre").inner_text()


def test_awkward_files_are_put_right_on_the_page(page):
    enter_key(page)
    extra = (row | {"shift": "night"} for row in rows(300, 5))
    choose(page, "Source file", table_file("old.csv", rows(300, 0), encoding="cp1252"))
    choose(page, "Target file", table_file("new.csv", extra, without=["width"]))

    expect(page.get_by_role("alert")).to_contain_text("encoding")
    check_view(page, "unreadable")
    source = page.get_by_role("region", name="Source", exact=True)
    source.get_by_label("Encoding").select_option("cp1252")
    source.get_by_label("Label column").fill(LABEL)
    source.get_by_role("button", name="Read the file again").click()
    expect(page.get_by_role("alert")).to_contain_text("lacks 'width'")
    press(page, "Leave out 2 unmatched columns")
    expect(heading(page, "No shift was found")).to_be_visible()
    page.get_by_text("Leave out columns").click()
    page.get_by_role("checkbox", name=LENGTH).uncheck()
    expect(page.get_by_text("0 of 1", exact=True)).to_be_visible()
    page.get_by_role("checkbox", name=LENGTH).check()
    page.get_by_label(f"Kind of {COLOUR}").select_option("text")
    expect(page.get_by_role("region", name="First rows of new.csv")).to_contain_text(
        f"{COLOUR}text"
    )
    expect(heading(page, "No shift was found")).to_be_visible()
    check_view(page, "columns")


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
    page.get_by_label("Compare the target with").select_option(label="second.csv")
    page.get_by_label("Method").select_option(method)

    train(page, method)
    follow(page, "Read the report")

    expect(page.locator("section").filter(has=heading(page, weights))).to_contain_text(entry)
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
    expect(page.get_by_role("alert")).to_be_visible()
    assert service.http.get("/v1/models/changed").json()["version"] == 1
    press(page, "Serve it all the same")
    press(page, "Delete version 1")

    expect(heading(page, "changed").locator("..")).to_contain_text("Version 2")
    assert service.http.get("/v1/models/changed:1").status_code == 404


def test_a_job_is_cancelled_where_it_was_started_and_in_the_list(page, service):
    in_the_way = submit(service.http, hard_job(service.http, 100_000))
    enter_key(page)
    choose(page, "Source file", SOURCE)
    choose(page, "Target file", TARGET)

    press(page, "Train the model")
    expect(page.get_by_text("Waiting for its turn")).to_be_visible()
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
    choose(page, "Source file", table_file("typed.csv", source))
    choose(page, "Target file", TARGET)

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
    drop(
        page.get_by_role("region", name="Source", exact=True).locator(".drop"),
        table_file("prices.csv", priced(600, 0)),
    )
    drop(page.get_by_role("region", name="Target", exact=True).locator(".drop"), TARGET)
    expect(page.get_by_text("The labels are numbers.")).to_be_visible()
    train(page, "prices")
    follow(page, "Read the report")
    expect(page.get_by_text("Expected mean error")).to_be_visible()
    check_view(page, "regression-report")

    follow(page, "Predict")
    page.get_by_label(LENGTH).fill("4")
    press(page, "Predict")
    expect(page.locator(".answer")).to_have_text(re.compile(r"^1,(39|40)\d"))
    expect(page.get_by_text("the truth is between")).to_be_visible()

    follow(page, "Versions")
    choose(page, "Labelled file", table_file("later.csv", priced(100, 2)))
    expect(page.get_by_role("region", name="Accuracy")).to_contain_text("Mean absolute error")
    check_view(page, "regression-versions")
