"""The start page trains on what it shows, and shows nothing stale."""

import re
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.end_to_end.page.files import (
    COLOUR,
    LABEL,
    LABELLED_TARGET,
    SOURCE,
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
    press,
    region,
    shift_found,
    train,
    visit,
)
from tests.server.keys import bearer
from tests.server.process import wait_until

pytestmark = pytest.mark.slow


def test_a_column_that_the_target_lacks_is_not_taken_for_the_label(page, service):
    source = table_file(
        "regions.csv", (row | {"region": "NS"[i % 2]} for i, row in enumerate(rows(300, 0)))
    )
    complete = table_file(
        "whole.csv", (row | {"region": "NS"[i % 2]} for i, row in enumerate(rows(300, 1)))
    )
    enter_key(page)
    drop(region(page, "Source"), source, LABELLED_TARGET)

    expect(page.get_by_text("The target lacks “region”. Is that the column")).to_be_visible()
    expect(page.get_by_label("Label: the column to predict")).to_have_value("")
    check_view(page, "which-label")
    choose_label(page)
    expect(page.get_by_role("alert")).to_contain_text("The target lacks “region”.")
    expect(page.get_by_role("button", name="Train the model")).to_have_count(0)

    press(page, "Leave out 1 unmatched column")
    expect(page.get_by_text("Left out: “region”.")).to_be_visible()
    expect(page.get_by_label("Also learn from the labels")).to_be_visible()
    page.get_by_label("Method").select_option("svm_mmd")
    expect(page.get_by_label("Also learn from the labels")).to_have_count(0)
    train(page, "regions")
    follow(page, "Read the report")
    expect(region(page, "Columns")).to_contain_text("regionleft outleft out on request")

    follow(page, "Start")
    press(page, "Replace the Target file")
    choose(page, "Target file", complete)
    expect(page.get_by_text(re.compile(r"^\d of 4$"))).to_be_visible()
    expect(page.get_by_text("Left out:")).to_have_count(0)
    expect(page.get_by_role("button", name="Train the model")).to_be_enabled()
    expect(page.get_by_role("link", name="Read the report")).to_have_count(0)


def test_choices_and_the_result_survive_a_reload(page, service):
    enter_key(page)
    add_files(page, target=LABELLED_TARGET)
    page.get_by_text("Leave out columns").click()
    page.get_by_role("checkbox", name="width").uncheck()
    page.get_by_label("Also learn from the labels").check()

    page.reload()
    expect(page.get_by_text("Left out: “width”.")).to_be_visible()
    expect(page.get_by_label("Also learn from the labels")).to_be_checked()
    train(page, "reloaded")
    page.reload()

    expect(page.get_by_text("reloaded, version 1")).to_be_visible()
    version = service.http.get("/v1/models/reloaded").json()
    assert version["set_aside"]["ignore"] == ["width"]
    assert version["report"]["rows"]["target_labels_used"] == 300


def test_a_refusal_is_in_plain_words_and_goes_with_its_cause(page):
    enter_key(page)
    add_files(page)
    page.get_by_text("Parameters").click()
    page.get_by_label("C", exact=True).fill("0")
    press(page, "Train the model")
    expect(page.get_by_role("alert")).to_have_text("“C” must be greater than 0.")

    page.get_by_label("C", exact=True).fill("0.5")
    expect(page.get_by_role("alert")).to_have_count(0)
    visit(page, "models/nothing")
    expect(page.get_by_role("alert")).to_have_text("There is no model 'nothing'.")


def test_a_column_has_one_kind_across_files(page):
    def with_zip(records):
        return (row | {"zip": 1000 + i % 7} for i, row in enumerate(records))

    enter_key(page)
    choose(page, "Source file", table_file("a.csv", with_zip(rows(300, 0))))
    page.get_by_text("File options").click()
    page.get_by_label("Kinds").fill("zip:category")
    press(page, "Read the file again")
    choose(page, "Target file", table_file("b.csv", with_zip(rows(300, 1)), without=[LABEL]))
    choose_label(page)
    page.get_by_text("Leave out columns").click()
    page.get_by_label(f"Kind of {COLOUR}").select_option("text")

    for name in ("a.csv", "b.csv"):
        expect(region(page, f"First rows of {name}")).to_contain_text(f"{COLOUR}text")
        expect(region(page, f"First rows of {name}")).to_contain_text("zipcategory")
    expect(shift_found(page)).to_be_visible()
    check_view(page, "columns")


def test_a_column_of_one_source_alone_can_be_unticked(page):
    enter_key(page)
    add_files(page)
    press(page, "Add another source")
    choose(
        page,
        "Source 2 file",
        table_file("b.csv", (r | {"extra": r["width"] * 2} for r in rows(200, 6))),
    )
    expect(page.get_by_role("alert")).to_contain_text("The target lacks “extra”")

    page.get_by_text("Leave out columns").click()
    page.get_by_role("checkbox", name="extra").uncheck()

    expect(shift_found(page)).to_be_visible()
    page.get_by_label("Compare the target with").select_option(label="b.csv")
    expect(page.get_by_text("from 500 rows")).to_be_visible()


def test_a_replaced_file_stays_stored_and_can_be_picked(page, service):
    enter_key(page)
    choose(page, "Target file", TARGET | {"name": "shared.csv"})
    expect(region(page, "First rows of shared.csv")).to_be_visible()
    press(page, "Replace the Target file")

    region(page, "Target").get_by_text("Or use a stored dataset").click()
    page.get_by_label("Search datasets").fill("shared")
    expect(region(page, "Stored datasets as Target").locator("time")).to_have_count(1)
    check_view(page, "stored")
    press(page, "Use shared.csv")

    expect(region(page, "First rows of shared.csv")).to_be_visible()
    assert len(service.http.get("/v1/datasets?search=shared").json()["items"]) == 1


def test_an_encoding_is_picked_by_its_preview(page):
    enter_key(page)
    choose(page, "Source file", table_file("old.csv", rows(300, 0), encoding="cp1252"))
    western = page.get_by_role("button", name="Windows, Western")
    expect(western.locator("..")).to_contain_text("blü")
    check_view(page, "unreadable")

    western.click()

    expect(region(page, "First rows of old.csv")).to_contain_text("blü")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_what_is_not_shown_is_counted_and_a_network_cut_has_a_retry(page):
    def wide(name, seed, offset):
        X = np.random.default_rng(seed).normal(size=(150, 59))
        X[:, :7] += offset
        records = (
            {f"c{i}": round(v, 3) for i, v in enumerate(x)} | {"label": int(x[9] > 0)} for x in X
        )
        return table_file(name, records)

    enter_key(page)
    page.route("**/v1/mmd?*", lambda route: route.abort("internetdisconnected"), times=1)
    drop(region(page, "Source"), wide("a.csv", 0, 0), wide("b.csv", 1, 4))
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    press(page, "Try again")

    expect(page.get_by_text("These are 6 of the 7 that shifted.")).to_be_visible()
    expect(page.get_by_text("These are the first 40 of 60 columns.")).to_have_count(2)


def test_a_key_without_a_scope_is_told_of_one_that_opens_the_page(page, service):
    command = [sys.executable, "-m", "kernelshift_server", "keys", "create", "--scope", "read"]
    key = subprocess.run(
        command, env=service.env, capture_output=True, text=True, check=True
    ).stdout.strip()
    wait_until(lambda: service.http.get("/v1/models", headers=bearer(key)).is_success)
    enter_key(page, key)

    choose(page, "Source file", SOURCE)

    expect(page.get_by_role("alert")).to_contain_text("lacks the scope “write”")
    expect(page.get_by_role("alert")).to_contain_text("--scope read --scope data --scope write")


def test_files_that_were_dropped_the_wrong_way_round_are_swapped(page):
    enter_key(page)
    drop(region(page, "Source"), TARGET, SOURCE)
    expect(region(page, "Target")).to_contain_text("300 rows, 5 columns")

    press(page, "Swap source and target")
    press(page, f"Yes, predict “{LABEL}”")

    expect(shift_found(page)).to_be_visible()
    expect(region(page, "Target")).to_contain_text("target.csv")
