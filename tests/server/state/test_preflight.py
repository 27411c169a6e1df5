"""What the commands refuse at their start, in one line."""

import subprocess
import sys

import pytest

from tests.server.process import environment, free_port

DATABASE = {"database_url": "postgresql://me@127.0.0.1:1/db"}
BROKER = {"broker_url": "redis://127.0.0.1:1/0"}


def refusal(*arguments, before="", **settings):
    program = f"{before}\nfrom kernelshift_server.cli import main; main()"
    command = [sys.executable, "-c", program, *map(str, arguments)]
    result = subprocess.run(
        command, env=environment(**settings), capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("command", "given", "missing"),
    [
        ("serve", BROKER, ["DATABASE_URL", "STORAGE_URL"]),
        ("serve", DATABASE, ["STORAGE_URL"]),
        ("worker", DATABASE | BROKER, ["STORAGE_URL"]),
        ("worker", BROKER | {"storage_url": "/files"}, ["DATABASE_URL"]),
    ],
)
def test_half_a_scale_out_is_refused_by_what_it_lacks(tmp_path, command, given, missing):
    asked = refusal(command, "--data-dir", tmp_path, **given).partition("also set")[2]
    assert [name for name in ("DATABASE_URL", "STORAGE_URL") if name in asked] == missing


def test_a_data_folder_without_room_is_named(tmp_path):
    no_room = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (0, r.RLIM_INFINITY))"
    message = refusal("serve", "--port", free_port(), before=no_room, data_dir=tmp_path)
    assert "disk is full" in message


def test_without_posix_locks_the_service_says_what_it_needs(tmp_path):
    as_on_windows = "import sys; sys.modules['fcntl'] = None"
    assert "WSL" in refusal("serve", before=as_on_windows, data_dir=tmp_path)
