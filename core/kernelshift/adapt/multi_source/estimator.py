"""The multi-source SVM as an estimator."""

from dataclasses import asdict
from typing import Any

import numpy as np

from kernelshift import progress
from kernelshift.adapt.multi_source.search import MIN_LABELLED_ROWS, search, steps_to_try
from kernelshift.adapt.multi_source.transfer import CoupledSVM, Transfer
from kernelshift.adapt.transfer_params import MultiSourceParams
from kernelshift.errors import InvalidInput
from kernelshift.model.data import UNLABELLED, TrainingData
from kernelshift.model.estimator import KernelClassifier
from kernelshift.model.finishing import Fit


class MultiSourceSVC(KernelClassifier):
    """An SVM for the target, coupled to one for each source (after Gao, Wu and Li, 2021).

    Pass `domains` to `fit` to say which source each row is from, and `y_target` if some target
    rows have labels. A source counts for less the further it is from the target, and for almost
    nothing if those labels contradict it. Several classes are fitted one against one.

    Parameters
    ----------
    C, C_target : float
        The cost of an error on a source row and on a labelled target row. By default the second
        is ten times the first.
    coupling : float, optional
        How closely the target's SVM and the sources' must agree (Gao's lambda). By default 100
        (times the mean k(x, x), if that is above 1), and lower if enough labelled target rows
        show that to be better.
    search : bool
        Choose these three by cross-validation on the labelled target rows, from the values given.
    own_biases : bool, optional
        Give each domain a bias of its own. By default, only with the linear kernel.
    kmm_share : float in [0, 1]
        How much of a source row's weight comes from kernel mean matching. The rest is even.
    max_weight, weight_slack : float
        As for `KMMSVC`.
    compress : bool or "auto"
        Train on each class's extreme points alone (AESVM). "auto" does where it saves time.
    compress_tol : float
        How closely those points must represent the others. Larger keeps fewer, less exactly.
    scaling : "none", "source" or "per_domain"
        Whose statistics standardise dense columns. "per_domain" treats each source on its own.
    kernel, gamma, degree, coef0, class_weight, positive, threshold, target_recall
        As for `MMDSVC`, like `tol` and `random_state`.

    Attributes
    ----------
    domains_ : list
        The sources' names, sorted.
    relevance_ : ndarray
        Each source's weight. They sum to 1, unless the target's labels speak against them all.
    classes_, kernel_, report_, model_
    """

    method = "multi_ftl_svm"
    params_model = MultiSourceParams
    uses_target_labels = True

    def __init__(
        self,
        C: float = 1.0,
        *,
        C_target: float | None = None,
        coupling: float | None = None,
        own_biases: bool | None = None,
        search: bool = False,
        kernel: str = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        kmm_share: float = 0.25,
        max_weight: float = 10.0,
        weight_slack: float = 0.0,
        compress: bool | str = "auto",
        compress_tol: float = 3e-5,
        scaling: str = "none",
        class_weight: dict[Any, float] | str | None = None,
        positive: Any = None,
        threshold: float | None = None,
        target_recall: float | None = None,
        tol: float = 1e-3,
        random_state: Any = 0,
    ) -> None:
        self.C = C
        self.C_target = C_target
        self.coupling = coupling
        self.own_biases = own_biases
        self.search = search
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kmm_share = kmm_share
        self.max_weight = max_weight
        self.weight_slack = weight_slack
        self.compress = compress
        self.compress_tol = compress_tol
        self.scaling = scaling
        self.class_weight = class_weight
        self.positive = positive
        self.threshold = threshold
        self.target_recall = target_recall
        self.tol = tol
        self.random_state = random_state

    def _fit(self, data: TrainingData, params: MultiSourceParams, rng: np.random.Generator) -> Fit:
        svm, report = fit_multi_source(data, params, rng)
        svm.transfer.release()
        self.kernel_ = svm.transfer.kernel
        self.domains_, self.relevance_ = data.domain_names, svm.relevance
        return Fit(svm.machine(), svm.held_out, report)


def fit_multi_source(
    data: TrainingData, params: MultiSourceParams, rng: np.random.Generator
) -> tuple[CoupledSVM, dict[str, Any]]:
    """The fit and its report."""
    labels = data.y_target[data.y_target != UNLABELLED]
    _check_labels(labels, params)
    steps = steps_to_try(params, labels, len(data.y))
    prepared = 0.3 if steps else 1.0
    with progress.part(0, prepared):
        transfer = Transfer(data, params, rng, many_fits=bool(steps))
        progress.report("training", 0.7)
        svm = transfer.fit(transfer.first_setting(params))
    report: dict[str, Any] = {"kernel": asdict(transfer.kernel)}
    if steps:
        with progress.part(prepared, 1):
            svm, report["search"] = search(svm, steps)
    sources = svm.describe_sources(data.domain_names)
    return svm, report | {
        "setting": svm.setting._asdict(),
        "sources": sources,
        "rows_kept": sum(source["rows_kept"] for source in sources),
        "effective_rows": sum(source["effective_rows"] for source in sources),
        "compressed": transfer.handover is not None,
    }


def _check_labels(labels: np.ndarray, params: MultiSourceParams) -> None:
    n_classes = len(np.unique(labels))
    if params.coupling == 0 and n_classes < 2:
        raise InvalidInput(
            "With coupling 0 the target learns from its own labels alone, and has fewer than two"
            " classes labelled. Label more target rows, or raise coupling."
        )
    if params.search and (len(labels) < MIN_LABELLED_ROWS or n_classes < 2):
        raise InvalidInput(
            f"search needs at least {MIN_LABELLED_ROWS} labelled target rows, of two classes or"
            f" more; there are {len(labels)}, of {n_classes}. Label more, or turn search off."
        )
