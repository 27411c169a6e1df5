"""What serving a model with fewer centres would do to its scores."""

import numpy as np
from scipy.linalg.lapack import dpstrf

from benchmarks.common import load_domain, print_table
from benchmarks.serving import problem
from kernelshift.tables import as_table
from kernelshift.training import train


def measure(name, X, y, X_new):
    """Keep the centres that pivoted Cholesky picks, and project the expansion onto them."""
    model = train("svm", {}, [as_table(X, labels=y)], None)
    (term,) = model.scorer.terms
    centres, coef = term.centres, term.segments[0].coef[:, 0]
    K = term.kernel.matrix(centres)
    K_new = term.kernel.matrix(term.scaling.apply(X_new), centres)
    order, scores = dpstrf(K)[1] - 1, model.decision_function(X_new)
    for share in (0.75, 0.5):
        kept = order[: int(share * len(order))]
        projected = np.linalg.lstsq(K[np.ix_(kept, kept)], K[kept] @ coef)[0]
        change = K_new[:, kept] @ projected - K_new @ coef
        yield {
            "Data": name,
            "Centres": f"{len(kept):,} of {len(order):,}",
            "Largest change of a score": np.abs(change).max(),
            "Labels changed": f"{np.mean((scores + change > 0) != (scores > 0)):.1%}",
        }


if __name__ == "__main__":
    (digits, labels), (wine, quality) = load_domain("usps/test"), load_domain("wine/red")
    cases = [
        ("Synthetic, 64 features", *problem(3300), problem(2000, seed=1)[0]),
        ("USPS, odd or even", digits, labels % 2, load_domain("usps/train")[0][:2000]),
        ("Wine, red to white", wine, quality, load_domain("wine/white")[0]),
    ]
    print_table([row for case in cases for row in measure(*case)])
