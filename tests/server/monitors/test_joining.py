"""The join of outcomes and answers, against the rule as the manual words it."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelshift_server.monitors.joining import EARLY, join
from kernelshift_server.monitors.log import entries

STEP = EARLY // 3
"""The time from one event to the next."""
EVENTS = st.lists(st.tuples(st.sampled_from(["answers", "outcomes"]), st.sampled_from("abc")))


def by_the_rule(events):
    """For each answer that has an outcome, the number of that outcome."""
    joined = {}
    for told, (kind, name) in enumerate(events):
        answers = [at for at, event in enumerate(events) if event == ("answers", name)]
        earlier, soon = [a for a in answers if a < told], [a for a in answers if a <= told + 3]
        if kind == "outcomes" and (chosen := earlier[-1:] or soon[:1]):
            joined[chosen[0]] = told
    return joined


@settings(max_examples=200)
@given(EVENTS, st.integers(1, 3))
def test_any_order_of_events_in_any_files(events, files):
    segments = []
    for kind in ("answers", "outcomes"):
        own = np.flatnonzero([each == kind for each, _ in events])
        for numbers in filter(len, (own[first::files] for first in range(files))):
            names = pa.array([events[number][1] for number in numbers])
            table = entries(names, numbers * STEP, numbers.astype(float))
            segments.append(SimpleNamespace(kind=kind, version=1, rows=len(table), table=table))

    answers, outcomes, _ = join(SimpleNamespace(read=lambda each, _: each.table), segments)

    pairs = zip(answers["value"].to_pylist(), outcomes["value"].to_pylist(), strict=True)
    assert list(pairs) == sorted(by_the_rule(events).items())
