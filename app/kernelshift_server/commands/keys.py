"""`kernelshift keys`. These commands open the database themselves, so they need no key."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kernelshift_server.auth.scopes import Scope
from kernelshift_server.commands import output
from kernelshift_server.commands.options import DataDir, settings_for

if TYPE_CHECKING:
    from kernelshift_server.platform.db import Database

keys = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)
app = typer.Typer()
app.add_typer(keys, name="keys")


@keys.command()
def create(
    scope: Annotated[list[Scope], typer.Option(help="What the key may do. Repeat it for more.")],
    name: Annotated[str, typer.Option(help="Names its holder in logs and alias moves.")] = "",
    data_dir: DataDir = None,
) -> None:
    """Print a new key. From now on, the service answers only to keys."""
    from kernelshift_server.auth.service import create_key

    with _database(data_dir) as database, database.transaction() as db:
        key = create_key(db, scopes=[each.value for each in scope], name=name)
        place = database.location()
    typer.echo(key)
    # In the wrong folder it would be a key to nothing, and leave the service as open as before.
    output.note(f"Keep this key: only its hash is stored, in {place}.")


@keys.command("list")
def list_(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    data_dir: DataDir = None,
) -> None:
    """Show each key's id, name and scopes."""
    from kernelshift_server.auth.service import list_keys

    with _database(data_dir) as database, database.transaction() as db:
        stored = list_keys(db)
    if as_json:
        fields = ("id", "name", "scopes", "created_at", "revoked_at")
        typer.echo(
            json.dumps([{f: getattr(key, f) for f in fields} for key in stored], default=str)
        )
        return
    for key in stored:
        state = "revoked" if key.revoked_at else "active"
        scopes = ",".join(key.scopes)
        typer.echo(f"{key.id}  {state:7}  {key.created_at:%Y-%m-%d}  {scopes:23}  {key.name}")


@keys.command()
def revoke(
    key: Annotated[str, typer.Argument(help="The key's id, or the key.")], data_dir: DataDir = None
) -> None:
    """Stop a key from working, within a second on every server."""
    from kernelshift_server.auth.service import revoke_key

    with _database(data_dir) as database, database.transaction() as db:
        revoked = revoke_key(db, key)
    typer.echo(f"Revoked {revoked.id}.")


@contextmanager
def _database(data_dir: Path | None) -> Iterator["Database"]:
    from kernelshift_server.platform.db import Database
    from kernelshift_server.platform.migrate import migrate

    with closing(Database(settings_for(data_dir))) as database:
        migrate(database)
        yield database
