"""The adapted candidates: in each view, a first guess under some constraint, then self-training."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernelshift.adapt import contrasts
from kernelshift.auto.ridge import Ridge, Scores, indicators
from kernelshift.auto.sample import Sample
from kernelshift.auto.self_training import SelfTraining
from kernelshift.auto.views import Geometry

CONDITIONAL_ROUNDS = 5


@dataclass(frozen=True)
class Candidate:
    name: str
    probabilities: np.ndarray
    """For the sample's target rows. A labelled row's come from a fit that did not see its label."""
    source_accuracy: float | None = None
    """On held-out source rows."""
    is_per_domain: bool = False
    is_modest: bool = False
    """Whether it assumes nothing about the target's class shares."""


@dataclass(eq=False)
class Learner:
    """The two matrix inverses of one view, which all its candidates share."""

    geometry: Geometry
    sample: Sample

    @cached_property
    def ridge(self) -> Ridge:
        data = self.sample.data
        return Ridge(self.geometry.K, data.y, data.weight, data.n_classes)

    @cached_property
    def self_training(self) -> SelfTraining:
        return SelfTraining(self.geometry, self.sample.data.y, self.sample.data.n_classes)

    def candidates(self, stated_shares: np.ndarray | None) -> list[Candidate]:
        """These use no target labels."""
        data, view = self.sample.data, self.geometry.view
        plain, n_target = self.ridge.plain(), len(data.y_target)
        shares = stated_shares
        if shares is None:
            # A shifted model exaggerates the change in shares, so go halfway.
            predicted = indicators(plain.target.argmax(axis=1), data.n_classes).mean(axis=0)
            shares = (predicted + self.sample.source_shares) / 2
        starts = {"unconstrained": plain}
        if shares[data.y].any():
            E = contrasts.reweighted(data.y, data.weight, shares, n_target)
            starts["reweighted"] = self._conditional(E)
        if stated_shares is None:
            starts["marginal"] = self._conditional(contrasts.marginal(data.weight, n_target))
        return [
            Candidate(
                f"{view.name}/{name}",
                self.self_training.run(scores.target, stated_shares),
                np.average(scores.source.argmax(axis=1) == data.y, weights=data.weight),
                is_per_domain=view.is_per_domain,
                is_modest=name == "unconstrained" and not view.is_per_domain,
            )
            for name, scores in starts.items()
        ]

    def _conditional(self, first: np.ndarray) -> Scores:
        """From a fit under the constraint `first`, match each class's mean until labels settle."""
        scores = self.ridge.constrained(first)
        for _ in range(CONDITIONAL_ROUNDS):
            labels = scores.target.argmax(axis=1)
            # Both sides are grouped by prediction, or the errors in one would look like shift.
            E = contrasts.conditional(scores.source.argmax(axis=1), self.sample.data.weight, labels)
            if not E.shape[1]:
                break
            scores = self.ridge.constrained(E)
            if np.array_equal(scores.target.argmax(axis=1), labels):
                break
        return scores
