import hashlib
import os
import stat
import time
import tracemalloc
from contextlib import closing, contextmanager

import pytest
from sqlalchemy.orm import Session

from kernelshift.errors import InvalidInput
from kernelshift_server.errors import Conflict, Unavailable
from kernelshift_server.platform.cleanup import collect_orphans, remove_stale_scratch
from kernelshift_server.platform.db import Base, Database, installation_id
from kernelshift_server.platform.migrate import migrate
from kernelshift_server.platform.preflight import prepare
from kernelshift_server.platform.sqlite import copy_sqlite
from kernelshift_server.platform.storage import FILE_COLUMNS, DamagedFile, Storage, checksum
from kernelshift_server.registry.tables import RegisteredModel, Version
from kernelshift_server.settings import Settings
from tests.server.backends import embedded_only, scale_out_only, stored_files
from tests.server.training import blobs, upload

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
        name_in_a_row(db, key := add(storage, db))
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


def test_a_clone_of_the_database_cannot_touch_the_originals_store(settings, components, tmp_path):
    if not components:
        settings = Settings(data_dir=tmp_path / "data", storage_url=str(tmp_path / "store"))
    with closing(Database(settings)) as database:
        storage = prepare(settings, database)
        with database.transaction() as db:
            name_in_a_row(db, key := add(storage, db))
            installation = installation_id(db)
    if components:
        url = settings.database_url.get_secret_value()
        name = url.rpartition("/")[2]
        copying = components.postgresql.execute(f"CREATE DATABASE {name}_2 TEMPLATE {name}")
        copying.check_returncode()
        cloned = Settings(
            data_dir=tmp_path, database_url=f"{url}_2", storage_url=settings.storage_url
        )
    else:
        copy_sqlite(database.file, tmp_path / "kernelshift.db")
        cloned = Settings(data_dir=tmp_path, storage_url=settings.storage_url)

    with closing(Database(cloned)) as clone:
        with pytest.raises(Conflict, match="a copy of it"):
            prepare(cloned, clone)
        # As when the store was down at its start.
        with pytest.raises(Conflict, match="a copy of it"), clone.transaction() as db:
            Storage(cloned, clone).remove(db, key)
        assert stored_files(storage) == {key}

        storage.delete(f"owners/{installation}")  # The database has moved for good.
        prepare(cloned, clone)
    with closing(Database(settings)) as database, pytest.raises(Conflict, match="a copy of it"):
        prepare(settings, database)


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_dataset_that_is_deleted_while_it_is_read_is_not_found(client, monkeypatch, moment):
    storage, id = client.app.services.storage, upload(client, *blobs(20))
    fetch = storage.fetch

    @contextmanager
    def fetch_and_delete(key):
        if moment == "before":
            client.delete(f"/v1/datasets/{id}").raise_for_status()
        with fetch(key) as path:
            client.delete(f"/v1/datasets/{id}")
            yield path

    monkeypatch.setattr(storage, "fetch", fetch_and_delete)
    has_a_copy = moment == "after" and not storage.is_local
    assert client.get(f"/v1/datasets/{id}/rows").status_code == (200 if has_a_copy else 404)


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


def test_orphans_are_found_past_one_page_and_under_any_folder_name(database, settings, tmp_path):
    storage = Storage(settings.model_copy(update={"data_dir": tmp_path / "data [copy]"}), database)
    with Session(database.engine) as db:
        keys, installation = [add(storage, db)], installation_id(db)
    for number in range(1000):  # S3 lists so many at a time.
        storage.fs.pipe_file(f"{storage.root}/pending/{installation}/things+{number}.bin", b"")
        keys.append(f"things/{number}.bin")
    assert sorted(storage.pending(installation, before=time.time() - ANY_AGE)) == sorted(keys)


@scale_out_only
def test_a_large_file_passes_in_parts_of_little_memory(database, storage):
    size = 200 * 2**20
    tracemalloc.start()
    try:
        with storage.scratch() as folder, database.transaction() as db:
            with (folder / "file.bin").open("wb") as file:
                file.truncate(size)
            key = storage.add(db, "things", folder / "file.bin")
        with storage.fetch(key) as path:
            assert path.stat().st_size == size
        assert tracemalloc.get_traced_memory()[1] < 0.6 * size
    finally:
        tracemalloc.stop()


@scale_out_only
def test_a_store_that_is_set_up_wrongly_says_how(settings, database, monkeypatch):
    with pytest.raises(Unavailable, match="bucket or folder does not exist"):
        Storage(settings.model_copy(update={"storage_url": "s3://nothing/files"}), database).check()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
    with pytest.raises(Unavailable, match="credentials"):
        Storage(settings, database).check()


@pytest.mark.parametrize("url", ["bucket/files", "https://store.invalid/bucket", "gs://bucket"])
def test_a_url_that_is_not_s3_is_refused(tmp_path, database, url):
    with pytest.raises(InvalidInput, match="s3://BUCKET"):
        Storage(Settings(data_dir=tmp_path, storage_url=url), database)


def test_backup_and_clean_up_know_every_column_that_names_a_file(client):
    columns = (column for table in Base.metadata.tables.values() for column in table.c)
    named = {(column.table.name, column.name) for column in columns if column.info.get("file_key")}
    assert named == set(FILE_COLUMNS)
