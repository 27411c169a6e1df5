"""The routes, a module for each feature, and the parts of the service that they can ask for.

A route only deals with HTTP. It may call on any feature, so the features need not know each other.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request, Response
from fastapi.responses import StreamingResponse
from sqlalchemy.orm import Session

from kernelshift_server.platform.storage import Storage
from kernelshift_server.services import Services
from kernelshift_server.serving.cache import ModelCache
from kernelshift_server.settings import MIB, Settings


async def _services(request: Request) -> Services:
    return request.app.services


AppServices = Annotated[Services, Depends(_services)]


def _transaction(services: AppServices) -> Iterator[Session]:
    with services.database.transaction() as db:
        yield db


async def _settings(services: AppServices) -> Settings:
    return services.settings


async def _storage(services: AppServices) -> Storage:
    return services.storage


async def _models(services: AppServices) -> ModelCache:
    return services.models


Db = Annotated[Session, Depends(_transaction, scope="function")]
"""A route's session. It commits once, before the response is sent."""
AppSettings = Annotated[Settings, Depends(_settings)]
Store = Annotated[Storage, Depends(_storage)]
Models = Annotated[ModelCache, Depends(_models)]


def file_reply(path: Path, name: str, media_type: str) -> Response:
    """A download of the file, which may be deleted as soon as this returns."""
    size, file = path.stat().st_size, path.open("rb")

    def chunks() -> Iterator[bytes]:
        with file:
            yield from iter(partial(file.read, MIB), b"")

    headers = {"Content-Length": str(size), "Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(chunks(), headers=headers, media_type=media_type)
