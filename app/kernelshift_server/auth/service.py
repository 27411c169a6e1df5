"""API keys: `ks_ID_SECRET`, of which only the id and a hash are stored.

The secret is 256 random bits, so a fast hash protects it as well as a slow one would.
"""

import hashlib
import secrets
from collections.abc import Iterable, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from kernelshift.errors import InvalidInput
from kernelshift_server.auth.tables import ApiKey
from kernelshift_server.errors import NotFound
from kernelshift_server.platform.db import now

PREFIX = "ks_"
ID_DIGITS = 12
MAX_NAME_LENGTH = 100


def digest(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()


def key_id(key: str) -> str:
    """The id within a key. An id stays as it is."""
    return key.removeprefix(PREFIX)[:ID_DIGITS]


def create_key(db: Session, *, scopes: Iterable[str], name: str = "") -> str:
    """Returns the key, which cannot be read again."""
    if len(name) > MAX_NAME_LENGTH:
        raise InvalidInput(f"A key's name has at most {MAX_NAME_LENGTH} characters.")
    id = secrets.token_hex(ID_DIGITS // 2)
    key = f"{PREFIX}{id}_{secrets.token_hex(32)}"
    db.add(ApiKey(id=id, name=name, sha256=digest(key.encode()), scopes=sorted(set(scopes))))
    return key


def list_keys(db: Session) -> Sequence[ApiKey]:
    return db.scalars(select(ApiKey).order_by(ApiKey.created_at)).all()


def revoke_key(db: Session, id_or_key: str) -> ApiKey:
    stored = db.get(ApiKey, key_id(id_or_key))
    if stored is None:
        raise NotFound(f"There is no key {key_id(id_or_key)}. `kernelshift keys list` shows them.")
    stored.revoked_at = stored.revoked_at or now()
    return stored
