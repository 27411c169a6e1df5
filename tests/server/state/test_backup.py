import io
import resource
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import select

from kernelshift.errors import InvalidInput
from kernelshift_server.errors import Conflict, NotFound
from kernelshift_server.platform import backup as module
from kernelshift_server.platform.backup import new_archive
from kernelshift_server.platform.db import Base, Database
from kernelshift_server.platform.storage import Storage
from kernelshift_server.settings import Settings
from tests.server.backends import embedded_only, stored_files
from tests.server.keys import KEY, key_with
from tests.server.models import numbers, register
from tests.server.process import environment
from tests.server.training import blobs, upload


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "backup.tar"


@pytest.fixture
def elsewhere(tmp_path, components):
    """The settings of a new, empty installation."""
    urls = components.new_installation() if components else {}
    return {"data_dir": tmp_path / "restored", **urls}


def backup(settings, archive):
    with new_archive(archive) as file:
        return module.backup(Settings(**settings), file, archive.parent)


def restore(settings, archive):
    with archive.open("rb") as file:
        return module.restore(Settings(**settings), file)


def run(settings, *arguments, **options):
    command = [sys.executable, "-m", "kernelshift_server", *arguments]
    return subprocess.run(command, env=environment(**settings), capture_output=True, **options)


def rows_of(client):
    ids = [dataset["id"] for dataset in client.get("/v1/datasets").json()["items"]]
    return {id: client.get(f"/v1/datasets/{id}/rows").json() for id in ids}


def content_of(settings):
    with closing(Database(Settings(**settings))) as database, database.transaction() as db:
        tables = Base.metadata.sorted_tables
        return {t.name: db.execute(select(t).order_by(*t.primary_key)).all() for t in tables}


def files_of(settings):
    with closing(Database(settings := Settings(**settings))) as database:
        return stored_files(Storage(settings, database))


def test_the_commands_copy_a_running_service_through_a_pipe(
    client, make_client, base_settings, elsewhere
):
    upload(client, *blobs(20))
    written = run(base_settings, "backup", "-")
    restored = run(elsewhere, "restore", "-", input=written.stdout)

    for result in (written, restored):
        assert (result.returncode, b"1 stored files" in result.stderr) == (0, True), result.stderr
    for path in (elsewhere["data_dir"], *elsewhere["data_dir"].rglob("*")):
        assert path.stat().st_mode & 0o077 == 0, path
    assert rows_of(make_client(**elsewhere)) == rows_of(client) != {}


def test_every_row_survives_the_way_through_the_embedded_set_up(
    make_client, base_settings, archive, elsewhere, tmp_path
):
    client = make_client(api_key=KEY)
    key_with(client, "read")
    register(client)
    dataset = upload(client, *blobs(200))
    client.post("/v1/monitors", json={"name": "w", "dataset": dataset}).raise_for_status()
    client.post("/v1/monitors/w/observe", json={"rows": blobs(60)[0].tolist()}).raise_for_status()
    between = {"data_dir": tmp_path / "between"}

    backup(base_settings, archive)
    restore(between, archive)
    backup(between, second := tmp_path / "second.tar")
    restore(elsewhere, second)

    assert archive.stat().st_mode & 0o077 == 0
    assert content_of(base_settings) == content_of(between) == content_of(elsewhere)
    restored = make_client(api_key=KEY, **elsewhere)
    assert register(restored, promote=True)["version"] == 2  # Alias moves are numbered on.
    assert restored.post("/v1/models/m:1/predict", json={"rows": numbers(1).tolist()}).is_success


def test_an_archive_of_the_first_release_is_restored(make_client, archive, elsewhere):
    data = Path(__file__).parents[2] / "fixtures" / "0.1.0" / "data"
    with tarfile.open(archive, "w") as tar:
        for path in (data / "kernelshift.db", *data.glob("files/*/*")):
            tar.add(path, path.relative_to(data))

    assert restore(elsewhere, archive) == (9, [])
    assert [len(reply["rows"]) for reply in rows_of(make_client(**elsewhere)).values()] == [20] * 3


def test_changes_during_a_backup_leave_it_consistent(
    client, make_client, base_settings, archive, elsewhere, monkeypatch
):
    kept, deleted = upload(client, *blobs(20)), upload(client, *blobs(30))
    read, added = Storage.read, []

    def change_then_read(*arguments):
        if not added:
            client.delete(f"/v1/datasets/{deleted}").raise_for_status()
            added.append(upload(client, *blobs(40)))
        return read(*arguments)

    monkeypatch.setattr(Storage, "read", change_then_read)

    assert backup(base_settings, archive) == restore(elsewhere, archive) == (2, [])
    assert len(files_of(elsewhere)) == 2
    assert rows_of(make_client(**elsewhere)).keys() == {kept, *added}


@pytest.mark.parametrize("content", [None, b"rot"])
def test_a_lost_file_is_reported_and_the_rest_is_saved(
    client, make_client, base_settings, archive, elsewhere, content
):
    storage, lost = client.app.services.storage, upload(client, *blobs(20))
    (key,) = stored_files(storage)
    kept = upload(client, *blobs(30))
    storage.delete(key)
    if content:
        storage.fs.pipe_file(f"{storage.root}/{key}", content)

    written = run(base_settings, "backup", archive, text=True)

    assert (written.returncode, f"datasets {lost} ({key})" in written.stderr) == (3, True)
    assert restore(elsewhere, archive) == (1, [f"datasets {lost} ({key})"])
    assert rows_of(make_client(**elsewhere))[kept] == rows_of(client)[kept]


def test_a_backup_makes_no_copy_of_a_stored_file(client, base_settings):
    upload(client, *blobs(50_000))

    def allow_only_small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**19, 2**19))

    written = run(base_settings, "backup", "-", preexec_fn=allow_only_small_files)

    assert written.returncode == 0, written.stderr
    with tarfile.open(fileobj=io.BytesIO(written.stdout)) as tar:
        assert max(member.size for member in tar) > 2**19


@pytest.mark.parametrize("harm", ["flipped", "cut", "database", "other"])
def test_a_damaged_archive_restores_nothing(client, base_settings, archive, elsewhere, harm):
    upload(client, *blobs(20))
    upload(client, *blobs(30))
    backup(base_settings, archive)
    with tarfile.open(archive) as tar:
        position = tar.getmembers()[-1 if harm == "database" else 1].offset_data + 10
    whole = archive.read_bytes()
    flipped = whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :]
    archive.write_bytes({"cut": whole[:position], "other": b"a,b"}.get(harm, flipped))

    with pytest.raises(InvalidInput, match="damaged or is no backup"):
        restore(elsewhere, archive)
    assert list(elsewhere["data_dir"].iterdir()) == []
    assert "storage_url" not in elsewhere or files_of(elsewhere) == set()
    archive.write_bytes(whole)
    assert restore(elsewhere, archive) == (2, [])


@embedded_only
def test_a_new_volume_counts_as_empty(client, base_settings, archive, elsewhere):
    backup(base_settings, archive)
    (elsewhere["data_dir"] / "lost+found").mkdir(parents=True)
    restore(elsewhere, archive)
    assert (elsewhere["data_dir"] / "kernelshift.db").is_file()


def test_nothing_is_overwritten_or_made_up(client, base_settings, archive, tmp_path):
    backup(base_settings, archive)
    with pytest.raises(Conflict, match="exists"):
        backup(base_settings, archive)
    with pytest.raises(Conflict, match="not empty"):
        restore(base_settings, archive)
    with pytest.raises(NotFound, match="holds no database"):
        backup({"data_dir": tmp_path / "nothing"}, archive.with_name("second.tar"))
