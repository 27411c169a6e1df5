"""The SVM that `auto` is measured against, from scikit-learn's parts alone."""

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC


def reference_svm(X, y, X_target, balanced=False):
    """One against the rest, RBF, C = 10 and the median bandwidth of both domains.

    Returns a function from rows to their labels and scores.
    """
    scaler, rows, gamma, K = preferred_scaling(X, y, X_target, balanced)
    svm = _svm(balanced).fit(K, y)

    def answer(X_new):
        K_new = rbf_kernel(scaler.transform(X_new.astype(np.float64)), rows, gamma=gamma)
        return svm.predict(K_new), svm.decision_function(K_new)

    return answer


def preferred_scaling(X, y, X_target, balanced=False):
    """Raw or standardised columns, as cross-validation on the source prefers.

    Returns the scaler, the scaled source, its kernel's gamma and its kernel matrix.
    """
    scoring = "balanced_accuracy" if balanced else "accuracy"
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    is_sparse = sparse.issparse(X)
    X, options = X.astype(np.float64), []
    for scaler in [FunctionTransformer()] + ([] if is_sparse else [StandardScaler()]):
        rows = scaler.fit_transform(X)
        pooled = (sparse.vstack if is_sparse else np.vstack)(
            [rows[::2], scaler.transform(X_target)[::2]]
        )
        squared = euclidean_distances(pooled, squared=True)
        gamma = 0.5 / np.median(squared[squared > 0])
        K = rbf_kernel(rows, gamma=gamma)
        scores = (
            0 if is_sparse else cross_val_score(_svm(balanced), K, y, cv=folds, scoring=scoring)
        )
        options.append((np.nanmean(scores), scaler, rows, gamma, K))
    return max(options, key=lambda option: option[0])[1:]


def _svm(balanced):
    return OneVsRestClassifier(
        SVC(C=10, kernel="precomputed", class_weight="balanced" if balanced else None)
    )
