"""What the labels should maximise, as the utility of a right answer on each class."""

from dataclasses import dataclass

import numpy as np

from kernelshift.learners.data import TrainingData, balancing_weights
from kernelshift.params import AutoParams, Metric, class_number, class_shares

RARE_SHARE = 0.05


@dataclass(frozen=True)
class Goal:
    """What the user asks of the labels, or has stated about the target."""

    metric: Metric
    class_weight: np.ndarray
    """The user's own, beyond what the metric implies."""
    positive: int
    """The number of the class whose F1 counts, if there are two."""
    has_rare_class: bool
    is_switched: bool = False
    """Whether the metric became balanced accuracy without the user asking for it."""
    stated_shares: np.ndarray | None = None
    """The target's class shares."""

    @classmethod
    def of(cls, data: TrainingData, params: AutoParams) -> "Goal":
        totals = np.bincount(data.y, data.weight, data.n_classes)
        metric = params.metric
        class_weight = data.class_weight
        if params.class_weight == "balanced":
            metric, class_weight = metric or "balanced_accuracy", np.ones(data.n_classes)
        is_rare = data.n_classes == 2 and 0 < totals.min() < RARE_SHARE * totals.sum()
        is_switched = bool(is_rare) and metric is None and not params.class_weight
        metric = metric or ("balanced_accuracy" if is_switched else "accuracy")
        positive = data.n_classes - 1
        if params.positive is not None:
            positive = class_number(params.positive, data.classes.tolist(), "positive")
        stated = params.target_proportions
        shares = class_shares(stated, data.classes.tolist()) if stated else None
        return cls(metric, class_weight, positive, bool(is_rare), is_switched, shares)

    @property
    def is_weighted(self) -> bool:
        return self.metric != "accuracy" or bool(np.ptp(self.class_weight))

    def training_weights(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """What an error on one of these rows costs, for each class."""
        if self.metric == "accuracy":
            return self.class_weight
        return self.class_weight * balancing_weights(y, weight, len(self.class_weight))

    def utility(self, probabilities: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
        """Each class's utility. The best label has the largest `probabilities * utility`."""
        count, n_classes = probabilities.shape
        weight = np.ones(count) if weight is None else weight / weight.mean()
        shares = (weight @ probabilities + 1 / n_classes) / (count + 1)
        utility = np.ones(n_classes)
        if self.metric == "balanced_accuracy":
            utility = 1 / shares
        elif self.metric == "f1":
            # A class's F1 is highest when it is chosen from half that F1 up (Lipton et al. 2014).
            order = np.argsort(-probabilities, axis=0)
            found = np.cumsum(np.take_along_axis(probabilities, order, 0) * weight[order], axis=0)
            best = (2 * found / (np.cumsum(weight[order], axis=0) + count * shares)).max(axis=0)
            cut = np.clip(best / 2, 1e-3, 0.5)
            utility = (1 - cut) / cut
            if n_classes == 2:
                utility[1 - self.positive] = 1
        utility = utility * self.class_weight
        return utility / (utility @ shares)

    def labels(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities * self.utility(probabilities)).argmax(axis=1)
