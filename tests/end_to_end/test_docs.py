"""The manual's examples, run as a reader runs them, and its links."""

import csv
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.server.process import Server, environment, wait_until

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    path.relative_to(ROOT).as_posix() for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"))
)
FENCED = re.compile(r"^```.*?^```$", re.MULTILINE | re.DOTALL)
# Code to run, and any sample of its output that comes straight after it.
EXAMPLE = re.compile(
    r"^```(sh|python)\n(.*?)^```$(?:\s*^```output\n(.*?)^```$)?", re.MULTILINE | re.DOTALL
)
AFTER_THE_TUTORIAL = [
    page
    for page in PAGES
    if page.startswith(("docs/guides/", "docs/reference/", "docs/methods/"))
    and EXAMPLE.search((ROOT / page).read_text("utf-8"))
]
# CI has run these to get here, or they start the service, as the fixture does.
SET_UP = re.compile(r"^(make|git|cd|docker|pip|source|\.|kernelshift serve) .*$", re.MULTILINE)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """What `make run` starts."""
    folder = tmp_path_factory.mktemp("docs")
    server = Server(folder / "log", "--demo", data_dir=folder / "data")
    try:
        yield server.start()
    finally:
        server.close()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("reader")


@pytest.fixture(scope="module")
def run(service, folder):
    """Runs code in the reader's folder, with the service's address for the default one."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = environment(url=service.url) | {"PATH": path, "no_proxy": "127.0.0.1"}

    def run(language, code):
        code = code.replace("http://127.0.0.1:8000", service.url)
        command = [sys.executable, "-c", code]
        if language == "sh":
            command = ["bash", "-euo", "pipefail", "-c", SET_UP.sub("", code)]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    return run


@pytest.fixture(scope="module")
def tutorial(run):
    """Its output. The other pages go on from its files and its model."""
    return run_page(run, "docs/tutorial.md")


def run_page(run, name):
    outputs = []
    for language, code, sample in EXAMPLE.findall((ROOT / name).read_text("utf-8")):
        output, deadline = run(language, code), time.monotonic() + 120
        # Monitors work in the background, so a reader looks again.
        while code.startswith("kernelshift monitors show") and time.monotonic() < deadline:
            if shows(output, sample):
                break
            output = run(language, code)
        print(output)  # With `pytest -s`, to bring the page's samples of output up to date.
        assert shows(output, sample), f"{name} shows\n{sample}\nbut the output is\n{output}"
        outputs.append(output)
    assert outputs
    return "\n".join(outputs)


def shows(output, sample):
    """Whether the output has the sample's words. Figures vary by machine, and `...` skips text."""

    def words(text):
        return "".join(re.sub(r"\d+(\.\d+)?", "0", text).split())

    return all(words(part) in words(output) for part in sample.split("..."))


@pytest.mark.slow
def test_the_readme(run, service):
    wait_until(lambda: "\ncurl " in service.log.read_text(), seconds=300)
    digit, command = re.search(r"scanned (\d):\s+(curl .*)", service.log.read_text()).groups()

    assert json.loads(run("sh", command))["labels"] == [int(digit)]
    run_page(run, "README.md")


@pytest.mark.slow
def test_the_tutorial_tells_the_truth(tutorial, folder):
    shifted = re.findall(r"^(\w+ \w+) .* yes$", tutorial, re.MULTILINE)
    assert len(shifted) == 9
    assert all(re.search("radius|perimeter|area", name) for name in shifted)
    plain, adapted = map(float, re.findall(r"rows: accuracy ([\d.]+)%", tutorial))
    assert adapted > plain + 5
    assert float(re.search(r"284 \(100.0%\) +([\d.]+)%", tutorial)[1]) < adapted
    header = next(csv.reader((folder / "predictions.csv").read_text().splitlines()))
    assert header[:2] == ["patient_id", "label"]


@pytest.mark.slow
@pytest.mark.parametrize("page", AFTER_THE_TUTORIAL)
def test_the_examples_run_and_print_what_the_page_shows(run, tutorial, page):
    run_page(run, page)


def prose(path):
    return FENCED.sub("", path.read_text("utf-8"))


def anchors(path):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.*)$", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_every_relative_link_finds_its_file_and_heading(page):
    def resolves(link):
        file, _, anchor = link.partition("#")
        path = (ROOT / page).parent / file if file else ROOT / page
        return path.exists() and (not anchor or anchor in anchors(path))

    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(ROOT / page))

    assert [link for link in links if not resolves(link)] == []
