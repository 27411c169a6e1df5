import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import insert, inspect, select

import kernelshift_server.main  # noqa: F401  It imports every feature's tables.
from kernelshift_server.errors import Conflict
from kernelshift_server.jobs.tables import Job
from kernelshift_server.platform import migrate as migration
from kernelshift_server.platform.db import Base, Installation
from kernelshift_server.platform.migrate import current_revision, known_revisions, migrate, upgrade
from tests.server.backends import embedded_only
from tests.server.process import environment


def test_the_head_matches_the_models(database):
    with database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_file_names_give_the_order_that_alembic_follows():
    config = Config()
    config.set_main_option("script_location", "kernelshift_migrations:.")
    chain = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
    assert chain[::-1] == known_revisions()


def test_a_newer_schema_is_refused(database):
    with database.engine.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(Conflict, match=r"schema 9999.*Upgrade kernelshift"):
        migrate(database)


def test_a_migration_that_fails_leaves_nothing(empty_database, monkeypatch):
    def fail_halfway(connection):
        upgrade(connection, "0003")
        raise RuntimeError

    monkeypatch.setattr(migration, "upgrade", fail_halfway)
    with pytest.raises(RuntimeError):
        migrate(empty_database)
    assert inspect(empty_database.engine).get_table_names() == []


@embedded_only
def test_sqlite_is_copied_before_a_migration_and_only_then(empty_database, settings):
    with empty_database.engine.begin() as connection:
        upgrade(connection, "0003")
        identity = connection.scalar(select(Installation.id))

    migrate(empty_database)
    migrate(empty_database)

    (copy,) = settings.data_dir.glob("*.backup")
    with closing(sqlite3.connect(copy)) as old:
        assert old.execute("SELECT * FROM alembic_version, installation").fetchall() == [
            ("0003", identity)
        ]
    with empty_database.engine.connect() as connection:
        assert current_revision(connection) == known_revisions()[-1]
        assert connection.exec_driver_sql("PRAGMA foreign_keys").scalar() == 1


def test_earlier_jobs_keep_their_model(empty_database):
    with empty_database.engine.begin() as connection:
        upgrade(connection, "0005")
        for kind in ("training", "mmd"):
            connection.execute(insert(Job).values(kind=kind, spec={"model": "m"}, datasets=[]))
    migrate(empty_database)
    with empty_database.transaction() as db:
        assert db.scalars(select(Job.model).order_by(Job.kind)).all() == [None, "m"]


MIGRATE_ON_CUE = """
import alembic.command
from kernelshift_server.platform.db import Database, Settings
from kernelshift_server.platform.migrate import migrate
database = Database(Settings())
input("ready\\n")
migrate(database)
"""


@pytest.mark.slow
def test_several_processes_migrate_at_once(empty_database, settings):
    url = settings.database_url.get_secret_value() if settings.database_url else ""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    options["env"] = environment(data_dir=settings.data_dir, database_url=url)
    starts = [subprocess.Popen([sys.executable, "-c", MIGRATE_ON_CUE], **options) for _ in range(4)]
    for process in starts:
        process.stdout.readline()
    for process in starts:
        process.stdin.write(b"\n")
        process.stdin.close()

    assert [process.wait(60) for process in starts] == [0] * 4
    with empty_database.transaction() as db:
        assert len(db.scalars(select(Installation)).all()) == 1
