"""What users install runs the main job on its own, far from the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.server.process import Server
from tests.server.training import finish, predict, quick_job, submit

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    subprocess.run(command, check=True, **options)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The bin folder of a new environment, without the tools that only development needs."""
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", folder)
    return folder / "bin"


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installation_runs_the_main_job(programs, origin, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    pip = [programs / "pip", "--quiet", "--disable-pip-version-check"]
    package = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        run(*pip, "wheel", "--no-deps", ROOT)
        (package,) = tmp_path.glob("*.whl")
    run(*pip, "uninstall", "--yes", "kernelshift")
    # Constraints add nothing, so a dependency that pyproject.toml forgets is missed here.
    run(*pip, "install", "--no-compile", "--constraint", ROOT / "requirements.txt", package)

    monkeypatch.setattr(sys, "executable", str(programs / "python"))
    run(programs / "kernelshift", "--help", stdout=subprocess.DEVNULL)
    server = Server(tmp_path / "server.log", data_dir="data")
    try:
        http = server.start().http
        body = quick_job(http)
        samples = {"a": {"dataset": body["sources"][0]}, "b": {"dataset": body["target"]}}
        assert http.post("/v1/mmd", json=samples).json()["shifted"]
        finish(http, submit(http, body))
        assert http.get("/").is_success
        server.stop()
        assert predict(server.start().http)["labels"] == [0, 1]
    finally:
        server.close()
