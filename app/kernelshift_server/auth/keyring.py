"""Who a key belongs to, answered from memory, so also while the database is down."""

import binascii
from base64 import b64decode
from hmac import compare_digest

from kernelshift_server.auth.scopes import Caller, Scope
from kernelshift_server.auth.service import digest, key_id, list_keys
from kernelshift_server.platform.db import Database
from kernelshift_server.settings import Settings

REFRESH_SECONDS = 0.2  # A new or revoked key must reach every process within a second.
OPERATOR = Caller("KERNELSHIFT_API_KEY", frozenset(Scope))


class KeyRing:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        configured = settings.api_key.get_secret_value().strip() if settings.api_key else ""
        self._operator_digest = digest(configured.encode()) if configured else ""
        self._stored: dict[str, tuple[str, Caller]] = {}
        self.is_required = True  # Until `refresh` finds that no key was ever made.

    @property
    def has_usable_key(self) -> bool:
        return bool(self._operator_digest or self._stored)

    def refresh(self) -> None:
        with self._database.transaction() as db:
            keys = list_keys(db)
        self._stored = {
            key.id: (key.sha256, Caller(f"key {key.id} {key.name}".strip(), frozenset(key.scopes)))
            for key in keys
            if not key.revoked_at
        }
        self.is_required = bool(self._operator_digest or keys)

    def identify(self, key: bytes) -> Caller | None:
        given = digest(key)
        if compare_digest(given, self._operator_digest):
            return OPERATOR
        expected, caller = self._stored.get(key_id(key.decode("latin-1")), ("", None))
        return caller if compare_digest(given, expected) else None


def presented_key(headers: dict[bytes, bytes]) -> bytes:
    """The key in `Authorization: Bearer`, `X-API-Key`, or Basic, as in `http://:KEY@host`."""
    scheme, _, value = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer":
        return value.strip()
    if scheme.lower() == b"basic" and b"x-api-key" not in headers:
        try:
            user, _, password = b64decode(value).partition(b":")
        except binascii.Error:
            return b""
        return password or user
    return headers.get(b"x-api-key", b"")
