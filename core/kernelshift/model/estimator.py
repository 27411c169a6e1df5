"""The scikit-learn side of every method: checking input once, and predicting."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, _safe_indexing, check_array, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from kernelshift import progress
from kernelshift.arrays import Matrix, dense
from kernelshift.errors import InvalidInput
from kernelshift.model.callers import whole_target
from kernelshift.model.data import TrainingData, is_missing, numbered
from kernelshift.model.finishing import Finishing, FitFunction
from kernelshift.model.fitted import Model, finite_scores
from kernelshift.model.machine import winners
from kernelshift.model.rule import sets_threshold
from kernelshift.notes import column_notes, describe_columns
from kernelshift.params import Params
from kernelshift.tables import Encoded, Encoder, as_table, feature_columns, is_frame

_MATRIX: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


class KernelClassifier(ClassifierMixin, BaseEstimator):
    """A subclass names its method's parameter model and fit function.

    Probabilities need cross-validation, which costs more than the fit. It runs on the first use
    of `predict_proba` or `model_`, so a fitted estimator keeps its training rows.
    """

    method: ClassVar[str]
    params_model: ClassVar[type[Params]]
    _fit: FitFunction
    random_state: Any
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
            Labels of any type.
        sample_weight : array of shape (n_rows,), optional
            Weight 2 is the same as repeating a row, and weight 0 as leaving it out.
        X_target : like X, optional
        y_target : array of shape (n_target_rows,), optional
            For methods that use target labels. None or NaN marks an unlabelled row, and so does
            -1 unless the source has that class.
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
        names = self.params_model.model_fields
        params = self.params_model.checked({name: getattr(self, name) for name in names})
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
                f"{type(self).__name__} uses no target labels; AutoAdaptSVC and MultiSourceSVC do."
            )
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)

        encoder, encoded, target = self._encoded(X, y, X_target)
        rows = len(encoded)
        data = TrainingData.of(
            encoder,
            params,
            encoded,
            _one_per_row(y, rows, "y"),
            sample_weight,
            target,
            None if target is None else _one_per_row(y_target, len(target), "y_target"),
            _one_per_row(domains, rows, "domains"),
            _one_per_row(groups, rows, "groups"),
        )
        columns = describe_columns(encoder, encoded, target) if is_frame(X) else []
        del encoded, target  # Sorted copies replace them, which matters when they are large.
        self.finishing_ = Finishing.of(self._fit, data, params, self.method, int(seed))
        fit = self.finishing_.fit
        self.__dict__.update(fit.attributes)
        self.classes_ = data.classes
        self.report_ = fit.report
        if columns:
            fit.report.update(columns=columns, notes=data.inputs.notes + column_notes(columns))
        self.machine_ = fit.machine
        if sets_threshold(params):
            with progress.part(1, 1):
                self.machine_ = self.finishing_.model.machine
        return self

    def _encoded(self, X: Any, y: Any, X_target: Any) -> tuple[Encoder, Encoded, Encoded | None]:
        if is_frame(X):
            source = as_table(X)
            target = None if X_target is None else as_table(X_target)
            columns = feature_columns([source.columns], None if target is None else target.columns)
            # The labels show the encoder which columns, and which cycles of a date, bear on them.
            labelled = as_table(source, labels=numbered(_one_per_row(y, len(source), "y"))[1])
            encoder = Encoder.fit(labelled, target, columns=columns)
            self.n_features_in_ = len(encoder.columns)
            self.feature_names_in_ = np.array([column.name for column in encoder.columns], object)
            return (
                encoder,
                encoder.encode(source),
                None if target is None else encoder.encode(target),
            )
        X = _canonical(validate_data(self, X, **_MATRIX))
        if X_target is not None:
            X_target = Encoded(_like(X, check_array(X_target, input_name="X_target", **_MATRIX)))
        return Encoder.numeric(X.shape[1]), Encoded(X), X_target

    @property
    def model_(self) -> Model:
        """The calibrated model, as `save` writes it."""
        check_is_fitted(self)
        return self.finishing_.model

    def decision_function(self, X: Any) -> np.ndarray:
        """For two classes a vector, positive for `classes_[1]`; otherwise a column a class."""
        check_is_fitted(self)
        if hasattr(self, "feature_names_in_"):
            return finite_scores(self.machine_, self.finishing_.data.encoder.transform(X))
        X = _canonical(validate_data(self, X, reset=False, **_MATRIX))
        return finite_scores(self.machine_, X)

    def predict(self, X: Any) -> np.ndarray:
        chosen = winners(self.decision_function(X))
        return self.classes_[chosen]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The largest is the label's, unless class weights or a threshold moved the decision."""
        scores = self.decision_function(X)
        return self.finishing_.model.probabilities(scores, winners(scores))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "machine_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _split_domains(X: Any, y: Any, sample_domain: Any) -> tuple[Any, Any, Any, Any, np.ndarray]:
    """The source's rows and labels, the target's, and a mask of the source."""
    rows = X.shape[0] if hasattr(X, "shape") else len(X)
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
