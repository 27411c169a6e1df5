"""The Dockerfile and docker-compose.yml, as far as they can be tried without a Docker engine."""

import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from scripts.components import BIN, running
from tests.server.backends import needs_components
from tests.server.process import environment, free_port, wait_until
from tests.server.training import finish, predict, quick_job, submit

COMPOSE = BIN / "docker-compose"
pytestmark = [pytest.mark.slow, needs_components]

ROOT = Path(__file__).parents[2]
NAMES = ("POSTGRES_PASSWORD", "REDIS_PASSWORD", "KERNELSHIFT_API_KEY")
SECRETS = {name: f"secret-{number}" * 4 for number, name in enumerate(NAMES)}


def compose_config(secrets):
    command = [COMPOSE, "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=secrets, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services():
    result = compose_config(SECRETS)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["services"]


@pytest.mark.parametrize("missing", NAMES)
def test_no_secret_has_a_default(missing):
    result = compose_config({name: value for name, value in SECRETS.items() if name != missing})
    assert result.returncode != 0
    assert f"Set {missing}" in result.stderr


def test_only_the_api_is_published_and_state_is_on_volumes(services):
    assert [name for name, service in services.items() if "ports" in service] == ["api"]
    mounts = {
        name: [(volume["source"], volume["target"]) for volume in service.get("volumes", ())]
        for name, service in services.items()
    }
    store = services["api"]["environment"]["KERNELSHIFT_STORAGE_URL"]
    assert mounts["api"] == mounts["worker"] == [("files", store)]
    assert mounts["postgres"]


def build_image(root):
    """Follow the Dockerfile with `root` in place of /. Returns its environment and commands."""
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    text = re.sub(r"(?<=[ =])/(opt|src|data|home)\b", rf"{root}/\1", text)
    env, commands = environment(), {}
    env.pop("PYTHONPATH", None)
    for instruction, rest in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
        if instruction == "WORKDIR":
            (context := Path(rest)).mkdir()
        elif instruction == "COPY" and "--from" not in rest:
            for name in rest.split()[:-1]:
                assert f"!{name}" in (ROOT / ".dockerignore").read_text().split()
                (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(
                    ROOT / name, context / name
                )
        elif instruction == "RUN" and "useradd" not in rest:
            subprocess.run(rest, shell=True, check=True, cwd=context, env=env)
        elif instruction == "ENV":
            env |= dict(pair.split("=") for pair in rest.replace("$PATH", env["PATH"]).split())
        elif instruction in ("ENTRYPOINT", "CMD", "HEALTHCHECK"):
            commands[instruction] = json.loads(rest[rest.index("[") :])
    shutil.rmtree(context)
    return env, commands


def test_the_images_steps_and_the_services_commands_work(services, tmp_path):
    env, commands = build_image(tmp_path)
    cache = Path(env["NUMBA_CACHE_DIR"])
    compiled = {path: path.stat().st_mtime for path in cache.rglob("*.nbc")}
    port = str(free_port())

    with running() as components, ExitStack() as stack:
        addresses = {
            f"KERNELSHIFT_{k.upper()}": v for k, v in components.new_installation().items()
        }
        addresses["KERNELSHIFT_STORAGE_URL"] = str(tmp_path / "files")

        def start(name, *arguments):
            service = services[name]
            command = [
                *commands["ENTRYPOINT"],
                *(service.get("command") or commands["CMD"]),
                *arguments,
            ]
            own = env | service["environment"] | addresses
            process = subprocess.Popen(command, env=own, cwd=tmp_path)
            stack.callback(process.wait)
            stack.callback(process.terminate)

        start("api", "--host", "127.0.0.1", "--port", port)
        start("worker")
        health_check = [part.replace("8000", port) for part in commands["HEALTHCHECK"]]
        wait_until(
            lambda: subprocess.run(health_check, env=env, capture_output=True).returncode == 0
        )

        with httpx.Client(
            base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False
        ) as http:
            assert http.get("/v1/jobs").status_code == 401
            http.headers["Authorization"] = f"Bearer {SECRETS['KERNELSHIFT_API_KEY']}"
            finish(http, submit(http, quick_job(http)))
            assert predict(http)["labels"] == [0, 1]

    assert compiled
    assert compiled == {path: path.stat().st_mtime for path in cache.rglob("*.nbc")}
