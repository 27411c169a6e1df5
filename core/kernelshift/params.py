"""The methods' parameters. Jobs and estimators both check theirs against these models."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from kernelshift.errors import InvalidInput
from kernelshift.kernels.bandwidth import KernelName
from kernelshift.tables import Column, align_labels
from kernelshift.tables.task import Task

Label = bool | int | float | str
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
ScalingName = Literal["none", "source", "per_domain"]

EPSILON = 0.1
_CLASS_PARAMS = "class_weight positive threshold target_recall metric target_proportions"


class Params(BaseModel):
    """What every method takes: how errors are weighed, and how scores become labels."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    class_weight: Literal["balanced"] | dict[Label, Positive] | None = None
    """How much an error on each class costs. "balanced" makes rare classes count as much."""
    positive: Label | None = None
    """The one of two classes that `threshold` or `target_recall` is about; else the last."""
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Predict `positive` from this probability up."""
    target_recall: Annotated[float, Field(gt=0, le=1)] | None = None
    """Choose the threshold that finds this share of `positive` among held-out labelled rows."""

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if self.threshold is not None and self.target_recall is not None:
            raise ValueError("give threshold or target_recall, not both")
        return self

    @property
    def uses_target_labels(self) -> bool:
        return False

    @property
    def sets_threshold(self) -> bool:
        return self.threshold is not None or self.target_recall is not None

    @property
    def for_classes(self) -> list[str]:
        """The parameters that are set, and mean nothing for numeric labels."""
        names = [name for name in _CLASS_PARAMS.split() if getattr(self, name, None) is not None]
        return names + ["constraint"] * (getattr(self, "constraint", "marginal") != "marginal")

    @property
    def task(self) -> Task | None:
        """The task, if these parameters only suit one."""
        is_numeric = getattr(self, "epsilon", None) is not None
        return "classification" if self.for_classes else "regression" if is_numeric else None

    def check_values(self) -> None:
        """Raise InvalidInput if these parameters do not fit numeric labels."""
        if self.for_classes:
            raise InvalidInput(
                f"The parameters {self.for_classes} are about classes, and the task is regression. "
                "Leave them out, or set `task` to classification."
            )

    def check_classes(self, classes: Sequence[Any]) -> None:
        """Raise InvalidInput if these parameters do not fit the classes."""
        if getattr(self, "epsilon", None) is not None:
            raise InvalidInput("epsilon is for regression, and the task is classification.")
        if len(classes) < 2:
            raise InvalidInput(
                "Training needs at least two classes, but the labels hold one class: "
                f"{list(classes)}."
            )
        if isinstance(self.class_weight, dict):
            per_class(self.class_weight, classes, "class_weight", default=1.0)
        if proportions := getattr(self, "target_proportions", None):
            class_shares(proportions, classes)
        if self.positive is not None:
            class_number(self.positive, classes, "positive")
        if len(classes) > 2 and (self.positive is not None or self.sets_threshold):
            raise InvalidInput(
                "positive, threshold and target_recall are for two classes; there are "
                f"{len(classes)}. Use class_weight to favour a class."
            )

    def check_rows(self, rows: int) -> None:
        """Raise InvalidInput if the method, with these parameters, cannot take so many rows."""

    def check_columns(self, columns: Sequence[Column]) -> None:
        """Raise InvalidInput if these parameters name columns that are not among the features."""

    @classmethod
    def checked(cls, values: dict[str, Any]) -> Self:
        """Validate, with each fault named in one InvalidInput."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, fault['loc'])) or 'params'}: {fault['msg']}"
                if fault["type"] != "extra_forbidden"
                else f"{fault['loc'][0]} is unknown; the parameters are {list(cls.model_fields)}"
                for fault in error.errors()
            )
            raise InvalidInput(f"Invalid parameters. {'; '.join(faults)}.") from None


class DecisionParams(Params):
    """What can change without training."""

    target_proportions: dict[Label, NonNegative] | None = None
    """The class shares to expect from now on."""


class SVMParams(Params):
    C: Positive = 1.0
    """The cost of a training error. Larger values fit the training rows more closely."""
    kernel: KernelName = "rbf"
    """How the similarity of two rows is measured."""
    gamma: Positive | None = None
    """The kernel's scale. By default, from the median distance between rows."""
    degree: Annotated[int, Field(ge=1, le=10)] = 3
    """The degree of the polynomial kernel."""
    coef0: NonNegative = 1.0
    """The constant term of the polynomial kernel."""
    scaling: ScalingName = "source"
    """Standardise dense columns by the source's statistics, by each domain's own, or not."""
    tol: Annotated[float, Field(ge=1e-12, le=0.5)] = 1e-3
    """The solver's tolerance, in units of the score."""


class SVRParams(SVMParams):
    """The parameters of an SVM that also takes numeric labels."""

    epsilon: NonNegative | None = None
    """For regression, the error that costs nothing: by default 0.1 of the labels' standard
    deviation, in which unit `C` and `tol` are too."""


class MMDParams(SVRParams):
    constraint: Literal["marginal", "reweighted", "conditional"] = "marginal"
    """Which mean scores must agree between the domains: those of all rows, those of all rows
    with the source weighted to the target's class shares, or those of each class."""
    strength: Annotated[float, Field(ge=0, le=1)] = 1.0
    """1 enforces the constraint, 0 ignores it, and values between penalise its violation."""
    penalty: Positive | None = None
    """The weight lambda of the squared violation, in place of `strength`."""
    graph: NonNegative = 0.0
    """How strongly neighbouring rows must score alike; 1 is a usual value."""
    target_proportions: dict[Label, NonNegative] | None = None
    """The target's class shares, for the re-weighted constraint. Estimated if not given."""


class LMParams(SVMParams):
    strength: Annotated[float, Field(ge=0, lt=1)] = 0.9
    """The share of the difference between the domains' means that the kernel loses."""
    penalty: Positive | None = None
    """The weight lambda of the squared difference in mean scores, in place of `strength`."""


class MatchingParams(SVMParams):
    max_weight: Annotated[float, Field(ge=1, le=1e6)] = 10.0
    """The largest weight that kernel mean matching may give a source row (Huang's B)."""
    weight_slack: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """How far the mean of those weights may be from 1 (Huang's epsilon)."""


class KMMParams(MatchingParams, SVRParams):
    pass


class MultiSourceParams(MatchingParams):
    C_target: Positive | None = None
    """The cost of an error on a labelled target row. By default ten times `C`, the sources'."""
    coupling: Annotated[float, Field(ge=0, le=1e8)] | None = None
    """How closely the target's SVM and the sources' must agree (Gao's lambda); 0 is not at all.
    By default 100 for an RBF kernel, and lower if enough labelled target rows show that to be
    better."""
    own_biases: bool | None = None
    """Give each domain a bias of its own. By default, only with the linear kernel."""
    search: bool = False
    """Choose `C`, `C_target` and `coupling` by cross-validation on the labelled target rows,
    starting from the values given."""
    kmm_share: Annotated[float, Field(ge=0, le=1)] = 0.25
    """How much of a source row's weight comes from kernel mean matching. The rest is even."""
    compress: bool | Literal["auto"] = "auto"
    """Train on each class's extreme points alone (AESVM). "auto" does where it saves time."""
    compress_tol: Annotated[float, Field(ge=1e-9, le=0.1)] = 3e-5
    """How closely those points must represent the others. Larger keeps fewer, less exactly."""

    @property
    def uses_target_labels(self) -> bool:
        return True


Metric = Literal["accuracy", "balanced_accuracy", "f1"]
TextMode = Literal["auto", "words", "meaning"]


class AutoParams(Params):
    metric: Metric | None = None
    """What the labels should maximise. By default accuracy, or balanced accuracy if one of two
    classes is under 5% of the source. With more than two classes, f1 is their mean F1."""
    target_proportions: dict[Label, NonNegative] | None = None
    """The target's class shares, if you know them."""
    C: Positive | None = None
    """The cost of a training error. This, `kernel` or `gamma` selects a single SVM in place of the
    mix, and cross-validation chooses the others."""
    kernel: KernelName | None = None
    """That SVM's kernel, which is RBF by default."""
    gamma: Positive | None = None
    """Its kernel's scale."""
    text: TextMode = "auto"
    """How text columns are read. "auto" adds a sentence model to the words where it can,
    "meaning" fails where it cannot, and "words" never does."""

    @property
    def selects_svm(self) -> bool:
        return bool(self.C or self.kernel or self.gamma)

    @property
    def fixes_kernel(self) -> bool:
        return self.kernel not in (None, "rbf") or self.gamma is not None

    @property
    def uses_target_labels(self) -> bool:
        return True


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
