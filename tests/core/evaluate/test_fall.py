"""By simulation, the alarm on performance keeps its false-alarm rate and finds real falls."""

import numpy as np
import pytest

from benchmarks.outcomes import ARRIVALS, first_alarm

STREAMS, ROWS = 40, 2000


@pytest.mark.parametrize("arrival", ARRIVALS)
def test_without_a_fall_alarms_are_rarer_than_asked_however_the_outcomes_come(arrival):
    alarms = [first_alarm(seed, arrival, ROWS, run_length=20_000) for seed in range(STREAMS)]
    assert sum(each is not None for each in alarms) <= STREAMS * ROWS / 20_000


@pytest.mark.parametrize("arrival", ARRIVALS)
def test_a_fall_is_found_and_dated(arrival):
    alarms = [first_alarm(seed, arrival, 3000, flipped=0.5) for seed in range(10)]
    raised, dated = np.transpose(alarms)
    assert (raised > 1500).all()
    assert np.median(np.abs(dated - 1500)) < 60
