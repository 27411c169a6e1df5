import os
from typing import Annotated

import typer

from kernelshift_server.commands.options import DataDir
from kernelshift_server.platform.startup import collector_paused

app = typer.Typer()


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="Any but loopback needs an API key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    data_dir: DataDir = None,
    workers: Annotated[int, typer.Option(min=1, help="HTTP processes.")] = 1,
    demo: Annotated[bool, typer.Option("--demo", help="Train an example model.")] = False,
) -> None:
    """Run the API, and on the embedded default its training processes."""
    with collector_paused():
        from kernelshift_server.server import run

    if data_dir:
        os.environ["KERNELSHIFT_DATA_DIR"] = str(data_dir)  # Child processes read it too.
    run(host, port, workers=workers, demo=demo)
