"""The multi-source SVM as an estimator."""

from typing import Any

from kernelshift.adapt.multi_source.fitting import fit_multi_ftl
from kernelshift.adapt.transfer_params import MultiSourceParams
from kernelshift.model.estimator import KernelClassifier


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
        (times the kernel's variance, if that is above 1), and lower if enough labelled target
        rows show that to be better.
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
    _fit = staticmethod(fit_multi_ftl)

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
