import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from kernelshift.errors import InvalidInput
from kernelshift.evaluate.derive import derive
from kernelshift.params import DecisionParams
from kernelshift.tables import as_table
from kernelshift.training import train


def sample(shares, rows, seed):
    rng = np.random.default_rng(seed)
    y = rng.choice(len(shares), rows, p=shares)
    return {"a": rng.normal(size=rows) + 1.5 * y, "b": rng.normal(size=rows)}, y


def answers(model, rows):
    return model.infer(model.encoder.encode(rows))


def trained(method, shares):
    columns, y = sample(shares, 3000, 0)
    return train(method, {}, [as_table(columns | {"y": y}, label="y")], None)


@pytest.mark.parametrize("method", ["svm", "auto"])
@pytest.mark.parametrize("new", [(0.9, 0.1), (0.1, 0.1, 0.8)])
def test_new_class_shares_follow_bayes_rule(method, new):
    model = trained(method, np.full(len(new), 1 / len(new)))
    change = DecisionParams(target_proportions={str(i): share for i, share in enumerate(new)})
    rows, y = sample(new, 3000, 1)

    once = derive(model, change)

    expected = answers(model, rows).probabilities * new
    expected /= expected.sum(axis=1, keepdims=True)
    found = answers(once, rows).probabilities
    assert log_loss(y, found) == pytest.approx(log_loss(y, expected), abs=0.01)
    assert_allclose(found.mean(axis=0), new, atol=0.04)
    assert (
        np.mean(answers(once, rows).labels == y) > np.mean(answers(model, rows).labels == y) + 0.05
    )
    assert_allclose(
        answers(derive(once, change), rows).scores, answers(once, rows).scores, atol=1e-6
    )


@pytest.mark.parametrize("method", ["svm", "auto"])
def test_a_recall_holds_on_new_rows_also_after_new_shares(method):
    model = derive(trained(method, (0.7, 0.3)), DecisionParams(positive=1, target_recall=0.95))
    moved = derive(model, DecisionParams(target_proportions={"0": 0.95, "1": 0.05}))
    rows, _ = sample((0, 1), 3000, 1)
    for each in (model, moved):
        assert answers(each, rows).labels.mean() == pytest.approx(0.95, abs=0.03)


def test_a_regression_has_no_decision():
    columns, _ = sample((1,), 200, 0)
    model = train("svm", {}, [as_table(columns | {"y": columns["a"] * 2}, label="y")], None)
    with pytest.raises(InvalidInput, match="regression"):
        derive(model, DecisionParams(threshold=0.5))
