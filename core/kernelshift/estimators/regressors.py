"""The methods that take numeric labels, as scikit-learn regressors."""

from dataclasses import dataclass

from kernelshift.estimators.base import KernelRegressor, SVMFields


@dataclass(kw_only=True, eq=False, repr=False)
class AutoAdaptSVR(KernelRegressor):
    """A kernel regression with intervals for rows like `X_target`, which says what to expect there.

    It trains a mix of kernel machines on the source. A shift widens the intervals, and values in
    `y_target`, however few, correct both the model and its intervals.

    Parameters
    ----------
    C, gamma : float, optional
    kernel : "rbf", "linear", "poly" or "laplace", optional
        Any of these three selects a single SVR in place of the mix. The others are then chosen.
    text : "auto", "words" or "meaning"
        As for `AutoAdaptSVC`.
    random_state : int, RandomState or None

    Attributes
    ----------
    report_ : dict
        Its `verdict` is "adapted", "source_only" or "unreliable", and its `summary` says why.
        With a target, `expected` is the mean absolute error to expect there.
    model_ : Model
    """

    method = "auto"

    C: float | None = None
    kernel: str | None = None
    gamma: float | None = None
    text: str = "auto"


@dataclass(kw_only=True, eq=False, repr=False)
class MMDSVR(SVMFields, KernelRegressor):
    """An epsilon-insensitive SVM whose mean value is the same on the source and on a target.

    Without `X_target`, it is an ordinary SVR. The labels are standardised for the fit, so `C`,
    `epsilon` and `tol` are in units of their standard deviation.

    Parameters
    ----------
    epsilon : float
        An error up to this costs nothing.
    C, kernel, gamma, degree, coef0, strength, penalty, graph, scaling, tol, random_state
        As for `MMDSVC`.

    Attributes
    ----------
    kernel_, report_, model_
    """

    method = "svm_mmd"

    epsilon: float = 0.1
    strength: float = 1.0
    penalty: float | None = None
    graph: float = 0.0


@dataclass(kw_only=True, eq=False, repr=False)
class KMMSVR(SVMFields, KernelRegressor):
    """An epsilon-insensitive SVM that counts each source row by how typical it is of a target.

    `epsilon` is as for `MMDSVR`, and the other parameters and the attributes are as for `KMMSVC`.
    """

    method = "kmm"

    epsilon: float = 0.1
    max_weight: float = 10.0
    weight_slack: float = 0.0
