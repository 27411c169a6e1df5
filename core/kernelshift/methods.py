"""The table of methods, from which the API's schema, the web form and jobs derive.

Importing it does not load the solver: fit functions are named, and loaded when a job trains.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from kernelshift.adapt.transfer_params import KMMParams, MultiSourceParams
from kernelshift.auto.params import AutoParams
from kernelshift.errors import InvalidInput
from kernelshift.mkl.algorithms import ALGORITHMS
from kernelshift.mkl.params import MKLParams
from kernelshift.model.rule import check_classes
from kernelshift.params import LMParams, MMDParams, Params, SVMParams
from kernelshift.tables import Column


@dataclass(frozen=True)
class Method:
    description: str
    params: type[Params]
    fit: str
    """Where its `FitFunction` is."""
    needs_target: bool = True
    gives_verdict: bool = False
    """Whether its report has one. If not, the checks of `auto` supply it."""
    adapts: Callable[[Any], bool] = field(default=lambda params: True)
    """Whether, with these parameters, the model learns from the target."""

    def check(
        self, params: Params, rows: int, classes: Sequence[Any], columns: Sequence[Column] = ()
    ) -> None:
        """Refuse what can be seen to fail before training. `rows` counts the source's."""
        params.check_rows(rows)
        check_classes(params, classes)
        if columns:
            params.check_columns(columns)


METHODS = {
    "auto": Method(
        "Tries several ways to adapt, and keeps the source-only model in doubt.",
        AutoParams,
        "kernelshift.auto.method:fit_auto",
        gives_verdict=True,
    ),
    "svm": Method(
        "An ordinary SVM on the source alone.",
        SVMParams,
        "kernelshift.adapt.mmd:fit_plain",
        needs_target=False,
        adapts=lambda params: params.scaling == "per_domain",
    ),
    "svm_mmd": Method(
        "An SVM whose mean scores must agree between the domains (Chen and Lengelle).",
        MMDParams,
        "kernelshift.adapt.mmd:fit_mmd",
    ),
    "lm": Method(
        "An SVM with a penalty on the difference in mean scores (Quanz and Huan).",
        LMParams,
        "kernelshift.adapt.mmd:fit_lm",
    ),
    "kmm": Method(
        "An SVM on source rows weighted to look like the target (kernel mean matching).",
        KMMParams,
        "kernelshift.adapt.kmm_svc:fit_kmm",
    ),
    "multi_ftl_svm": Method(
        "An SVM for each source, coupled to one for the target, whose labels it uses (Gao et al.).",
        MultiSourceParams,
        "kernelshift.adapt.multi_source.fitting:fit_multi_ftl",
    ),
    "mkl": Method(
        "A learned combination of kernels: bandwidths, kernel types or groups of columns.",
        MKLParams,
        "kernelshift.mkl.fitting:fit_mkl",
        adapts=lambda params: (
            params.adapt
            or ALGORITHMS[params.algorithm].reads_target
            or params.scaling == "per_domain"
        ),
    ),
}


def find_method(name: str, *, has_target: bool) -> Method:
    if name not in METHODS:
        raise InvalidInput(f"There is no method {name!r}. Use one of {list(METHODS)}.")
    if METHODS[name].needs_target and not has_target:
        others = [other for other, method in METHODS.items() if not method.needs_target]
        raise InvalidInput(f"The method {name!r} needs a `target`. These need none: {others}.")
    return METHODS[name]
