"""What a user does on the page."""

import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.end_to_end.page.files import LABEL, SOURCE, TARGET
from tests.server.keys import KEY

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}


def enter_key(page, key=KEY):
    page.get_by_role("textbox", name="API key").fill(key)
    page.keyboard.press("Enter")
    if key == KEY:
        expect(page.get_by_role("dialog")).to_be_hidden()


def visit(page, address):
    page.goto(f"{page.url.partition('#')[0]}#/{address}")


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


def drop(zone, *files):
    transfer = zone.page.evaluate_handle(
        """(files) => {
            const transfer = new DataTransfer();
            for (const [name, text] of files) transfer.items.add(new File([text], name));
            return transfer;
        }""",
        [[file["name"], file["buffer"].decode()] for file in files],
    )
    zone.locator(".drop").dispatch_event("drop", {"dataTransfer": transfer})


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def choose_label(page, label=LABEL):
    region(page, "Source").get_by_label("Label: the column to predict").select_option(label)


def add_files(page, source=SOURCE, target=TARGET):
    """Returns once the shift is shown."""
    choose(page, "Source file", source)
    choose(page, "Target file", target)
    choose_label(page)
    expect(shift_found(page)).to_be_visible()


def shift_found(page):
    return heading(page, re.compile("There is a .* shift|No shift was found"))


def store(service, file, **query):
    """Returns the dataset's id."""
    query = {"name": file["name"]} | query
    reply = service.http.post("/v1/datasets", content=file["buffer"], params=query)
    return reply.raise_for_status().json()["id"]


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
    expect(page.get_by_text(re.compile(f"^{model}, version"))).to_be_visible()
    expect(page.get_by_role("link", name="Read the report")).to_be_visible()


def tab_to(page, control):
    expect(control).to_be_attached()
    for _ in range(60):
        if control.evaluate("(control) => control === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"The keyboard does not reach {control}")
