"""The threshold that gives a sliding-window MMD a chosen run length on independent rows.

As in Cobb et al. (2022), streams are simulated from the reference, and each window is compared
with the rest of it. The streams here walk around the shuffled reference in strides. With a prime
number of rows, every stride visits each row once, and the sums that all windows of all strides
need are two matrix products, whatever the window's length.
"""

from bisect import bisect_left

import numpy as np

STEPS_RANGE = (400_000, 4_000_000)
WANTED_ALARMS = 400
# With fewer simulated alarms than this, extending the curve is more accurate than counting them.
FEWEST_ALARMS = 80
# A window that slides by its own length has about this many independent chances to alarm.
LOOKS_PER_WINDOW = 6


def alarm_threshold(
    K: np.ndarray, window: int, run_length: float, rng: np.random.Generator
) -> float:
    """The unbiased MMD^2 that a window exceeds after `run_length` rows on average.

    K is the kernel matrix of the reference. The rows that first fill the window count.
    """
    steps = int(np.clip(WANTED_ALARMS * run_length, *STEPS_RANGE))
    sums = simulated_window_sums(K, window, steps, rng)
    curve = _RunLengths(sums, window)
    reach = sums.size / FEWEST_ALARMS
    level = curve.level(min(run_length, reach))
    if run_length > reach:  # Far out, the logarithm of the run length grows linearly.
        level += (level - curve.level(reach / 10)) * np.log10(run_length / reach)
    # A real window is compared with the whole reference, and not with the rest of it.
    size = len(K)
    return level / (window * (window - 1)) * (1 + window / size) / (1 - window / size)


def simulated_run_length(run_length: float, freedom: float, window: int, size: int) -> float:
    """What simulated streams must reach for real ones to reach `run_length` on average."""
    unlucky = run_length / _luck_factor(freedom, window, size, run_length)
    # Part of a real window's distance is the reference's own error, which stays put. So real
    # streams take fewer fresh chances to alarm. The size of this allowance is measured.
    return window + (unlucky - window) / (1 + min(window / size, 0.2))


def _luck_factor(freedom: float, window: int, size: int, run_length: float) -> float:
    """How much longer runs are, averaged over references, than the average alarm rate says.

    A reference whose mean happens to be near the truth has few alarms and very long runs. In a
    chi-squared model with `freedom` degrees, this is E[p] E[1/p] for its chance p of an alarm.
    """
    from scipy.special import chdtri, chndtr  # It would slow the service's start.

    freedom, ratio = float(np.clip(freedom, 1, 1000)), window / size
    level = (1 + ratio) * chdtri(freedom, window / (LOOKS_PER_WINDOW * run_length))
    errors = ratio * chdtri(freedom, (np.arange(100) + 0.5) / 100)
    chances = np.maximum(1 - chndtr(level, freedom, errors), 1e-14)
    return float(chances.mean() * (1 / chances).mean())


def simulated_window_sums(
    K: np.ndarray, window: int, steps: int, rng: np.random.Generator
) -> np.ndarray:
    """Sums of the centred kernel over each window's pairs of rows, one circular stream a row."""
    size = next(n for n in range(len(K), 1, -1) if all(n % k for k in range(2, int(n**0.5) + 1)))
    strides = np.arange(1, size // 2 + 1)[: -(-steps // size)]
    position = np.arange(size)
    visits = strides[:, None] * position % size
    ahead = np.zeros((len(strides), size), np.float32)
    np.put_along_axis(ahead, visits[:, 1:window], 1, axis=1)
    behind = ahead[:, -position]

    streams = []
    for _ in range(np.clip(round(steps / visits.size), 1, 200)):
        order = rng.permutation(len(K))[:size]
        H = centred(K[order].take(order, axis=1))
        # by_offset[d, i] is the kernel between the rows i and i + d.
        windows = np.lib.stride_tricks.sliding_window_view(np.hstack([H, H]), size, axis=1)
        by_offset = windows[position, position].T
        entering = np.take_along_axis(behind @ by_offset, visits, axis=1)
        leaving = np.take_along_axis(ahead @ by_offset, visits, axis=1)
        changes = np.roll(entering, -window, axis=1) - leaving
        sums = 2 * np.cumsum(changes, axis=1)
        # Around a whole circle the windows hold each pair at lag j exactly window - j times.
        by_lag = by_offset.sum(axis=1)[visits[:, 1:window]]
        mean = 2 * by_lag @ np.arange(window - 1, 0, -1, dtype=np.float32) / size
        streams.append(sums + (mean - sums.mean(axis=1))[:, None])
    return np.concatenate(streams)


def centred(K: np.ndarray) -> np.ndarray:
    """Zero diagonal and zero row sums. The MMD^2 of a split is then a multiple of one block sum."""
    size = len(K)
    K = K.copy()
    np.fill_diagonal(K, 0)
    sums = K.sum(axis=1, dtype=np.float64)
    effects = (sums / (size - 2) - sums.sum() / (2 * (size - 1) * (size - 2))).astype(K.dtype)
    K -= effects
    K -= effects[:, None]
    np.fill_diagonal(K, 0)
    return K


class _RunLengths:
    """Average run lengths at any level, counted from simulated streams."""

    def __init__(self, streams: np.ndarray, window: int) -> None:
        from scipy.ndimage import maximum_filter1d  # It would slow the service's start.

        self.window = window
        recent = maximum_filter1d(streams, window, axis=1, mode="wrap", origin=(window - 1) // 2)
        self.now = np.sort(streams, axis=None)
        self.before = np.sort(recent, axis=None)
        self.through = np.sort(np.maximum(np.roll(recent, 1, axis=1), streams), axis=None)

    def at(self, level: np.floating) -> float:
        first, before, through = (
            np.searchsorted(values, level, "right") / len(values)
            for values in (self.now, self.before, self.through)
        )
        # Fill the window, survive one more, and then meet a constant hazard.
        lasting = before**2 / max(before - through, 1e-12) if before else 0
        return float(self.window * (1 + (first + before) / 2) + lasting)

    def level(self, run_length: float) -> float:
        return float(self.now[bisect_left(self.now, run_length, hi=len(self.now) - 1, key=self.at)])
