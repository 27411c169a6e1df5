from pathlib import Path
from typing import Annotated

import typer

from kernelshift_server.commands.options import DataDir, settings_for

app = typer.Typer()


@app.command()
def backup(
    archive: Annotated[Path, typer.Argument(help="The tar file to write.")],
    data_dir: DataDir = None,
) -> None:
    """Copy the embedded service's state into one file. The service may keep running."""
    from kernelshift_server.platform.backup import backup

    count = backup(settings_for(data_dir), archive)
    typer.echo(f"Wrote the database and {count} stored files to {archive}.")


@app.command()
def restore(
    archive: Annotated[Path, typer.Argument(help="A backup.", exists=True, dir_okay=False)],
    data_dir: DataDir = None,
) -> None:
    """Fill an empty data folder from a backup."""
    from kernelshift_server.platform.backup import restore

    settings = settings_for(data_dir)
    count = restore(settings, archive)
    typer.echo(f"Restored the database and {count} stored files into {settings.data_dir}.")
