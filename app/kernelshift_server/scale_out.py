"""The libraries that only the scale-out set-up needs."""

from importlib.util import find_spec

from kernelshift_server.errors import Conflict


def require_library(module: str, setting: str) -> None:
    if find_spec(module) is None:
        raise Conflict(
            f"KERNELSHIFT_{setting} needs the library {module}. Install kernelshift with its "
            "scale-out extra: `pip install '.[scale-out]'` in a clone."
        )
