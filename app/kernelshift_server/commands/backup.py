from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()

DataDir = Annotated[Path | None, typer.Option(help="Where the service keeps everything.")]


@app.command()
def backup(
    archive: Annotated[Path, typer.Argument(help="The tar file to write.")],
    data_dir: DataDir = None,
) -> None:
    """Copy the embedded service's state into one file. The service may keep running."""
    from kernelshift_server.backup import backup
    from kernelshift_server.settings import Settings

    count = backup(Settings(data_dir=data_dir) if data_dir else Settings(), archive)
    typer.echo(f"Wrote the database and {count} stored files to {archive}.")


@app.command()
def restore(
    archive: Annotated[Path, typer.Argument(help="A backup.", exists=True, dir_okay=False)],
    data_dir: DataDir = None,
) -> None:
    """Fill an empty data folder from a backup."""
    from kernelshift_server.backup import restore
    from kernelshift_server.settings import Settings

    settings = Settings(data_dir=data_dir) if data_dir else Settings()
    count = restore(settings, archive)
    typer.echo(f"Restored the database and {count} stored files into {settings.data_dir}.")
