"""Everything that can be learned about the target without its labels."""

from functools import cached_property

import numpy as np
from scipy.stats import chi2

from kernelshift.auto.candidates import Candidate, Learner
from kernelshift.auto.goal import Goal
from kernelshift.auto.multi_source import MultiSource, is_worth_trying, multi_source
from kernelshift.auto.params import AutoParams
from kernelshift.auto.rules import DEFAULT_RULES
from kernelshift.auto.sample import Sample
from kernelshift.auto.skill import BEST_OF_MANY, Skill
from kernelshift.auto.source_only import Shift, SourceOnly, accuracy
from kernelshift.auto.views import Geometry, per_domain_views, plain_views, rooted_view
from kernelshift.model.data import TrainingData
from kernelshift.model.machine import winners
from kernelshift.model.rule import class_shares
from kernelshift.parallel import map_threads
from kernelshift.shift.proportions import Mixture, em_proportions, fit_mixture, reweighted

# Fewer target rows than this say nothing reliable about its distribution.
MIN_TARGET_ROWS = 20
# The kernel is this much narrower to see differences in shape, beyond those in mean and spread.
FINE_DETAIL = 8
# Without these, few rows of overlapping classes often yield the estimate that a class is gone.
PRIOR_ROWS = 10


class Evidence:
    """Each part is computed when a decision first needs it, so an unshifted target costs little."""

    def __init__(
        self, data: TrainingData, sample: Sample, params: AutoParams, rng: np.random.Generator
    ) -> None:
        """The source-only model is trained on `data`; all else uses the sample."""
        self.data, self.sample, self.params = data, sample, params
        self.seed = int(rng.integers(2**31))
        self.goal = Goal.of(data, params)
        self.stated_shares = None
        if params.target_proportions:
            self.stated_shares = class_shares(params.target_proportions, data.classes.tolist())
        self.plain = [Geometry.of(view, sample.data) for view in plain_views(sample.data)]
        self.rooted = Geometry.of(rooted_view(), sample.data)
        self.shift: Shift = "none"
        if self.has_enough_rows and self.mixture.z >= DEFAULT_RULES.shift_z:
            self.shift = "far" if self.mixture.distance > DEFAULT_RULES.max_distance else "near"
        # Under shift, the model to fall back on is one that a user would have trained.
        views = (
            [*self.plain, self.rooted] if self.shift == "none" and not params.gamma else self.plain
        )
        self.source_only = SourceOnly.fit(
            data, sample, views, params, self.goal, rng, shift=self.shift
        )

    @property
    def has_enough_rows(self) -> bool:
        return len(self.sample.target_rows) >= MIN_TARGET_ROWS

    @cached_property
    def unadapted(self) -> Candidate:
        """What the source-only model says, which is right if only the inputs have shifted."""
        return self._as_candidate("source_only", self.source_only)

    @cached_property
    def rescaled_model(self) -> SourceOnly:
        """The source-only model on columns that each domain standardises by its own statistics."""
        rng, views = np.random.default_rng(self.seed), self.per_domain[:1]
        return SourceOnly.fit(
            self.data, self.sample, views, self.params, self.goal, rng, shift="near"
        )

    @cached_property
    def rescaled(self) -> Candidate:
        return self._as_candidate("per_domain", self.rescaled_model)

    @cached_property
    def estimated_shares(self) -> np.ndarray:
        return em_proportions(self.unadapted.probabilities, self.sample.source_shares, PRIOR_ROWS)

    @cached_property
    def new_shares(self) -> Candidate:
        """The same for the estimated shares, which is right if only those have shifted."""
        return Candidate("new_shares", reweighted(self.unadapted.probabilities, self.share_ratios))

    @property
    def share_ratios(self) -> np.ndarray:
        """The target's class shares over the source's."""
        stated = self.stated_shares
        return self._ratios(self.estimated_shares if stated is None else stated)

    @cached_property
    def shares_p_value(self) -> float:
        """A likelihood ratio test of equal class shares. Both samples add noise."""
        data = self.sample.data
        ratio = 2 * np.log(self.unadapted.probabilities @ self._ratios(self.estimated_shares)).sum()
        return float(chi2.sf(ratio / (1 + len(data.y_target) / len(data.y)), data.n_classes - 1))

    @cached_property
    def mixture(self) -> Mixture:
        """In the plain view that shows a shift most clearly."""
        return max((self._mixture(each.K) for each in self.plain), key=lambda fit: fit.z)

    @cached_property
    def rescaled_z(self) -> float:
        """What remains of the shift once each domain is standardised on its own."""
        if not self.per_domain:
            return np.inf
        return self._mixture(self.per_domain[0].narrowed(FINE_DETAIL).K).z

    @cached_property
    def skill(self) -> Skill:
        """Of the source-only model, on held-out source rows."""
        scores, y, weight = self.source_only.held_out
        return Skill.of(self.source_only.calibration.probabilities(scores), y, weight)

    @property
    def overlap(self) -> float:
        return self.skill.overlap

    @cached_property
    def is_learnable(self) -> bool:
        skill = Skill(self.overlap, BEST_OF_MANY * self.skill.error).or_by_repeats(self.data)
        return not skill.is_unproven and bool(np.isfinite(skill.error))

    @cached_property
    def handicap(self) -> float:
        """How much accuracy the candidates lack because they learn from a sample of the source."""
        model = self.source_only
        return max(accuracy(model.held_out) - accuracy(model.chosen.held_out), 0.0)

    @cached_property
    def per_domain(self) -> list[Geometry]:
        data = self.sample.data
        return map_threads(lambda view: Geometry.of(view, data), per_domain_views(data))

    @cached_property
    def learners(self) -> list[Learner]:
        narrowing = self.source_only.chosen.narrowing
        geometries = (*self.plain, self.rooted, *self.per_domain)
        return [Learner(each.narrowed(narrowing), self.sample) for each in geometries]

    @cached_property
    def candidates(self) -> list[Candidate]:
        by_view = map_threads(lambda each: each.candidates(self.stated_shares), self.learners)
        return [candidate for candidates in by_view for candidate in candidates]

    @cached_property
    def multi_source(self) -> MultiSource | None:
        if not is_worth_trying(self.sample.data):
            return None
        return multi_source(self.sample, self.source_only.chosen, np.random.default_rng(self.seed))

    def _ratios(self, shares: np.ndarray) -> np.ndarray:
        """Half a row of each class is added, as no sample shows that a class is gone for good."""
        rows = len(self.sample.target_rows)
        return (rows * shares + 0.5) / (rows * self.sample.source_shares + 0.5)

    def _as_candidate(self, name: str, model: SourceOnly) -> Candidate:
        scores = model.machine.scores(self.sample.X_target)
        chosen = None if self.goal.is_weighted else winners(scores)
        probabilities = model.calibration.probabilities(scores, chosen)
        return Candidate(name, probabilities, accuracy(model.held_out))

    def _mixture(self, K: np.ndarray) -> Mixture:
        data = self.sample.data
        rng = np.random.default_rng(self.seed)
        return fit_mixture(K, data.y, data.n_classes, rng, data.weight)
