"""The scikit-learn side of every method: checking input once, and predicting."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, _safe_indexing, check_array, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from kernelshift import progress
from kernelshift.arrays import Matrix, dense, length
from kernelshift.errors import InvalidInput
from kernelshift.estimators.callers import whole_target
from kernelshift.learners.data import is_missing
from kernelshift.methods import METHODS
from kernelshift.model.explanation import Explanation
from kernelshift.model.fitted import Model
from kernelshift.model.head import finite, winners
from kernelshift.params import Params
from kernelshift.tables import as_table, is_frame
from kernelshift.tables.task import Task
from kernelshift.training import Training

_MATRIX: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


@dataclass(kw_only=True, eq=False, repr=False)
class KernelEstimator(BaseEstimator):
    """The estimator of one of METHODS. A subclass names it, and adds its parameters as fields.

    Probabilities and intervals need cross-validation, which costs more than the fit. It runs on
    their first use or that of `model_`, so a fitted estimator keeps its training rows.
    """

    random_state: Any = 0

    method: ClassVar[str]
    task: ClassVar[Task]
    # With metadata routing on, these reach `fit` without being asked for.
    __metadata_request__fit: ClassVar = {"X_target": True, "y_target": True, "sample_domain": True}

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_target: Any = None,
        y_target: Any = None,
        domains: Any = None,
        groups: Any = None,
        sample_domain: Any = None,
    ) -> Self:
        """Fit to labelled source rows, for use on rows like `X_target`.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_features)
        y : array of shape (n_rows,)
            Classes of any type, or for a regressor numbers.
        sample_weight : array of shape (n_rows,), optional
            Weight 2 is the same as repeating a row, and weight 0 as leaving it out.
        X_target : like X, optional
        y_target : array of shape (n_target_rows,), optional
            For methods that use target labels. None or NaN marks an unlabelled row, and so does
            -1 unless the source has that class or negative values.
        domains : array of shape (n_rows,), optional
            Which source each row is from.
        groups : array of shape (n_rows,), optional
            Rows that belong together, such as one patient's, and must share a fold.
        sample_domain : array of shape (n_rows,), optional
            As in skada, in place of `X_target` and `domains`: rows with a negative number are the
            target. Their labels are used only if some of them are masked with -1 or NaN.
        """
        if y is None:
            raise InvalidInput("fit requires y to be passed, but the target y is None.")
        params = self._params()
        if sample_domain is not None:
            if not (X_target is None and y_target is None and domains is None):
                raise InvalidInput(
                    "Give sample_domain, or X_target, y_target and domains: not both."
                )
            X, y, X_target, y_target, source = _split_domains(X, y, sample_domain)
            y_target = y_target if params.uses_target_labels else None
            sample_weight, domains, groups = (
                None if values is None else _one_per_row(values, len(source), name)[source]
                for name, values in (
                    ("sample_weight", sample_weight),
                    ("sample_domain", sample_domain),
                    ("groups", groups),
                )
            )
        elif X_target is not None:
            X_target, y_target = whole_target(X_target, y_target)
        if y_target is not None and X_target is None:
            raise InvalidInput("y_target needs X_target.")
        if y_target is not None and not params.uses_target_labels:
            raise InvalidInput(
                f"{type(self).__name__} uses no target labels. AutoAdaptSVC, AutoAdaptSVR and "
                "MultiSourceSVC do."
            )
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)

        source, targets = self._checked_rows(X, X_target)
        rows = length(source)
        training = Training.of(
            self.method,
            params,
            [source],
            targets,
            y=self._labels(_one_per_row(y, rows, "y")),
            y_target=self._labels(_one_per_row(y_target, sum(map(length, targets)), "y_target")),
            weight=sample_weight,
            domains=_one_per_row(domains, rows, "domains"),
            groups=_one_per_row(groups, rows, "groups"),
            seed=int(seed),
            task=self.task,
        )
        del source, targets  # Sorted copies replace them, which matters when they are large.
        self.__dict__.update(training.fit.attributes)
        self.report_ = training.report
        if not training.data.is_numeric:
            self.classes_ = training.data.classes
        if is_frame(X):
            names = [column.name for column in training.data.encoder.columns]
            self.n_features_in_, self.feature_names_in_ = len(names), np.array(names, object)
        with progress.part(1, 1):
            self._head = training.head if params.sets_threshold else training.fit.head
        self._training = training
        return self

    def _params(self) -> Params:
        model = METHODS[self.method].params
        return model.checked({n: getattr(self, n) for n in model.model_fields if hasattr(self, n)})

    def _labels(self, labels: Any) -> Any:
        return labels

    def _checked_rows(self, X: Any, X_target: Any) -> tuple[Any, list[Any]]:
        """The source and any target, as tables if X is a frame and otherwise as matrices."""
        targets = [] if X_target is None else [X_target]
        if is_frame(X):
            return as_table(X), list(map(as_table, targets))
        X = _canonical(validate_data(self, X, **_MATRIX))
        return X, [_like(X, check_array(T, input_name="X_target", **_MATRIX)) for T in targets]

    @property
    def model_(self) -> Model:
        """The calibrated model with its verdict, as `save` writes it."""
        check_is_fitted(self)
        return self._training.model

    def explain(self, X: Any) -> Explanation:
        """What each column adds to each row's score, as Shapley values."""
        return self.model_.explainer.explain(self._encoded(X))

    def _encoded(self, X: Any) -> Matrix:
        check_is_fitted(self)
        if hasattr(self, "feature_names_in_"):
            return self._training.data.encoder.transform(X)
        return _canonical(validate_data(self, X, reset=False, **_MATRIX))

    def _scores(self, X: Matrix) -> np.ndarray:
        return finite(self._training.fit.scorer.scores(X, self._head.scores))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_training")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class KernelClassifier(ClassifierMixin, KernelEstimator):
    task = "classification"

    class_weight: dict[Any, float] | str | None = None
    positive: Any = None
    threshold: float | None = None
    target_recall: float | None = None

    def decision_function(self, X: Any) -> np.ndarray:
        """The scores: a column a class, or for two classes a vector, positive for the second."""
        return self._scores(self._encoded(X))

    def predict(self, X: Any) -> np.ndarray:
        chosen = winners(self.decision_function(X))
        return self.classes_[chosen]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The largest is the label's, unless class weights or a threshold moved the decision."""
        scores = self.decision_function(X)
        return self._training.head.probabilities(scores, winners(scores))


@dataclass(kw_only=True, eq=False, repr=False)
class KernelRegressor(RegressorMixin, KernelEstimator):
    task = "regression"

    def predict(self, X: Any) -> np.ndarray:
        return self._scores(self._encoded(X))

    def predict_interval(self, X: Any) -> np.ndarray:
        """A low and a high end for each row, meant to hold the truth nine times in ten."""
        values = self._scores(X := self._encoded(X))
        return self._training.head.ends(values, X)

    def _labels(self, labels: Any) -> Any:
        if labels is None:
            return None
        try:
            return np.where(is_missing(labels), np.nan, labels).astype(float)
        except (TypeError, ValueError):
            raise InvalidInput(
                "A regressor's labels must be numbers. For classes, use AutoAdaptSVC."
            ) from None


@dataclass(kw_only=True, eq=False, repr=False)
class SVMFields:
    """The fields of `SVMParams`. Unlike a job, an estimator scales no column by default."""

    C: float = field(default=1.0, kw_only=False)
    kernel: str = "rbf"
    gamma: float | None = None
    degree: int = 3
    coef0: float = 1.0
    scaling: str = "none"
    tol: float = 1e-3


@dataclass(kw_only=True, eq=False, repr=False)
class SVMClassifier(SVMFields, KernelClassifier):
    pass


def _split_domains(X: Any, y: Any, sample_domain: Any) -> tuple[Any, Any, Any, Any, np.ndarray]:
    """The source's rows and labels, the target's, and a mask of the source."""
    rows = length(X)
    y, numbers = _one_per_row(y, rows, "y"), _one_per_row(sample_domain, rows, "sample_domain")
    if numbers.dtype.kind not in "iuf" or not (source := numbers >= 0).any():
        raise InvalidInput(
            "sample_domain must be 0 or more for source rows, and below 0 for others."
        )
    if source.all():
        return X, y, None, None, source
    if y.dtype.kind == "f" and not (y[source] % 1).any():  # They were floats to stand beside NaN.
        y = np.where(np.isnan(y), None, np.nan_to_num(y).astype(np.int64).astype(object))
    labels = y[~source]
    marks = () if any(y[source].astype(str) == "-1") else ("-1",)
    is_masked = is_missing(labels) | np.isin(labels.astype(str), marks)
    # A target that is labelled throughout has its labels for scoring.
    y_target = np.where(is_masked, None, labels) if 0 < is_masked.sum() < len(labels) else None
    X = X.tocsr() if sparse.issparse(X) else X
    return _safe_indexing(X, source), y[source], _safe_indexing(X, ~source), y_target, source


def _canonical(X: Matrix) -> Matrix:
    """Sparse rows as CSR in which each cell appears once."""
    if not sparse.issparse(X):
        return X
    X = sparse.csr_array(X, copy=not X.has_canonical_format)
    X.sum_duplicates()
    return X


def _like(X: Matrix, X_target: Matrix) -> Matrix:
    if X_target.shape[1] != X.shape[1]:
        raise InvalidInput(f"X has {X.shape[1]} features, but X_target has {X_target.shape[1]}.")
    return _canonical(sparse.csr_array(X_target)) if sparse.issparse(X) else dense(X_target)


def _one_per_row(values: Any, rows: int, name: str) -> Any:
    if values is None:
        return None
    if isinstance(values, list | tuple) and len(set(map(type, values))) > 1:
        values = np.fromiter(values, object, len(values))  # Or numpy would turn all into text.
    values = np.asarray(values)
    if values.dtype.kind == "c" or (values.dtype.kind == "f" and np.isinf(values).any()):
        raise InvalidInput(f"{name} contains infinity or complex numbers.")
    if values.ndim != 1:
        values = column_or_1d(values, warn=True)
    if len(values) != rows:
        raise InvalidInput(f"{name} has {len(values)} entries for {rows} rows.")
    return values
