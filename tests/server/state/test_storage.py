import hashlib
import os
import stat

import pytest
from sqlalchemy.orm import Session

from kernelshift_server.cleanup import collect_orphans, remove_stale_scratch
from kernelshift_server.db import Database
from kernelshift_server.migrate import copy_sqlite, migrate
from kernelshift_server.registry.tables import RegisteredModel, Version
from kernelshift_server.settings import Settings
from kernelshift_server.storage import DamagedFile, checksum
from tests.server.backends import embedded_only, stored_files

ANY_AGE = -2  # S3 rounds its times to seconds.


def add(storage, db, content=b"rows"):
    with storage.scratch() as folder:
        (folder / "file.bin").write_bytes(content)
        return storage.add(db, "things", folder / "file.bin")


def name_in_a_row(db, key):
    db.add(RegisteredModel(name="m"))
    db.flush()
    db.add(Version(model="m", number=1, file=key, size=4, datasets=[], card={}))


class Abandoned(Exception):
    pass


def abandon(database, action):
    with pytest.raises(Abandoned), database.transaction() as db:  # noqa: PT012
        action(db)
        raise Abandoned


def test_files_come_and_go_only_with_a_commit(database, storage):
    abandon(database, lambda db: add(storage, db))
    assert stored_files(storage) == set()

    with database.transaction() as db:
        key = add(storage, db)
    assert checksum(key) == hashlib.sha256(b"rows").hexdigest()

    abandon(database, lambda db: storage.remove(db, key))
    assert stored_files(storage) == {key}
    with storage.fetch(key) as path:
        assert path.read_bytes() == b"rows"

    with database.transaction() as db:
        storage.remove(db, key)
    assert stored_files(storage) == set()
    assert list(storage.scratch_root.iterdir()) == []


@pytest.mark.parametrize("problem", ["damaged", "missing"])
def test_a_changed_file_is_never_handed_out(database, storage, problem):
    with database.transaction() as db:
        key = add(storage, db)
    storage.fs.rm_file(f"{storage.root}/{key}")
    if problem == "damaged":
        storage.fs.pipe_file(f"{storage.root}/{key}", b"rowz")
    with pytest.raises(DamagedFile, match=f"is {problem}"), storage.fetch(key):
        pass


@embedded_only
def test_everything_is_private_to_its_owner(database, storage, settings):
    with database.transaction() as db:
        name_in_a_row(db, add(storage, db))
    for path in (settings.data_dir, *settings.data_dir.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_after_a_crash_only_old_files_without_a_row_are_collected(database, storage):
    # A bare session skips what follows a commit or a rollback, just as a killed process does.
    with Session(database.engine) as db:
        orphan = add(storage, db)
    with Session(database.engine) as db:
        committed = add(storage, db)
        name_in_a_row(db, committed)
        db.commit()
    with Session(database.engine) as db:
        storage.remove(db, committed)

    assert collect_orphans(database, storage) == []
    assert collect_orphans(database, storage, older_than=ANY_AGE) == [orphan]
    assert stored_files(storage) == {committed}


def test_a_foreign_database_collects_nothing(database, storage, tmp_path):
    with database.transaction() as db:
        name_in_a_row(db, add(storage, db))
    with Session(database.engine) as db:
        add(storage, db)
    before = stored_files(storage)
    foreign = Database(Settings(data_dir=tmp_path / "other"))
    migrate(foreign)

    assert collect_orphans(foreign, storage, older_than=ANY_AGE) == []
    assert stored_files(storage) == before


@embedded_only
def test_an_older_copy_of_the_database_spares_newer_files(database, storage, tmp_path):
    copy_sqlite(database.file, tmp_path / "kernelshift.db")
    with database.transaction() as db:
        key = add(storage, db)
        name_in_a_row(db, key)

    assert collect_orphans(Database(Settings(data_dir=tmp_path)), storage, older_than=ANY_AGE) == []
    assert stored_files(storage) == {key}


def test_scratch_is_removed_only_when_its_user_is_gone(storage):
    left, fresh = storage.scratch_root / "left", storage.scratch_root / "fresh"
    for folder in (left, fresh):
        folder.mkdir()
        (folder / "part").touch()
    with storage.scratch() as in_use:
        for folder in (left, in_use):
            os.utime(folder, (0, 0))
        remove_stale_scratch(storage.scratch_root)
        assert set(storage.scratch_root.iterdir()) == {fresh, in_use}
