"""skada's methods with their defaults, around SVC(C=10). Runs in skada's own environment.

They get the scaling of the columns that the baseline chooses.

Wide data is reduced by PCA. Where an adapter raises an error, the SVC is scored without it.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import skada
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.svm import SVC

from benchmarks.auto_baseline import preferred_scaling
from benchmarks.auto_tasks import results_of, task_files

METHODS = {
    "linear OT mapping": skada.LinearOTMappingAdapter,
    "CORAL": skada.CORALAdapter,
    "subspace alignment": skada.SubspaceAlignmentAdapter,
}
COMPONENTS = 100


def accuracies(task):
    scaler = preferred_scaling(task.X, task.y, task.X_target)[0]
    parts = map(scaler.transform, (task.X, task.X_target, task.X_test))
    X, X_target, X_test = (part.toarray() if sparse.issparse(part) else part for part in parts)
    both = np.vstack([X, X_target]).astype(np.float64)
    if X.shape[1] > COMPONENTS:
        pca = PCA(COMPONENTS, svd_solver="randomized", random_state=0)
        both, X_test = pca.fit_transform(both), pca.transform(X_test)
    classes, y = np.unique(task.y, return_inverse=True)
    masked = np.append(y, np.full(len(X_target), -1))
    domain = np.repeat([1, -2], [len(X), len(X_target)])
    found = {}
    for name, adapter in METHODS.items():
        model = skada.make_da_pipeline(adapter(), SVC(C=10))
        try:
            model.fit(both, masked, sample_domain=domain)
            predicted = model.predict(X_test, sample_domain=np.full(len(X_test), -2))
        except ValueError:
            # Such as NaNs from a singular covariance. A user would then go without the adapter.
            print(f"{task.name}: {name} failed")
            predicted = SVC(C=10).fit(both[: len(y)], y).predict(X_test)
        found[name] = 100 * float(np.mean(classes[predicted] == task.y_test))
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder, pattern, store = sys.argv[1:]
    results_of(accuracies, task_files(folder, pattern), Path(store))
