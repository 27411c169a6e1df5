"""`serve --models DIR`: each `NAME.ksm` in the folder is the production version of NAME."""

import shutil
from pathlib import Path

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import select

from kernelshift.errors import InvalidInput
from kernelshift_server.errors import NotFound, TooLarge
from kernelshift_server.platform.db import Database, insert, lock
from kernelshift_server.platform.storage import Storage, file_sha256
from kernelshift_server.registry.refs import PRODUCTION, ModelName
from kernelshift_server.registry.service import accept_file, add_version, set_alias
from kernelshift_server.registry.tables import RegisteredModel, Version
from kernelshift_server.settings import Settings

BY = "serve --models"


def model_files(folder: Path) -> dict[str, Path]:
    files = {path.stem: path for path in sorted(folder.glob("[!.]*.ksm"))}
    if not files:
        raise NotFound(f"{folder} holds no model file. Name a folder with NAME.ksm for each model.")
    return files


def register_folder(folder: Path, settings: Settings, database: Database, storage: Storage) -> None:
    for name, path in model_files(folder).items():
        try:
            TypeAdapter(ModelName).validate_python(name)
            _register(name, path, settings, database, storage)
        except ValidationError as error:
            raise InvalidInput(f"{path} names no model. {error.errors()[0]['msg']}.") from None
        except (InvalidInput, TooLarge) as error:
            raise InvalidInput(f"{path}: {error}") from None


def _register(
    name: str, path: Path, settings: Settings, database: Database, storage: Storage
) -> None:
    with storage.scratch() as scratch, database.transaction() as db:
        # The copy cannot change between its check and its storing.
        copy = shutil.copyfile(path, scratch / "model.ksm")
        model = accept_file(db, storage, settings, copy)
        has_content = Version.file.contains(file_sha256(copy))
        # Servers that share the database may start together.
        db.execute(insert(db, RegisteredModel).values(name=name).on_conflict_do_nothing())
        lock(db, RegisteredModel, name)
        query = select(Version).where(Version.model == name, has_content)
        version = db.scalar(query.order_by(Version.number)) or add_version(
            db, storage, name=name, model=model, path=copy, by=BY
        )
        set_alias(db, name=name, alias=PRODUCTION, number=version.number, by=BY, force=True)
