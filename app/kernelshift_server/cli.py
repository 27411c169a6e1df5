"""The `kernelshift` command. Command modules import what they need only when they run."""

import typer

from kernelshift_server.commands import backup, keys, serve, worker

app = typer.Typer(help="Detect data shift, train adapted classifiers and serve them.")
for module in (serve, worker, keys, backup):
    app.add_typer(module.app)


def main() -> None:
    app()
