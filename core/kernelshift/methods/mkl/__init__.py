"""Multiple kernel learning. The table names its algorithms, so importing it loads none.

To add one, write a function from a `Task` to a `Combination` and name it in `ALGORITHMS`. The
estimator, jobs, benchmarks and shared tests then include it. If it ends in a `CombinedSVM`, it gets
the MMD constraint and calibration too. A parameter of its own needs a field in `MKLParams` and one
in `MKLClassifier`.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Algorithm:
    learn: str
    """`module:function` in this package, from a `Task` to a `Combination`."""
    ends_in_svm: bool = True
    """Whether it ends in an SVM, and so can take the MMD constraint."""
    reads_target: bool = False
    """Whether it uses target rows even without that constraint."""
    reads_target_labels: bool = False
    default_bank: Literal["bandwidths", "columns", "plain"] = "bandwidths"
    cubic: bool = False


ALGORITHMS = {
    "mean": Algorithm("heuristics:mean"),
    "product": Algorithm("heuristics:product", default_bank="columns"),
    "pairwise": Algorithm("heuristics:pairwise", default_bank="plain"),
    "accuracy": Algorithm("heuristics:accuracy"),
    "alignment": Algorithm("heuristics:alignment"),
    "centered_alignment": Algorithm("heuristics:centered_alignment"),
    "simple_mkl": Algorithm("simplex:simple_mkl"),
    "lp": Algorithm("norms:lp"),
    "elastic_net": Algorithm("norms:elastic_net"),
    "gmkl": Algorithm("generalized:gmkl", default_bank="columns"),
    "easy_mkl": Algorithm("easy:easy_mkl"),
    "bayesian": Algorithm("bayesian:bayesian", ends_in_svm=False, cubic=True),
    "mark": Algorithm("boosting:mark", ends_in_svm=False),
    "s3mkl": Algorithm("semi_supervised:s3mkl", ends_in_svm=False, reads_target=True),
    "unsupervised": Algorithm("unsupervised:unsupervised", reads_target=True),
    "dtmkl": Algorithm("simplex:dtmkl", reads_target=True, reads_target_labels=True),
}
