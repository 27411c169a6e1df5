import tarfile

import pytest
from typer.testing import CliRunner

from kernelshift.errors import InvalidInput
from kernelshift_server.cli import app
from kernelshift_server.errors import Conflict, NotFound
from kernelshift_server.platform import backup as module
from kernelshift_server.platform.backup import backup, restore
from kernelshift_server.platform.storage import DamagedFile
from kernelshift_server.settings import Settings
from tests.server.backends import embedded_only
from tests.server.training import blobs, upload

pytestmark = embedded_only


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "backup.tar"


@pytest.fixture
def elsewhere(tmp_path):
    return Settings(data_dir=tmp_path / "restored")


def rows_of(client):
    ids = [dataset["id"] for dataset in client.get("/v1/datasets").json()["items"]]
    return {id: client.get(f"/v1/datasets/{id}/rows").raise_for_status().json() for id in ids}


def test_the_commands_copy_a_running_service(client, make_client, settings, archive, elsewhere):
    upload(client, *blobs(20))
    for command, folder in (("backup", settings.data_dir), ("restore", elsewhere.data_dir)):
        result = CliRunner().invoke(app, [command, str(archive), "--data-dir", str(folder)])
        assert "1 stored files" in result.output

    for path in (archive, elsewhere.data_dir, *elsewhere.data_dir.rglob("*")):
        assert path.stat().st_mode & 0o077 == 0, path
    assert rows_of(make_client(data_dir=elsewhere.data_dir)) == rows_of(client) != {}


def test_changes_during_a_backup_leave_it_consistent(
    client, make_client, settings, archive, elsewhere, monkeypatch
):
    kept, deleted = upload(client, *blobs(20)), upload(client, *blobs(30))
    snapshot, added = module.copy_sqlite, []

    def snapshot_then_change(*paths):
        snapshot(*paths)
        if not added:
            client.delete(f"/v1/datasets/{deleted}").raise_for_status()
            added.append(upload(client, *blobs(40)))

    monkeypatch.setattr(module, "copy_sqlite", snapshot_then_change)
    backup(settings, archive)
    restore(elsewhere, archive)

    assert rows_of(make_client(data_dir=elsewhere.data_dir)).keys() == {kept, *added}


def test_a_damaged_file_fails_the_backup(client, settings, archive):
    upload(client, *blobs(20))
    next(settings.data_dir.glob("files/datasets/*")).write_bytes(b"rot")
    with pytest.raises(DamagedFile, match="is damaged"):
        backup(settings, archive)
    assert not archive.exists()


@pytest.mark.parametrize("harm", ["flipped", "cut", "other"])
def test_a_damaged_archive_restores_nothing(client, settings, archive, elsewhere, harm):
    upload(client, *blobs(20))
    backup(settings, archive)
    with tarfile.open(archive) as tar:
        position = tar.getmembers()[-1].offset_data + 10
    content = bytearray(archive.read_bytes())
    content[position] ^= 1
    archive.write_bytes({"flipped": content, "cut": content[:position], "other": b"a,b"}[harm])

    with pytest.raises(InvalidInput, match="damaged or is no backup"):
        restore(elsewhere, archive)
    assert list(elsewhere.data_dir.iterdir()) == []


def test_a_new_volume_counts_as_empty(database, settings, archive, elsewhere):
    backup(settings, archive)
    (elsewhere.data_dir / "lost+found").mkdir(parents=True)
    restore(elsewhere, archive)
    assert (elsewhere.data_dir / "kernelshift.db").is_file()


def test_nothing_is_overwritten_or_made_up(database, settings, archive, elsewhere):
    backup(settings, archive)
    with pytest.raises(Conflict, match="exists"):
        backup(settings, archive)
    with pytest.raises(Conflict, match="not empty"):
        restore(settings, archive)
    with pytest.raises(NotFound, match="holds no database"):
        backup(elsewhere, archive.with_name("second.tar"))
    with pytest.raises(Conflict, match="pg_dump"):
        backup(Settings(storage_url="s3://bucket"), archive)
