import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kernelshift_server.commands.options import DataDir, settings_for
from kernelshift_server.commands.output import note

if TYPE_CHECKING:
    from kernelshift_server.platform.backup import Contents

INCOMPLETE = 3  # The exit status when all else is done, but a stored file is lost.

app = typer.Typer()


@app.command()
def backup(
    archive: Annotated[Path, typer.Argument(help="The tar file to write, or - for the output.")],
    data_dir: DataDir = None,
) -> None:
    """Copy the service's state into one file. The service may keep running."""
    from kernelshift_server.platform.backup import backup, new_archive

    settings = settings_for(data_dir)
    if str(archive) == "-":
        contents = backup(settings, sys.stdout.buffer, settings.data_dir)
    else:
        with new_archive(archive) as file:
            contents = backup(settings, file, archive.parent)
    _report("Wrote", contents)


@app.command()
def restore(
    archive: Annotated[typer.FileBinaryRead, typer.Argument(help="A backup, or - for the input.")],
    data_dir: DataDir = None,
) -> None:
    """Fill an empty data folder, or an empty database and its store, from a backup."""
    from kernelshift_server.platform.backup import restore

    _report("Restored", restore(settings_for(data_dir), archive))


def _report(done: str, contents: "Contents") -> None:
    note(f"{done} the database and {contents.files} stored files.")
    for row in contents.lost:
        note(f"Without its file, which was missing or damaged: {row}")
    if contents.lost:
        raise typer.Exit(INCOMPLETE)
