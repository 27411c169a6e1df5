"""What the encoder could not read makes a row unfamiliar, and shows in the report."""

import io
from functools import cache

import numpy as np
import pandas as pd
import pytest

from kernelshift import load, save
from kernelshift.tables import as_table
from kernelshift.training import train


def tickets(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 5)), columns=["light", *"abcd"])
    frame[list("abcd")] = frame[list("abcd")].mask(rng.random((rows, 4)) < 0.1)
    frame["colour"] = rng.choice(["red", "blue"], rows)
    frame["note"] = [f"broke after {days} days" for days in rng.integers(30, size=rows)]
    return frame.assign(y=frame.light > 0)


@cache
def stored(with_text):
    file = io.BytesIO()
    source = tickets(1000, 0).drop(columns=[] if with_text else "note")
    save(train("svm", {}, [as_table(source, "y")]), file)
    file.seek(0)
    return load(file)


@pytest.mark.parametrize(
    ("change", "with_text"),
    [
        ({"light": None}, False),
        ({"light": None}, True),
        (dict.fromkeys("abcd"), False),
        ({"colour": "mauve"}, False),
        ({"colour": None}, False),
        ({"note": "völlig andere Wörter"}, True),
    ],
)
def test_a_gap_or_value_that_training_lacked_is_unfamiliar(change, with_text):
    rows = tickets(50, 1).assign(**change)

    assert stored(with_text).unfamiliar(rows).all()
    assert stored(with_text).unfamiliar(rows.to_dict("records")).all()


@pytest.mark.parametrize("with_text", [False, True])
def test_the_gaps_that_training_had_are_ordinary(with_text):
    assert stored(with_text).unfamiliar(tickets(9000, 1)).mean() < 0.03


def test_the_report_says_what_the_target_lacks_and_what_was_left_out():
    target = tickets(200, 1).drop(columns="y").assign(a=None)
    target.loc[:99, ["light", "colour"]] = None, "mauve"

    report = train("svm", {}, [as_table(tickets(200, 0), "y")], as_table(target)).report

    columns = {column["name"]: column for column in report["columns"]}
    assert (
        columns["light"]["missing"] == columns["colour"]["unseen"] == {"source": 0, "target": 0.5}
    )
    assert [note.split("'")[1] for note in report["notes"]] == ["a", "light", "colour"]
