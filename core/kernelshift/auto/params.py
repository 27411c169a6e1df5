"""The parameters of `auto`. The service imports this without loading the solver."""

from typing import Literal

from kernelshift.kernels.bandwidth import KernelName
from kernelshift.params import Label, NonNegative, Params, Positive

Metric = Literal["accuracy", "balanced_accuracy", "f1"]


class AutoParams(Params):
    metric: Metric | None = None
    """What the labels should maximise. By default accuracy, or balanced accuracy if one of two
    classes is under 5% of the source. With more than two classes, f1 is their mean F1."""
    target_proportions: dict[Label, NonNegative] | None = None
    """The target's class shares, if you know them."""
    C: Positive | None = None
    """The cost of a training error. Chosen by cross-validation if not given."""
    kernel: KernelName = "rbf"
    gamma: Positive | None = None
    """The kernel's scale. Chosen by cross-validation if not given."""

    @property
    def uses_target_labels(self) -> bool:
        return True
