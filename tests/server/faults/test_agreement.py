"""Several processes of one service agree on production and on keys."""

import pytest

from kernelshift_server.auth.service import create_key, revoke_key
from tests.server.keys import KEY, bearer
from tests.server.models import numeric_model, register
from tests.server.process import wait_until

pytestmark = pytest.mark.slow


def test_a_promotion_a_rollback_and_a_revocation_reach_every_process(deployment):
    deployment.start(api_key=KEY).add_server()
    first, second = (server.http for server in deployment.servers)
    register(first, "m", numeric_model(by=0))
    register(first, "m", numeric_model(by=1))
    with deployment.database.transaction() as db:
        key = create_key(db, scopes=["predict"])

    def answers():
        """Each process's version and label, or its refusal."""
        replies = [
            http.post("/v1/models/m/predict", json={"rows": [[2, -2, 0]]}, headers=bearer(key))
            for http in (first, second)
        ]
        return {
            (reply.json()["version"], *reply.json()["labels"])
            if reply.is_success
            else reply.status_code
            for reply in replies
        }

    wait_until(lambda: answers() == {(1, "yes")})
    assert first.put("/v1/models/m/aliases/production", json={"version": 2}).is_success
    wait_until(lambda: answers() == {(2, "no")})
    assert second.post("/v1/models/m/aliases/production/rollback").json()["version"] == 1
    wait_until(lambda: answers() == {(1, "yes")})
    with deployment.database.transaction() as db:
        revoke_key(db, key)
    wait_until(lambda: answers() == {401})
