"""A monitor leads from outcomes to an alarm, a candidate and a decision."""

import re

import pytest
from playwright.sync_api import expect

from tests.end_to_end.page.files import table_file
from tests.end_to_end.page.steps import (
    check_view,
    choose,
    enter_key,
    follow,
    heading,
    press,
    region,
    store,
    visit,
)
from tests.server.models import numbers, register
from tests.server.monitors.test_outcomes import churns, customers, outcomes
from tests.server.training import finish, submit

pytestmark = pytest.mark.slow


def test_a_fall_leads_to_a_candidate_to_reject_or_promote(page, service):
    http = service.http
    labelled = table_file("customers.csv", (r | {"churn": churns(r)} for r in customers(300, 0)))
    finish(
        http, submit(http, {"model": "churn", "sources": [store(service, labelled, label="churn")]})
    )
    monitor = {"name": "churn-watch", "model": "churn", "expected_run_length": 100_000}
    http.post("/v1/monitors", json=monitor).raise_for_status()
    enter_key(page)
    visit(page, "monitors/churn-watch")

    def serve_and_tell(seed, by):
        scored = customers(400, seed)
        choose(page, "File to score", table_file(f"{seed}.csv", scored))
        expect(page.get_by_text(f"The model has scored {seed}.csv.")).to_be_visible()
        choose(page, "File of outcomes", table_file(f"{by}.csv", outcomes(scored, by)))
        expect(page.get_by_text(f"{by}.csv: 400 outcomes matched")).to_be_visible()

    serve_and_tell(1, "spend")
    expect(region(page, "Performance")).to_contain_text("400 of 400")
    page.get_by_label("After an alarm").check()
    expect(page.get_by_role("button", name="Retrain now")).to_be_visible()
    serve_and_tell(2, "age")

    expect(heading(page, "The model does worse")).to_be_visible()
    expect(region(page, "Alarms")).to_contain_text("Version 2 awaits your decision")
    expect(page.get_by_text("Version 2 is better, by")).to_be_visible()
    expect(page.get_by_role("img", name="performance over time")).to_be_visible()
    check_view(page, "candidate")
    follow(page, "Compare")
    expect(heading(page, "Compare version 2")).to_be_visible()
    page.go_back()
    press(page, "Reject")
    expect(region(page, "Alarms")).to_contain_text("Version 2 is not in use")

    press(page, "Retrain now")
    press(page, "Promote version 3")
    expect(page.get_by_text("Version 3 is in production").first).to_be_visible()
    expect(heading(page, "The model does worse")).to_be_hidden()
    assert http.get("/v1/models/churn").json()["version"] == 3


def test_a_click_on_reset_outlasts_a_redrawing(page, service):
    register(service.http, "busy")
    service.http.post("/v1/monitors", json={"name": "busy", "model": "busy"}).raise_for_status()

    def observe(seed):
        far = (numbers(100, seed) + 9).tolist()
        service.http.post("/v1/monitors/busy/observe", json={"rows": far}).raise_for_status()

    observe(1)
    enter_key(page)
    visit(page, "monitors/busy")
    page.get_by_role("button", name="Reset the alarm").hover()

    page.mouse.down()
    observe(2)
    expect(page.get_by_text("Rows seen200")).to_be_visible()
    page.mouse.up()

    expect(heading(page, "The data has shifted")).to_be_hidden()
    page.get_by_label("Identifier column").fill("id")
    press(page, "Start logging")
    expect(heading(page, "Send outcomes")).to_be_visible()


def test_a_model_that_runs_elsewhere_is_watched_by_its_answers(page, service):
    def answered(seed):
        return [row | {"said": churns(row)} for row in customers(300, seed)]

    enter_key(page)
    follow(page, "Monitors")
    page.get_by_text("Watch a model that runs elsewhere").click()
    own = page.locator("section").filter(has=heading(page, "Your own model"))
    choose(
        page,
        "Reference file",
        table_file("own.csv", (r | {"churn": churns(r)} for r in answered(0))),
    )
    own.get_by_label("Label: the column to predict").select_option("churn")
    own.get_by_label("Column of its answers").select_option("said")
    own.get_by_label("Monitor name").fill("elsewhere")
    check_view(page, "own-model")
    own.get_by_role("button", name="Start watching").click()
    expect(heading(page, "Send outcomes")).to_be_visible()

    service.http.post(
        "/v1/monitors/elsewhere/observe", json={"rows": answered(1)}
    ).raise_for_status()
    choose(page, "File of outcomes", table_file("told.csv", outcomes(answered(1)[:100])))

    expect(region(page, "Performance")).to_contain_text(re.compile("Your model100%.*100 of 300"))
