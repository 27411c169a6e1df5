"""How scores become labels, and moving that decision to a threshold."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic.dataclasses import dataclass

from kernelshift.errors import InvalidInput
from kernelshift.model.calibration import Calibration, HeldOut
from kernelshift.params import Label, Params
from kernelshift.tables import align_labels


@dataclass(frozen=True)
class Rule:
    """The label is always the class with the best score. This says what that amounts to."""

    kind: Literal["largest_probability", "class_weight", "threshold"] = "largest_probability"
    positive: Label | None = None
    threshold: float | None = None
    """For two classes with a moved decision: the probability from which `positive` is chosen."""


def class_number(label: Any, classes: Sequence[Any], parameter: str) -> int:
    """Where `label` is in `classes`. JSON's keys are text, so "1" finds the class 1."""
    known = list(classes)
    if label not in known:
        label = align_labels(np.array([label], object), tuple(known))[0]
    if label not in known:
        raise InvalidInput(f"{parameter} names {label!r}, but the classes are {known}.")
    return known.index(label)


def per_class(
    values: dict[Any, float], classes: Sequence[Any], parameter: str, default: float
) -> np.ndarray:
    """A parameter that maps labels to numbers, in the order of `classes`."""
    ordered = np.full(len(classes), default)
    for label, value in values.items():
        ordered[class_number(label, classes, parameter)] = value
    return ordered


def class_shares(values: dict[Any, float], classes: Sequence[Any]) -> np.ndarray:
    """`target_proportions` in the order of `classes`, summing to 1."""
    shares = per_class(values, classes, "target_proportions", default=np.nan)
    unstated = np.isnan(shares)
    if unstated.any():
        shares[unstated] = max(0, 1 - np.nansum(shares)) / unstated.sum()
    if not shares.sum() > 0:
        raise InvalidInput("target_proportions must give some class a share above zero.")
    return shares / shares.sum()


def check_classes(params: Params, classes: Sequence[Any]) -> None:
    """Refuse parameters that do not fit these classes."""
    if len(classes) < 2:
        raise InvalidInput(
            f"Training needs at least two classes, but the labels hold one class: {list(classes)}."
        )
    if isinstance(params.class_weight, dict):
        per_class(params.class_weight, classes, "class_weight", default=1.0)
    if proportions := getattr(params, "target_proportions", None):
        class_shares(proportions, classes)
    if params.positive is not None:
        class_number(params.positive, classes, "positive")
    if len(classes) > 2 and (params.positive is not None or sets_threshold(params)):
        raise InvalidInput(
            f"positive, threshold and target_recall are for two classes; there are {len(classes)}."
            " Use class_weight to favour a class."
        )


def sets_threshold(params: Params) -> bool:
    return params.threshold is not None or params.target_recall is not None


def decide(
    params: Params,
    classes: Sequence[Label],
    calibration: Calibration,
    held_out: HeldOut,
    weighted: bool,
) -> tuple[Rule, float]:
    """The rule, and the score at which it divides two classes."""
    if not (weighted or sets_threshold(params)):
        return Rule(), 0.0
    if len(classes) > 2:
        return Rule("class_weight"), 0.0
    positive = 1 if params.positive is None else class_number(params.positive, classes, "positive")
    cut = 0.0
    if params.threshold is not None:
        cut = calibration.score_at(params.threshold if positive else 1 - params.threshold)
    elif params.target_recall is not None:
        scores, y, weight = held_out
        sign, members = (1 if positive else -1), y == positive
        if not members.any():
            raise InvalidInput(f"target_recall needs source rows of class {classes[positive]!r}.")
        margins, weight = sign * scores[members], weight[members]
        last = np.quantile(-margins, params.target_recall, weights=weight, method="inverted_cdf")
        cut = -sign * (float(last) + 1e-9)
    threshold = params.threshold or float(calibration.probabilities(np.array([cut]))[0, positive])
    kind: Any = "threshold" if sets_threshold(params) else "class_weight"
    return Rule(kind, classes[positive], threshold), cut
