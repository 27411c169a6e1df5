"""The table of methods, from which the API's schema, the web form and jobs derive.

Importing it does not load the solver: learners are named, and loaded when a job trains.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kernelshift.errors import InvalidInput
from kernelshift.methods.mkl import ALGORITHMS
from kernelshift.methods.mkl.params import MKLParams
from kernelshift.params import (
    AutoParams,
    KMMParams,
    LMParams,
    MMDParams,
    MultiSourceParams,
    Params,
    SVRParams,
    Task,
)


@dataclass(frozen=True)
class Method:
    description: str
    params: type[Params]
    learner: str
    """Its `Learner`, as `module:function`."""
    needs_target: bool = True
    gives_verdict: bool = False
    """Whether its report has one. If not, the checks of `auto` supply it."""
    has_regression: bool = False
    adapts: Callable[[Any], bool] = lambda params: True
    """Whether, with these parameters, the model learns from the target."""


METHODS = {
    "auto": Method(
        "A mix of kernel machines, adapted to the target only where a gain is likely.",
        AutoParams,
        "kernelshift.auto:fit_auto",
        needs_target=False,
        gives_verdict=True,
        has_regression=True,
    ),
    "svm": Method(
        "An ordinary SVM on the source alone.",
        SVRParams,
        "kernelshift.learners.svm:fit_svm",
        needs_target=False,
        has_regression=True,
        adapts=lambda params: params.scaling == "per_domain",
    ),
    "svm_mmd": Method(
        "An SVM whose mean scores must agree between the domains (Chen and Lengelle).",
        MMDParams,
        "kernelshift.methods.mmd:fit_mmd",
        has_regression=True,
        adapts=lambda params: (
            bool(params.strength or params.penalty or params.graph)
            or params.scaling == "per_domain"
        ),
    ),
    "lm": Method(
        "An SVM with a penalty on the difference in mean scores (Quanz and Huan).",
        LMParams,
        "kernelshift.methods.mmd:fit_lm",
    ),
    "kmm": Method(
        "An SVM on source rows weighted to look like the target (kernel mean matching).",
        KMMParams,
        "kernelshift.methods.kmm:fit_kmm",
        has_regression=True,
    ),
    "multi_ftl_svm": Method(
        "An SVM for each source, coupled to one for the target, whose labels it uses (Gao et al.).",
        MultiSourceParams,
        "kernelshift.methods.multi_source:fit_multi_ftl",
    ),
    "mkl": Method(
        "A learned combination of kernels: bandwidths, kernel types or groups of columns.",
        MKLParams,
        "kernelshift.methods.mkl.fitting:fit_mkl",
        adapts=lambda params: (
            params.adapt
            or ALGORITHMS[params.algorithm].reads_target
            or params.scaling == "per_domain"
        ),
    ),
}


def find_method(name: str, *, has_target: bool, task: Task | None = None) -> Method:
    if name not in METHODS:
        raise InvalidInput(f"There is no method {name!r}. Use one of {list(METHODS)}.")
    if METHODS[name].needs_target and not has_target:
        others = [other for other, method in METHODS.items() if not method.needs_target]
        raise InvalidInput(f"The method {name!r} needs a `target`. These need none: {others}.")
    if task == "regression" and not METHODS[name].has_regression:
        others = [other for other, method in METHODS.items() if method.has_regression]
        raise InvalidInput(
            f"The method {name!r} has no regression, and the labels are numeric. Use one of "
            f"{others} or, if the labels are classes, set `task` to classification."
        )
    return METHODS[name]
