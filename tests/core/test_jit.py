import os
import subprocess
import sys

import pytest

PROGRAM = """
from kernelshift.jit import jit

@jit()
def double(x):
    return 2 * x

print(double(21), len(double.stats.cache_hits))
"""


@pytest.mark.parametrize("may_write", [True, False])
def test_compiled_code_is_cached_where_it_can_be_and_runs_anyway(tmp_path, may_write):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    if not may_write:
        (tmp_path / "__pycache__").touch()  # Unlike a folder's mode, a file also stops root.
    env = {k: v for k, v in os.environ.items() if k not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    env["HOME"] = str(program)

    def run():
        return subprocess.check_output([sys.executable, program], env=env, text=True).split()

    assert (run(), run()) == (["42", "0"], ["42", "1" if may_write else "0"])
