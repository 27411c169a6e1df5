"""The methods as scikit-learn estimators. Each has the fields of its `Params`."""

from dataclasses import dataclass
from typing import Any

from kernelshift.estimators.base import KernelClassifier, SVMClassifier
from kernelshift.estimators.mkl import MKLClassifier
from kernelshift.estimators.regressors import KMMSVR, MMDSVR, AutoAdaptSVR

__all__ = [
    "KMMSVC",
    "KMMSVR",
    "MMDSVC",
    "MMDSVR",
    "AutoAdaptSVC",
    "AutoAdaptSVR",
    "MKLClassifier",
    "MultiSourceSVC",
]


@dataclass(kw_only=True, eq=False, repr=False)
class AutoAdaptSVC(KernelClassifier):
    """A kernel model that adapts to `X_target` as far as the evidence allows, and says what it did.

    It trains a mix of kernel machines on the source, tests for shift, and changes that model only
    where a gain is likely. Labels in `y_target`, however few, correct it. Without `X_target` it is
    the mix alone.

    Parameters
    ----------
    metric : "accuracy", "balanced_accuracy" or "f1", optional
        What the labels should maximise. By default accuracy, or balanced accuracy if one of two
        classes is under 5% of the source.
    target_proportions : dict, optional
        The target's class shares, if you know them.
    C, gamma : float, optional
    kernel : "rbf", "linear", "poly" or "laplace", optional
        Any of these three selects a single SVM in place of the mix. The others are then chosen.
    text : "auto", "words" or "meaning"
        How a frame's text columns are read. "auto" adds a sentence model to the words where it
        can, "meaning" fails where it cannot, and "words" never does.
    class_weight, positive, threshold, target_recall, random_state
        As for `MMDSVC`.

    Attributes
    ----------
    report_ : dict
        Its `verdict` is "adapted", "source_only" or "unreliable", and its `summary` says why.
        With a target, `expected` is the accuracy to expect there.
    classes_, model_
    """

    method = "auto"

    metric: str | None = None
    target_proportions: dict[Any, float] | None = None
    C: float | None = None
    kernel: str | None = None
    gamma: float | None = None
    text: str = "auto"


@dataclass(kw_only=True, eq=False, repr=False)
class MMDSVC(SVMClassifier):
    """An SVM whose mean score is the same on the source and on an unlabelled target.

    Without `X_target`, it is an ordinary SVM. Several classes are fitted one against one.

    Parameters
    ----------
    C : float
        The cost of a training error.
    kernel : "rbf", "linear", "poly" or "laplace"
    gamma : float, optional
        The kernel's scale. By default, from the median distance between rows of both domains.
    degree, coef0
        Of the polynomial kernel.
    constraint : "marginal", "reweighted" or "conditional"
        "marginal" is Chen and Lengelle's (2017), and assumes equal class shares. "reweighted"
        first weights the source to the target's shares. "conditional" matches each class's mean,
        with the target's classes predicted and refined for up to five rounds.
    strength : float in [0, 1]
        1 enforces the constraint and 0 ignores it. Between, it is Quanz and Huan's (2009) penalty.
    penalty : float, optional
        That penalty's weight lambda, in place of `strength`.
    graph : float
        How strongly neighbouring rows must score alike (Sindhwani et al., 2005).
    target_proportions : dict, optional
        The target's class shares. Estimated if needed and not given.
    scaling : "none", "source" or "per_domain"
        Whose statistics standardise dense columns.
    class_weight : dict or "balanced", optional
    positive, threshold, target_recall : optional
        For two classes: predict `positive` from a probability up, or so as to reach a recall.
    tol : float
    random_state : int, RandomState or None

    Attributes
    ----------
    classes_ : ndarray
    kernel_ : the kernel, with its `gamma`
    report_ : dict
    model_ : Model
    """

    method = "svm_mmd"

    constraint: str = "marginal"
    strength: float = 1.0
    penalty: float | None = None
    graph: float = 0.0
    target_proportions: dict[Any, float] | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class KMMSVC(SVMClassifier):
    """An SVM that counts each source row by how typical it is of an unlabelled target.

    The weights are those of kernel mean matching (Huang et al., 2006). They suit a target that
    lies within the source, with the same labels for the same rows.

    Parameters
    ----------
    max_weight : float
        The largest weight of a row (Huang's B).
    weight_slack : float in [0, 1)
        How far the weights' mean may be from 1 (Huang's epsilon).
    C, kernel, gamma, degree, coef0, scaling, class_weight, positive, threshold, target_recall
        As for `MMDSVC`, like `tol` and `random_state`.

    Attributes
    ----------
    weights_ : ndarray of shape (n_rows,)
        Each source row's factor on its `sample_weight`.
    classes_, kernel_, report_, model_
    """

    method = "kmm"

    max_weight: float = 10.0
    weight_slack: float = 0.0


@dataclass(kw_only=True, eq=False, repr=False)
class MultiSourceSVC(SVMClassifier):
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

    C_target: float | None = None
    coupling: float | None = None
    own_biases: bool | None = None
    search: bool = False
    kmm_share: float = 0.25
    max_weight: float = 10.0
    weight_slack: float = 0.0
    compress: bool | str = "auto"
    compress_tol: float = 3e-5
