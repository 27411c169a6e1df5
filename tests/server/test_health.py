def test_a_fresh_service_is_live_and_ready(client):
    assert client.get("/healthz").json() == {"status": "ok"}
    assert client.get("/readyz").status_code == 200


def test_an_unknown_route_is_a_problem_document(client):
    reply = client.get("/v1/nothing")

    assert reply.status_code == reply.json()["status"] == 404
    assert reply.headers["content-type"] == "application/problem+json"
    assert reply.json()["request_id"] == reply.headers["x-request-id"]
