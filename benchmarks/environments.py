"""Each peer lives in an environment of its own, outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(os.environ.get("BENCHMARK_PEERS", Path.home() / ".cache" / "kernelshift-peers"))


def peer_python(name):
    """The Python that has benchmarks/peers/NAME.txt, which is installed on first use."""
    requirements = Path(__file__).parent / "peers" / f"{name}.txt"
    python, installed = ROOT / name / "bin" / "python", ROOT / name / "installed.txt"
    if not installed.exists() or installed.read_text() != requirements.read_text():
        subprocess.run([sys.executable, "-m", "venv", "--clear", ROOT / name], check=True)
        install = [python, "-m", "pip", "install", "--quiet", "--no-compile", "-r", requirements]
        subprocess.run(install, check=True)
        installed.write_text(requirements.read_text())
    return python
