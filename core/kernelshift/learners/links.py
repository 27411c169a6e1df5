"""The scale on which numeric labels are learned: as they are, by their root or by their logarithm.

Prices and counts vary by factors, and their errors grow with them. On a curved scale such effects
add up, and the largest labels no longer decide the whole fit.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from kernelshift.arrays import dense
from kernelshift.learners.data import TrainingData
from kernelshift.learners.mix import MAX_FEATURES, features
from kernelshift.learners.mix.members import Rows
from kernelshift.model.scorer import Scorer
from kernelshift.model.values import ValueHead, extended
from kernelshift.parallel import map_threads

Curve = Literal["linear", "root", "logarithm"]
OFFSET = 0.1
"""This share of the mean label is added before a root or a logarithm, to keep zero near."""
WILD = 3.0
"""An error is wild beyond this many times the size that nine in ten stay under."""
PILOT_ROWS, PILOT_RAMPS = 4000, 400
KNOTS, DRAWS = 65, 200


@dataclass(frozen=True)
class Link:
    """Labels go along the curve, and then lose `centre` and are divided by `spread`."""

    curve: Curve = "linear"
    offset: float = 0.0
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, curve: Curve, y: np.ndarray, weight: np.ndarray) -> "Link":
        """The link under which these labels have a mean of 0 and a variance of 1."""
        link = cls(curve, OFFSET * float(np.average(y, weights=weight)))
        return link.standardising(link.scores(y), weight)

    def standardising(self, scores: np.ndarray, weight: np.ndarray) -> "Link":
        centre = np.average(scores, weights=weight)
        spread = np.sqrt(np.average(np.square(scores - centre), weights=weight)) or 1.0
        return replace(self, centre=self.centre + centre * self.spread, spread=spread * self.spread)

    def scores(self, y: np.ndarray) -> np.ndarray:
        if self.curve != "linear":
            y = (np.sqrt if self.curve == "root" else np.log)(y + self.offset)
        return (y - self.centre) / self.spread

    def labels(self, scores: np.ndarray) -> np.ndarray:
        z = scores * self.spread + self.centre
        if self.curve == "linear":
            return z
        return (z * np.abs(z) if self.curve == "root" else np.exp(z)) - self.offset

    def head(
        self, scores: np.ndarray, y: np.ndarray, least: float | None, others: Any = ()
    ) -> ValueHead:
        """The head that gives the mean label at each score, from held-out scores of the labels y.

        The label at a score is only the median, so it is averaged over the errors (Duan, 1983).
        The curve reaches as far as y and any `others` do, and goes straight on from there.
        """
        z = self.scores(y)
        reach = np.concatenate([z, [-1, 1], self.scores(np.asarray(others))])
        knots = np.linspace(
            np.nanmin(reach), np.nanmax(reach), 2 if self.curve == "linear" else KNOTS
        )
        errors = np.quantile(tamed(z - scores), (np.arange(DRAWS) + 0.5) / DRAWS)
        curve = np.array([knots, self.labels(knots[:, None] + errors).mean(axis=1)])
        # Wild errors count in the mean, as far as they are more than a few accidents.
        misses = y - np.interp(scores, *(curve := extended(curve)))
        bias = misses.mean() * max(0, 1 - 4 * misses.var() / len(y) / (misses.mean() ** 2 or 1))
        if self.curve == "linear":
            curve[1] += bias
        elif bias:
            curve[1] *= max(1 + bias / (y - misses).mean(), 0.1)
        return ValueHead(curve, least)


def tamed(errors: np.ndarray) -> np.ndarray:
    """The errors with the wild ones pulled in, as under Huber's loss."""
    middle = np.median(errors)
    sizes = np.abs(errors - middle)
    # Where nine labels in ten are the same, the others are the signal and not accidents.
    usual = max(
        np.quantile(sizes, 0.9, method="lower"), np.quantile(sizes, 0.99, method="lower") / 10
    )
    return errors.clip(middle - WILD * usual, middle + WILD * usual) if usual else errors


def linked(data: TrainingData, rng: np.random.Generator) -> tuple[Link, TrainingData]:
    """The link that suits a quick additive model best, and the data on its scale, tamed."""
    few = dense(data.X[:: 1 + len(data.y) // 500, :MAX_FEATURES])
    indicators = data.encoder.indicators[:MAX_FEATURES] | features.is_binary(few)
    ramps = features.ramps(few, indicators, int(np.clip(PILOT_RAMPS / few.shape[1], 1, 8)))
    sample = Rows.of(data, few, PILOT_ROWS, 1 / data.weight.mean(), rng)
    assert sample.values is not None
    y, is_out = sample.values, sample.folds >= 0

    def trial(curve: Curve) -> tuple[float, Link, np.ndarray]:
        link = Link.of(curve, data.values, data.weight)
        z = link.scores(y)
        # Wild labels bend the first fit, but it does show which ones they are.
        fitted = np.median(z) + np.zeros(len(z))
        for _ in range(2):
            pilot = replace(sample, values=fitted + tamed(z - fitted)).linear(ramps)
            fitted = pilot.term.evaluate(sample.X)[:, 0] + pilot.bias
        head = link.head(pilot.held_out[:, 0], y[is_out], data.least)
        misses = head.scores(pilot.held_out) - y[is_out]
        everywhere = Scorer((pilot.term,), pilot.bias).scores(data.X, ValueHead().scores)
        return float(np.abs(misses).mean() * misses.std()), link, everywhere

    can_curve = data.least is not None and data.values.any()
    curves: list[Curve] = ["linear", "root", "logarithm"] if can_curve else ["linear"]
    _, link, fitted = min(map_threads(trial, curves), key=lambda found: found[0])
    z = link.scores(data.values)
    z = fitted + tamed(z - fitted)
    final = link.standardising(z, data.weight)
    return final, replace(data, values=final.scores(link.labels(z)))
