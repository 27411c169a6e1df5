"""The `kernelshift` command. Command modules import what they need only when they run."""

import atexit
import gc
import os
import sys

import typer

from kernelshift_server.commands import (
    backup,
    datasets,
    explain,
    jobs,
    keys,
    mmd,
    models,
    monitors,
    predict,
    serve,
    train,
    worker,
)
from kernelshift_server.commands.output import note

app = typer.Typer(
    help="Detect data shift, train adapted models and serve them.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # Rich would double the time that --help takes.
    pretty_exceptions_enable=False,  # They can show local variables, and so a key.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
CLIENT_COMMANDS = (mmd, train, predict, explain, datasets, models, monitors, jobs)
for module in (serve, *CLIENT_COMMANDS, keys, worker, backup):
    app.add_typer(module.app)


def main() -> None:
    # httpx's own command line is optional to it, and nearly half of its import time.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    atexit.register(gc.freeze)  # Python's last collections take a sixth of a short command.
    try:
        app(prog_name="kernelshift")
    except Exception as error:
        if (message := _explain(error)) is None:
            raise
        note(f"Error: {message}")
        sys.exit(1)


def _explain(error: Exception) -> str | None:
    """The message for an error, or None for a fault of ours, which keeps its traceback."""
    from pydantic import ValidationError

    from kernelshift.errors import InvalidInput
    from kernelshift_server.client import ClientError
    from kernelshift_server.errors import ServiceError

    match error:
        case ClientError() | ServiceError() | InvalidInput():
            return str(error)
        case ModuleNotFoundError(name="fcntl"):
            return (
                "The service needs Linux or macOS. On Windows, run it in WSL 2 or in its Docker "
                "image. The library, the client and the commands that call a service work here."
            )
        case OSError(filename=str() | os.PathLike() as filename):
            return f"{filename}: {error.strerror}."
        case OSError():
            return str(error)
        case ValidationError(title="Settings"):  # Without the values, which can be secrets.
            faults = (
                f"KERNELSHIFT_{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors()
            )
            return " ".join(faults)
    return None
