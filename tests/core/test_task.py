import numpy as np
import pytest
from sklearn.datasets import load_digits

from kernelshift import InvalidInput
from kernelshift.tables import Limits, ReadOptions, as_table, read_table
from kernelshift.task import infer_task
from kernelshift.training import train

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1200, 6))


def inferred(X, y):
    table = as_table(X, labels=y)
    return infer_task([table], table.columns)


def numbered_classes(count, gap, each=12):
    rng, y = np.random.default_rng(count), np.arange(count * each) % count
    return gap * rng.normal(size=(count, 6))[y] + rng.normal(size=(len(y), 6)), y


@pytest.mark.parametrize(
    "y",
    [
        RNG.poisson(np.exp(2 + 0.4 * X[:, 0])),
        RNG.poisson(np.exp(2.5 + 0.08 * X[:, 0])),
        RNG.poisson(8 + 3 * np.abs(X[:, 0] * X[:, 1])),
        RNG.poisson(12, len(X)),
        np.round(4 * X[:, 0]),
        np.round(X[:, 0], 1),
    ],
    ids=["counts", "weak signal", "no linear signal", "no signal", "exact", "tenths"],
)
def test_numbers_in_an_order_are_values(y):
    task, (note,) = inferred(X, y)

    assert task == "regression"
    assert "set `task` to classification" in note


def test_exact_steps_of_one_column_are_values():
    assert inferred(X[:, :1], np.round(4 * X[:, 0]))[0] == "regression"


@pytest.mark.parametrize("count", [11, 26, 100])
@pytest.mark.parametrize("gap", [0, 0.5, 1, 5])
def test_class_numbers_stay_classes(count, gap):
    task, (note,) = inferred(*numbered_classes(count, gap))

    assert task == "classification"
    assert "set `task` to regression" in note


def test_classes_that_are_numbered_in_families_stay_classes():
    images, digit = load_digits(return_X_y=True)
    is_left = images.reshape(-1, 8, 8)[:, :, :4].sum(axis=(1, 2)) > 150

    assert inferred(images, 2 * digit + is_left)[0] == "classification"


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (np.digitize(X[:, 0], [-1, 0, 1, 2]) / 2, "classification"),
        ([f"{round(4 * abs(x)):03}" for x in X[:, 0]], "classification"),
        (X[:, 0], "regression"),
        (X[:8, 0], "regression"),
    ],
    ids=["ratings", "codes", "measurements", "a few measurements"],
)
def test_evident_cases_need_no_note(y, task):
    assert inferred(X[: len(y)], y) == (task, [])


PRICES = np.round(1500 + 400 * X[:, 0], 2)


def csv(spelled, count, separator=","):
    lines = (f'{i % 7}{separator}"{spelled(price)}"' for i, price in enumerate(PRICES[:count]))
    return "\n".join([f"size{separator}price", *lines]).encode()


@pytest.mark.parametrize("count", [40, 1200])
@pytest.mark.parametrize(
    ("spelled", "separator"),
    [
        ("{:.2f}".format, ","),
        ("${:,.2f}".format, ","),
        (lambda price: f"{price:,.2f} €".translate(str.maketrans(",.", ".,")), ";"),
    ],
)
def test_values_are_read_however_they_are_written(spelled, separator, count):
    table = read_table(csv(spelled, count, separator), ReadOptions(label="price"))

    assert table.label_values() == pytest.approx(PRICES[:count])
    assert table.is_numeric == (count > 1000)
    assert infer_task([table], table.columns) == ("regression", [])


def test_an_ambiguous_mark_in_the_labels_needs_the_option():
    content = csv(lambda price: f"1.{int(price) % 1000:03}", 50, ";")

    with pytest.raises(InvalidInput, match="ambiguous"):
        read_table(content, ReadOptions(label="price"))
    assert read_table(content, ReadOptions(label="price", decimal=",")).label_values().min() >= 1000


@pytest.mark.parametrize("limit", [20, 500])
def test_a_word_among_values_is_named_and_never_makes_them_classes(limit):
    content = csv(lambda price: "ask" if price == PRICES[6] else price, 100)

    def trained(**options):
        table = read_table(
            content, ReadOptions(label="price", **options), limits=Limits(classes=limit)
        )
        return train("svm", {}, [table])

    with pytest.raises(InvalidInput, match=r"Row 7.*'ask' is not a number"):
        trained()
    assert trained(missing=("price:ask",)).report["rows"]["source_without_label"] == 1


def test_parameters_about_classes_settle_the_task_or_are_refused():
    table = as_table(X[:300], labels=np.round(4 * X[:300, 0]).clip(-6, 6))

    assert train("svm", {"class_weight": "balanced"}, [table]).task == "classification"
    with pytest.raises(InvalidInput, match="about classes"):
        train("svm", {"class_weight": "balanced"}, [table], task="regression")
    with pytest.raises(InvalidInput, match="no regression"):
        train("mkl", {}, [table], table.without_labels())
