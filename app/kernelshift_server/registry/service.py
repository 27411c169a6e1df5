"""Versions and the aliases that point at them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import Select, Text, cast, exists, select
from sqlalchemy.orm import Session

from kernelshift.errors import InvalidInput
from kernelshift.model import Model, load, save
from kernelshift.report import as_json
from kernelshift.tables.task import Task
from kernelshift_server.errors import Conflict, NotFound, TooLarge
from kernelshift_server.platform.db import insert, lock
from kernelshift_server.platform.storage import Storage, file_sha256
from kernelshift_server.registry.refs import LATEST, PRODUCTION, Ref, parse_ref
from kernelshift_server.registry.schemas import MAX_TAGS, DatasetUse, ModelCard, VersionUpdate
from kernelshift_server.registry.tables import Alias, AliasMove, RegisteredModel, Version
from kernelshift_server.registry.weights import accept_weights, keep_weights, with_weights
from kernelshift_server.settings import Settings


def resolve(db: Session, ref: str) -> Version:
    """The version that `name`, `name:3` or `name@alias` stands for now."""
    wanted = parse_ref(ref)
    version = db.scalar(version_query(wanted))
    if version is None:
        require_model(db, wanted.model)
        what = f"alias {wanted.alias!r}" if wanted.alias else f"version {wanted.number}"
        raise NotFound(
            f"Model {wanted.model!r} has no {what}. "
            f"GET /v1/models/{wanted.model}/versions lists what it has."
        )
    return version


def version_query(ref: Ref) -> Select[Any]:
    query = select(Version).where(Version.model == ref.model)
    if ref.alias == LATEST:
        return query.order_by(Version.number.desc()).limit(1)
    if ref.alias:
        return query.join(Version.aliases).where(Alias.name == ref.alias)
    return query.where(Version.number == ref.number)


def require_model(db: Session, name: str) -> None:
    if not _has_versions(db, name):
        raise _no_model(name)


def task_of(db: Session, name: str) -> Task | None:
    """The task of a model's production version, or else of its latest; None for a new name."""
    versions = (db.scalar(version_query(Ref(name, None, alias))) for alias in (PRODUCTION, LATEST))
    return next((version.task for version in versions if version), None)


def versions_holding(db: Session, dataset_id: str) -> list[str]:
    """Refs of the versions trained on a data set, whose files hold some of its rows."""
    uses_it = cast(Version.datasets, Text).contains(f'"{dataset_id}"', autoescape=True)
    query = select(Version).where(uses_it).order_by(Version.model, Version.number)
    return [version.ref for version in db.scalars(query)]


def describe(model: Model) -> ModelCard:
    fields = {name: getattr(model, name) for name in ModelCard.model_fields if name != "columns"}
    fields["columns"] = [
        {"name": c.name, "kind": c.kind} | ({"width": c.width} if c.width else {})
        for c in model.encoder.columns
    ]
    return ModelCard(**as_json(fields))


def accept_file(db: Session, storage: Storage, settings: Settings, path: Path) -> Model:
    """Check a model file from elsewhere, and make the scratch file fit for `add_version`."""
    # `accept_weights` decides whether its sentence model may run.
    model = load(path, max_bytes=settings.max_model_bytes, trusted=True)
    if len(model.classes) > settings.max_classes:
        raise TooLarge(
            f"The model has {len(model.classes):,} classes, and the limit is "
            f"{settings.max_classes:,}. Raise KERNELSHIFT_MAX_CLASSES."
        )
    if any(isinstance(label, int) and not -(2**63) <= label < 2**63 for label in model.classes):
        raise InvalidInput("A class is a number of over 64 bits. Train with such labels as text.")
    if model.encoder.meaning:
        accept_weights(db, storage, settings.text_model, model)
        save(model, path, with_weights=False)
    return model


def add_version(
    db: Session,
    storage: Storage,
    *,
    name: str,
    model: Model,
    path: Path,
    datasets: Sequence[DatasetUse] = (),
    job_id: str | None = None,
    alias: str | None = None,
    by: str | None = None,
) -> Version:
    """Register `model`, saved without weights at the scratch file `path`, under the next number."""
    card, size, sha256 = describe(model), path.stat().st_size, None
    if meaning := model.encoder.meaning:
        with with_weights(storage, path, meaning.weights) as whole:
            size, sha256 = whole.stat().st_size, file_sha256(whole)
    file = storage.add(db, "models", path)
    weights = keep_weights(db, storage, meaning.model, meaning.weights) if meaning else None
    db.execute(insert(db, RegisteredModel).values(name=name).on_conflict_do_nothing())
    registered = _lock_model(db, name)
    is_first = not _has_versions(db, name)
    registered.last_number += 1
    version = Version(
        model=name,
        number=registered.last_number,
        file=file,
        weights=weights,
        size=size,
        sha256=sha256,
        job_id=job_id,
        datasets=[use.model_dump() for use in datasets],
        card=card.model_dump(),
    )
    db.add(version)
    db.flush()
    by = by or f"job {job_id}"
    if alias or is_first:
        _move(db, name, alias or PRODUCTION, version.number, by=by)
    return version


def promote_new(db: Session, version: Version, *, by: str, force: bool) -> str | None:
    """Move `production` to a version just added, or return why not, so that it is not lost."""
    obstacle = production_obstacle(db, version)
    if not (obstacle or force):
        obstacle = verdict_obstacle(db, version)
    if not obstacle:
        _move(db, version.model, PRODUCTION, version.number, by=by)
    return obstacle


def promote(db: Session, version: Version, *, by: str, force: bool) -> None:
    """Move `production` to a version just added, or raise `Conflict`."""
    if not force and (obstacle := verdict_obstacle(db, version)):
        raise Conflict(obstacle)
    set_alias(db, name=version.model, alias=PRODUCTION, number=version.number, by=by, force=force)


def update_version(db: Session, ref: str, change: VersionUpdate) -> Version:
    _lock_model(db, parse_ref(ref).model)
    version = resolve(db, ref)
    tags = {key: value for key, value in (version.tags | change.tags).items() if value is not None}
    if len(tags) > MAX_TAGS:
        raise Conflict(f"A version has at most {MAX_TAGS} tags. Remove some by sending null.")
    version.tags = tags
    if change.description is not None:
        version.description = change.description
    return version


def delete_version(db: Session, storage: Storage, ref: str) -> None:
    _lock_model(db, parse_ref(ref).model)
    version = resolve(db, ref)
    if version.aliases:
        names = [alias.name for alias in version.aliases]
        raise Conflict(f"The aliases {names} point at {version.ref}. Move or delete them first.")
    storage.remove(db, version.file)
    db.delete(version)


def production_obstacle(db: Session, version: Version) -> str | None:
    """Why callers of the present production version would be hurt by this one, if they would."""
    current = db.scalar(version_query(Ref(version.model, None, PRODUCTION)))
    if current is None:
        return None
    old, new = _column_names(current), _column_names(version)
    if set(old) != set(new):
        added, gone = sorted(set(new) - set(old)), sorted(set(old) - set(new))
        difference = f"other columns (new: {added[:10]}, gone: {gone[:10]})"
    elif old != new:
        difference = "another column order"
    elif current.task != version.task:
        difference = f"another task ({version.task})"
    elif current.card["classes"] != version.card["classes"]:
        difference = f"other classes ({version.card['classes']}, not {current.card['classes']})"
    else:
        return None
    return f"{version.ref} has {difference} than production ({current.ref})."


def verdict_obstacle(db: Session, version: Version) -> str | None:
    """Why a version whose verdict nobody has seen yet should not replace production, if so."""

    def is_unreliable(each: Version) -> bool:
        return each.card["report"].get("verdict") == "unreliable"

    current = db.scalar(version_query(Ref(version.model, None, PRODUCTION)))
    if current is None or is_unreliable(current) or not is_unreliable(version):
        return None
    return (
        f"{version.ref} has the verdict `unreliable`, and production ({current.ref}) has not. "
        "Set `force` to serve it all the same."
    )


def set_alias(
    db: Session,
    *,
    name: str,
    alias: str,
    number: int,
    by: str,
    force: bool = False,
    is_rollback: bool = False,
) -> Version:
    if alias.lower() == LATEST:
        raise InvalidInput(f"The alias {LATEST!r} always means the highest version. Pick another.")
    _lock_model(db, name)
    version = resolve(db, f"{name}:{number}")
    if alias == PRODUCTION and not force and (obstacle := production_obstacle(db, version)):
        raise Conflict(f"{obstacle} Set `force` if its callers are ready for that.")
    _move(db, name, alias, number, by=by, is_rollback=is_rollback)
    return version


def delete_alias(db: Session, *, name: str, alias: str, by: str) -> None:
    _lock_model(db, name)
    if db.get(Alias, (name, alias)) is None:
        raise NotFound(f"Model {name!r} has no alias {alias!r}.")
    _move(db, name, alias, None, by=by)


def roll_back_alias(db: Session, *, name: str, alias: str, by: str, force: bool) -> Version:
    """Undo the latest move that is not yet undone, so each call goes one further back."""
    _lock_model(db, name)
    previous = _where_rollback_leads(db, name, alias)
    if previous is None:
        raise Conflict(f"{name}@{alias} has pointed at no earlier version.")
    if db.get(Version, (name, previous)) is None:
        raise Conflict(f"{name}@{alias} pointed at version {previous} before, which is deleted.")
    return set_alias(
        db, name=name, alias=alias, number=previous, by=by, force=force, is_rollback=True
    )


def _where_rollback_leads(db: Session, name: str, alias: str) -> int | None:
    """The history is a stack: a move pushes the version that it left, and a rollback pops one."""
    query = select(AliasMove.previous, AliasMove.is_rollback).filter_by(model=name, alias=alias)
    left: list[int | None] = []
    for previous, is_rollback in db.execute(query.order_by(AliasMove.id)):
        if is_rollback:
            del left[-1:]
        else:
            left.append(previous)
    return left[-1] if left else None


def _move(
    db: Session, name: str, alias: str, number: int | None, *, by: str, is_rollback: bool = False
) -> None:
    """Point the alias at `number`, or nowhere, and record it. The caller holds the model's lock."""
    row = db.get(Alias, (name, alias))
    previous = row.number if row else None
    if previous == number:
        return
    if number is None:
        db.delete(row)
    else:
        db.merge(Alias(model=name, name=alias, number=number))
    move = {"previous": previous, "version": number, "is_rollback": is_rollback, "by": by}
    db.add(AliasMove(model=name, alias=alias, **move))
    db.flush()


def _lock_model(db: Session, name: str) -> RegisteredModel:
    """Take the model for a change, which serving processes then notice by its revision."""
    registered = lock(db, RegisteredModel, name)
    if registered is None:
        raise _no_model(name)
    registered.revision += 1
    return registered


def _no_model(name: str) -> NotFound:
    return NotFound(f"There is no model {name!r}. GET /v1/models lists them.")


def _has_versions(db: Session, name: str) -> bool:
    return bool(db.scalar(select(exists().where(Version.model == name))))


def _column_names(version: Version) -> list[str]:
    return [column["name"].strip().casefold() for column in version.card["columns"]]
