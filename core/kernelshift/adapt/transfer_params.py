"""The parameters of kernel mean matching and of the multi-source SVM."""

from typing import Annotated, Literal

from pydantic import Field

from kernelshift.params import Positive, SVMParams


class KMMParams(SVMParams):
    max_weight: Annotated[float, Field(ge=1, le=1e6)] = 10.0
    """The largest weight that kernel mean matching may give a source row (Huang's B)."""
    weight_slack: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """How far the mean of those weights may be from 1 (Huang's epsilon)."""


class MultiSourceParams(KMMParams):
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
