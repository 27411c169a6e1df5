import pytest

from tests.server.training import blobs, finish, predict, quick_job, submit, upload


@pytest.mark.slow
def test_a_bank_is_trained_reported_by_name_and_served(client):
    kernels = [{"columns": ["X0"], "widths": [1, 2], "name": "signal"}, {"columns": [1, 2]}]
    params = {"algorithm": "simple_mkl", "kernels": kernels, "adapt": True}
    finish(client, submit(client, quick_job(client), method="mkl", params=params))

    weights = client.get("/v1/models/blobs").json()["report"]["kernel_weights"]
    assert list(weights) == ["signal x1", "signal x2", "rbf(x1, x2)"]
    assert weights["rbf(x1, x2)"] < 0.2
    assert list(map(str, predict(client)["labels"])) == ["0", "1"]


def test_what_cannot_train_is_refused_at_submission(client):
    data = upload(client, *blobs(2001))
    body = {"model": "blobs", "sources": [data], "target": data, "method": "mkl"}
    for params, cause in [
        ({"algorithm": "bayesian"}, "'lp' and 'centered_alignment' take up to"),
        ({"kernels": [{"columns": ["y"]}]}, "lacks the columns 'y'"),
        ({"kernel": "precomputed"}, "kernel: Input should be"),
    ]:
        response = client.post("/v1/jobs", json=body | {"params": params})
        assert response.status_code == 422
        assert cause in response.json()["detail"]
