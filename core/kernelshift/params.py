"""The parameters of the SVM methods. Jobs and estimators both check theirs against these."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from kernelshift.errors import InvalidInput
from kernelshift.kernels.bandwidth import KernelName
from kernelshift.tables import Column

Label = bool | int | float | str
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
ScalingName = Literal["none", "source", "per_domain"]


class Params(BaseModel):
    """What every method takes: how errors are weighed, and how scores become labels."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    class_weight: Literal["balanced"] | dict[Label, Positive] | None = None
    """How much an error on each class costs. "balanced" makes rare classes count as much."""
    positive: Label | None = None
    """Of two classes, the one that `threshold` or `target_recall` is about; else the last."""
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


class SVMParams(Params):
    C: Positive = 1.0
    """The cost of a training error. Larger values fit the training rows more closely."""
    kernel: KernelName = "rbf"
    """How the likeness of two rows is measured."""
    gamma: Positive | None = None
    """The kernel's scale. By default, from the median distance between rows."""
    degree: Annotated[int, Field(ge=1, le=10)] = 3
    """Of the polynomial kernel."""
    coef0: NonNegative = 1.0
    """Of the polynomial kernel."""
    scaling: ScalingName = "source"
    """Standardise dense columns by the source's statistics, by each domain's own, or not."""
    tol: Annotated[float, Field(ge=1e-12, le=0.5)] = 1e-3
    """The solver's tolerance, in units of the score."""


class MMDParams(SVMParams):
    constraint: Literal["marginal", "reweighted", "conditional"] = "marginal"
    """Which mean scores must agree between the domains: those of all rows, those of all rows
    with the source weighted to the target's class shares, or those of each class."""
    strength: Annotated[float, Field(ge=0, le=1)] = 1.0
    """1 enforces the constraint, 0 ignores it, and values between penalise its violation."""
    penalty: Positive | None = None
    """In place of `strength`: the weight lambda of the squared violation."""
    graph: NonNegative = 0.0
    """How strongly neighbouring rows must score alike; 1 is a usual value."""
    target_proportions: dict[Label, NonNegative] | None = None
    """The target's class shares, for the re-weighted constraint. Estimated if not given."""


class LMParams(SVMParams):
    strength: Annotated[float, Field(ge=0, lt=1)] = 0.9
    """The share of the difference between the domains' means that the kernel loses."""
    penalty: Positive | None = None
    """In place of `strength`: the weight lambda of the squared difference in mean scores."""
