"""API keys, as the headers of a request."""

from kernelshift_server.auth.service import create_key

KEY = "a-long-enough-test-key"
"""For the setting `api_key`."""


def bearer(key):
    return {"Authorization": f"Bearer {key}"} if key else {}


def key_with(client, *scopes):
    with client.app.services.database.transaction() as db:
        key = create_key(db, scopes=scopes, name="tester")
    client.app.services.keys.refresh()
    return bearer(key)
