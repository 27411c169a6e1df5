import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.end_to_end.page.steps import DESKTOP
from tests.server.keys import KEY
from tests.server.process import running

PATIENCE_MS = 180_000  # A first job compiles the solver.


@pytest.fixture(scope="package")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="package")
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
    expected = ("responded with a status of 4", "ERR_INTERNET_DISCONNECTED")
    assert [fault for fault in faults if not any(words in fault for words in expected)] == []
    assert all(url.startswith(service.url) and KEY not in url for url in requests)
