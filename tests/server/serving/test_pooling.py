import asyncio
from types import SimpleNamespace

import numpy as np
from numpy.testing import assert_allclose

from kernelshift.errors import InvalidInput
from kernelshift.tables import Encoded
from kernelshift_server.serving.cache import Served
from kernelshift_server.serving.pooling import Pools
from tests.server.models import numbers, numeric_model


def together(requests):
    async def run():
        pools = Pools()
        answers = [pools.infer(served, Encoded(X)) for served, X in requests]
        pools.infer(requests[0][0], Encoded(requests[0][1])).cancel()
        return await asyncio.gather(*answers, return_exceptions=True)

    return asyncio.run(run())


def watched(model, sizes):
    """The model, noting how many rows it gets at once, and refusing infinite ones."""

    def infer(X):
        sizes.append(len(X))
        if np.isinf(X.X).any():
            raise InvalidInput("Too large.")
        return model.infer(X)

    served = Served("m", 1, model)
    served.model = SimpleNamespace(infer=infer, predict_proba=model.predict_proba)
    return served


def test_each_request_gets_its_own_rows_from_its_own_version():
    sizes = []
    versions = [watched(numeric_model(by=by), sizes) for by in (0, 1)]
    requests = [(versions[i % 2], numbers(i, seed=i)) for i in range(1, 7)]

    answers = together(requests)

    assert sorted(sizes) == [1 + 3 + 5, 2 + 4 + 6]
    for (served, X), answer in zip(requests, answers, strict=True):
        assert_allclose(answer.probabilities, served.model.predict_proba(X))


def test_a_bad_row_fails_only_its_own_request():
    served, X = watched(numeric_model(), []), numbers(2)

    before, bad, after = together([(served, X[:1]), (served, X * np.inf), (served, X[1:])])

    assert isinstance(bad, InvalidInput)
    assert [*before.labels, *after.labels] == numeric_model().predict(X).tolist()
