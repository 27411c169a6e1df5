import os
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def serve(
    host: str = "127.0.0.1",
    port: int = 8000,
    data_dir: Annotated[Path | None, typer.Option(help="Where everything is kept.")] = None,
    workers: Annotated[int, typer.Option(min=1, help="HTTP processes.")] = 1,
) -> None:
    """Run the API, and on the embedded default its training processes."""
    import uvicorn

    from kernelshift_server.logs import configure_logging

    if data_dir:
        os.environ["KERNELSHIFT_DATA_DIR"] = str(data_dir)
    configure_logging("INFO")
    uvicorn.run(
        "kernelshift_server.main:create_app",
        factory=True,
        host=host,
        port=port,
        workers=workers,
        log_config=None,
    )
