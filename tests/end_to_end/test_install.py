"""What users install runs the main job on its own, far from the checkout."""

import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from scripts import components
from tests.server.backends import Worker, needs_components
from tests.server.process import Server
from tests.server.training import finish, predict, quick_job, submit

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
# orjson's wheels for Python 3.15 need a later C library than Debian 12 has.
NEWEST_PYTHON = "3.14"


def run(*command, **options):
    subprocess.run(command, check=True, **options)


def install(programs, *arguments):
    run(programs / "pip", "install", "--quiet", "--no-compile", *arguments)


@pytest.fixture(autouse=True)
def far_from_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The bin folder of a new environment, without the tools that only development needs."""
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", folder)
    return folder / "bin"


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installation_runs_the_main_job(programs, origin, tmp_path, monkeypatch):
    package = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        run(programs / "pip", "wheel", "--quiet", "--no-deps", ROOT)
        (package,) = tmp_path.glob("*.whl")
    run(programs / "pip", "uninstall", "--quiet", "--yes", "kernelshift")
    # Constraints add nothing, so a dependency that pyproject.toml forgets is missed here.
    install(programs, "--constraint", ROOT / "requirements.txt", package)

    run_main_job(programs, tmp_path, monkeypatch)


@needs_components
def test_the_lowest_bounds_run_the_main_job_on_scale_out(tmp_path, monkeypatch):
    uv, programs = (
        [sys.executable, "-m", "uv", "--quiet", "--no-config"],
        tmp_path / "lowest" / "bin",
    )
    run(*uv, "venv", "--python", sys.executable, programs.parent)
    command = [*uv, "pip", "install", "--python", programs / "python", "--resolution=lowest-direct"]
    run(*command, "--extra=scale-out", "-r", ROOT / "pyproject.toml")
    run(*command, "--no-deps", ROOT)

    with components.running() as started:
        for name, value in started.store.environment.items():
            monkeypatch.setenv(name, value)
        run_main_job(programs, tmp_path, monkeypatch, **started.new_installation())


@needs_components
def test_the_newest_python_runs_the_main_job_without_a_compiler(tmp_path, monkeypatch):
    python = components.programs("python", f"python={NEWEST_PYTHON}") / "python"
    run(python, "-m", "venv", tmp_path / "newest")
    programs = tmp_path / "newest" / "bin"
    install(programs, "--only-binary=:all:", "-r", ROOT / "requirements.txt", ROOT)

    run_main_job(programs, tmp_path, monkeypatch)


def run_main_job(programs, folder, monkeypatch, **urls):
    monkeypatch.setattr(sys, "executable", str(programs / "python"))
    run(programs / "kernelshift", "train", "--help", stdout=subprocess.DEVNULL)
    with ExitStack() as stack:
        if urls:
            stack.enter_context(closing(Worker(folder / "worker.log", **urls))).start()
        server = stack.enter_context(closing(Server(folder / "server.log", **urls)))
        http = server.start().http
        body = quick_job(http)
        samples = {"a": {"dataset": body["sources"][0]}, "b": {"dataset": body["target"]}}
        assert http.post("/v1/mmd", json=samples).json()["shifted"]
        finish(http, submit(http, body))
        finish(http, submit(http, body, method="auto", promote=True))
        for path in ("/", "/metrics", "/openapi.json", "/readyz"):
            assert http.get(path).is_success
        server.stop()
        assert predict(server.start().http)["labels"] == [0, 1]
        run(programs / "kernelshift", "models", "--url", server.url, stdout=subprocess.DEVNULL)
