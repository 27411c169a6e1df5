import shutil
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import event, exc, text

from kernelshift.errors import InvalidInput
from kernelshift_server.errors import Conflict
from kernelshift_server.platform.db import Database, installation_id
from kernelshift_server.platform.migrate import migrate
from kernelshift_server.settings import Settings
from tests.server.backends import embedded_only, scale_out_only, stored_files
from tests.server.training import as_csv, blobs, upload


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("host=db password=hunter2", "must read postgresql://"),
        ("postgresql://me:hunter2@x:hunter2/db", "must read postgresql://"),
        ("postgresql://me:a@hunter2@db.invalid/db", "percent-encoded"),
        ("mysql://me:hunter2@db.invalid/db", "must read postgresql://"),
        ("postgresql://me:a/hunter2@db.invalid/db", "percent-encoded"),
        ("postgresql://me:%hunter2@db.invalid/db", "percent-encoded"),
        ("postgres://me:hunter2@db.invalid/db?ssl_mode=require", "ssl_mode"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(url, cause):
    with pytest.raises(InvalidInput, match=cause) as refusal:
        Database(Settings(database_url=url))
    assert "hunter2" not in str(refusal.value)
    assert refusal.value.__cause__ is None


def test_a_sqlite_without_returning_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(Conflict, match=r"needs 3\.35"):
        Database(Settings(data_dir=tmp_path))


@embedded_only
def test_sqlite_leaves_the_wal_mode_of_an_earlier_release_with_its_last_commit(database, tmp_path):
    (folder := tmp_path / "killed").mkdir()
    with closing(sqlite3.connect(database.file, isolation_level=None)) as earlier:
        assert earlier.execute("PRAGMA journal_mode = WAL").fetchone() == ("wal",)
        earlier.execute("UPDATE installation SET id = 'only in the log'")
        for file in database.file.parent.glob("kernelshift.db*"):
            shutil.copy(file, folder)

    with closing(Database(Settings(data_dir=folder))) as upgraded:
        migrate(upgraded)
        with upgraded.transaction() as db:
            assert db.scalar(text("PRAGMA journal_mode")) == "delete"
            assert installation_id(db) == "only in the log"


@embedded_only
def test_a_database_that_cannot_be_written_says_so(client):
    @event.listens_for(client.app.services.database.engine, "checkout")
    def protect(connection, *_):
        connection.execute("PRAGMA query_only = ON")

    assert "read-only" in client.post("/v1/datasets", content="a\n1\n").json()["detail"]


def test_a_faulty_statement_is_no_outage(database):
    """A job would otherwise wait for ever, and the log would blame the database."""
    with pytest.raises(exc.DBAPIError), database.transaction() as db:
        db.execute(text("SELECT nothing FROM nowhere"))


@scale_out_only
def test_reads_see_the_latest_commit_whatever_the_servers_default(settings, components):
    name = settings.database_url.get_secret_value().rpartition("/")[2]
    change = f"ALTER DATABASE {name} SET default_transaction_isolation = 'repeatable read'"
    components.postgresql.execute(change).check_returncode()
    with closing(Database(settings)) as database, database.transaction() as db:
        assert db.scalar(text("SHOW transaction_isolation")) == "read committed"


@embedded_only
def test_a_full_database_refuses_writes_and_loses_nothing(client):
    state, pages = client.app.services, 1  # SQLite takes this to mean its present size.
    kept = upload(client, *blobs(20))
    files = stored_files(state.storage)

    @event.listens_for(state.database.engine, "checkout")
    def limit(connection, *_):
        connection.execute(f"PRAGMA max_page_count = {pages}")

    wide = as_csv(blobs(1000)[0].T)  # Its list of columns needs new pages.
    refused = client.post("/v1/datasets", content=wide)
    assert (refused.status_code, "disk is full" in refused.json()["detail"]) == (503, True)
    assert [dataset["id"] for dataset in client.get("/v1/datasets").json()["items"]] == [kept]
    assert stored_files(state.storage) == files
    assert client.delete(f"/v1/datasets/{kept}").is_success

    pages = 10**9
    assert client.post("/v1/datasets", content=wide).status_code == 201
