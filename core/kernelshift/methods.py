"""The table of methods, from which the API's schema, the web form and jobs derive.

Importing it does not load the solver: estimators are named, and loaded when a job trains.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

from kernelshift.adapt.transfer_params import KMMParams, MultiSourceParams
from kernelshift.auto.params import AutoParams
from kernelshift.mkl.algorithms import ALGORITHMS
from kernelshift.mkl.params import MKLParams
from kernelshift.model.rule import check_classes
from kernelshift.params import LMParams, MMDParams, Params, SVMParams
from kernelshift.tables import Column


@dataclass(frozen=True)
class Method:
    description: str
    params: type[Params]
    estimator: str
    needs_target: bool = True
    fixed: Mapping[str, Any] = field(default_factory=dict)
    """Arguments of the estimator that this method settles."""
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

    def build(self, params: Params, seed: int) -> Any:
        return resolve_name(self.estimator)(**params.model_dump(), **self.fixed, random_state=seed)


METHODS = {
    "auto": Method(
        "Tries several ways to adapt, and keeps the source-only model in doubt.",
        AutoParams,
        "kernelshift:AutoAdaptSVC",
    ),
    "svm": Method(
        "An ordinary SVM on the source alone.",
        SVMParams,
        "kernelshift:MMDSVC",
        needs_target=False,
        fixed={"strength": 0.0},
        adapts=lambda params: params.scaling == "per_domain",
    ),
    "svm_mmd": Method(
        "An SVM whose mean scores must agree between the domains (Chen and Lengelle).",
        MMDParams,
        "kernelshift:MMDSVC",
    ),
    "lm": Method(
        "An SVM with a penalty on the difference in mean scores (Quanz and Huan).",
        LMParams,
        "kernelshift:MMDSVC",
    ),
    "kmm": Method(
        "An SVM on source rows weighted to look like the target (kernel mean matching).",
        KMMParams,
        "kernelshift:KMMSVC",
    ),
    "multi_ftl_svm": Method(
        "An SVM for each source, coupled to one for the target, whose labels it uses (Gao et al.).",
        MultiSourceParams,
        "kernelshift:MultiSourceSVC",
    ),
    "mkl": Method(
        "A learned combination of kernels: bandwidths, kernel types or groups of columns.",
        MKLParams,
        "kernelshift:MKLClassifier",
        adapts=lambda params: (
            params.adapt
            or ALGORITHMS[params.algorithm].reads_target
            or params.scaling == "per_domain"
        ),
    ),
}
