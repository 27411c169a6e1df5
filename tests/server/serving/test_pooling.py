import asyncio

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from kernelshift.errors import BadRow
from kernelshift_server.serving.cache import Served
from kernelshift_server.serving.pooling import Pools
from tests.server.models import mixed_model, numbers, numeric_model, records


def together(requests):
    """The answers to requests that arrive at once, and the blocks that a listener hears of."""

    async def run():
        pools = Pools(blocks.append)
        answers = [pools.infer(served, "m", rows) for served, rows in requests]
        pools.infer(requests[0][0], "m", requests[0][1]).cancel()
        return await asyncio.gather(*answers, return_exceptions=True)

    blocks = []
    return asyncio.run(run()), blocks


def test_each_request_gets_its_own_rows_from_its_own_version():
    versions = [Served("m", 1 + by, numeric_model(by=by)) for by in (0, 1)]
    requests = [(versions[i % 2], numbers(i, seed=i)) for i in range(1, 7)]

    answers, blocks = together(requests)

    assert sorted(len(block.rows) for block in blocks) == [1 + 3 + 5, 2 + 4 + 6]
    for (served, X), answer in zip(requests, answers, strict=True):
        assert_allclose(answer.probabilities, served.model.predict_proba(X))


def test_rows_of_any_form_are_answered_as_they_would_be_alone():
    model, rows = mixed_model(), records(8, seed=1)
    rows[1]["length"], rows[2]["colour"] = None, "green"
    shouted = [{name.upper(): value for name, value in row.items()} for row in rows[4:6]]
    sent = [rows[:1], rows[1:2], rows[2:4], shouted, [list(row.values()) for row in rows[6:]]]
    served = Served("m", 1, model)

    answers, blocks = together([(served, each) for each in sent])

    for each, answer in zip(sent, answers, strict=True):
        alone = model.infer(model.encoder.encode(each))
        assert_allclose(answer.scores, alone.scores)
        assert_array_equal(answer.unfamiliar, alone.unfamiliar)
    assert [part.rows for part in blocks[-1].requests()] == sent[:3]
    assert_array_equal(blocks[-1].requests()[2].times(), blocks[-1].times()[2:])


def test_a_bad_row_fails_only_its_own_request():
    served, X = Served("m", 1, numeric_model()), numbers(2)

    (before, bad, after), blocks = together(
        [(served, X[:1]), (served, X * np.inf), (served, X[1:])]
    )

    assert isinstance(bad, BadRow)
    assert bad.row == 0
    assert [*before.labels, *after.labels] == numeric_model().predict(X).tolist()
    assert sum(len(block.rows) for block in blocks) == 2
