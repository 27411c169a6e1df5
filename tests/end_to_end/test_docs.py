"""The commands of the README, the tutorial and the client's page, run as a reader runs them."""

import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.server.process import Server, environment, wait_until

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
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


@pytest.fixture
def run(service, tmp_path):
    """Runs code in an empty folder, with the service's address for the default one."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = environment(url=service.url) | {"PATH": path, "no_proxy": "127.0.0.1"}

    def run(language, code):
        code = code.replace("http://127.0.0.1:8000", service.url)
        command = [sys.executable, "-c", code]
        if language == "sh":
            command = ["bash", "-euo", "pipefail", "-c", SET_UP.sub("", code)]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    return run


def run_page(run, name):
    blocks = BLOCK.findall((ROOT / name).read_text("utf-8"))
    assert blocks
    output = "\n".join(run(language, code) for language, code in blocks)
    print(output)  # With `pytest -s`, to bring the page's samples of output up to date.
    return output


def test_the_readme(run, service):
    wait_until(lambda: "\ncurl " in service.log.read_text(), seconds=300)
    digit, command = re.search(r"scanned (\d):\s+(curl .*)", service.log.read_text()).groups()

    assert json.loads(run("sh", command))["labels"] == [int(digit)]
    run_page(run, "README.md")


def test_the_page_on_numeric_labels(run):
    assert "off by about" in run_page(run, "docs/regression.md")


def test_the_tutorial_tells_the_truth(run, tmp_path):
    output = run_page(run, "docs/tutorial.md")

    shifted = re.findall(r"^(\w+ \w+) .* yes$", output, re.MULTILINE)
    assert len(shifted) == 9
    assert all(re.search("radius|perimeter|area", name) for name in shifted)
    assert "tumours:2 (auto), verdict: adapted" in output
    plain, adapted = map(float, re.findall(r"rows: accuracy ([\d.]+)%", output))
    assert adapted > plain + 5
    header = next(csv.reader((tmp_path / "predictions.csv").read_text().splitlines()))
    assert header[:2] == ["patient_id", "label"]
    assert re.search(r"^alarm .*texture", output, re.MULTILINE)
    assert "malignant" in run_page(run, "docs/client.md")
