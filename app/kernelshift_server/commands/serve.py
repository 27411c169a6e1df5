import os
from pathlib import Path
from typing import Annotated

import typer

from kernelshift_server.commands.options import DataDir, option
from kernelshift_server.platform.startup import collector_paused

app = typer.Typer()


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="Any but loopback needs an API key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    data_dir: DataDir = None,
    workers: Annotated[int, typer.Option(min=1, help="HTTP processes.")] = 1,
    models: Annotated[
        Path | None, option("Serve each NAME.ksm in this folder as NAME.", metavar="DIR")
    ] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Train an example model.")] = False,
) -> None:
    """Run the API, and on the embedded default its training processes."""
    with collector_paused():
        from kernelshift_server.server import run

    for name, folder in (("DATA_DIR", data_dir), ("MODELS_DIR", models)):
        if folder:
            os.environ[f"KERNELSHIFT_{name}"] = str(folder)  # Child processes read it too.
    run(host, port, workers=workers, demo=demo)
