"""Multiple kernel learning, kernel mean matching and the multi-source SVM, in the library."""

from functools import partial

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import euclidean_distances, linear_kernel
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

from benchmarks.cases import split, synthetic
from benchmarks.wide.harness import Table, measure
from kernelshift import KMMSVC, MKLClassifier, MultiSourceSVC
from kernelshift.arrays import dense, stack_rows
from kernelshift.kernels import Linear
from kernelshift.methods.mkl import ALGORITHMS

ROWS = 2000
BUDGET_SECONDS = 0.3
SOURCES = 3
LABELLED_SHARE = 0.05


def generated(rows=ROWS, columns=20, **settings):
    """The test rows are the target: as many as the source has, and moved."""
    case = synthetic(rows, columns, test_rows=rows, **settings)
    return case._replace(X_test=case.X_test + np.float32(1 / np.sqrt(columns)))


def unscaled():
    case, units = generated(kernel="linear"), np.geomspace(1, 30, 20, dtype=np.float32)
    return case._replace(X=(case.X + 3) * units, X_test=(case.X_test + 3) * units)


def documents():
    """Word counts that follow Zipf's law, with a class that favours some of the words."""
    rng, words, length = np.random.default_rng(0), 20_000, 100
    y = np.arange(2 * ROWS) % 2
    odds = rng.lognormal(0, 0.2, (2, words)) / np.arange(1, words + 1)
    counts = [sparse.csr_matrix(rng.multinomial(length, odds[c] / odds[c].sum())) for c in y]
    return split(normalize(sparse.vstack(counts).log1p()), y, ROWS)


INPUTS = {
    "200 x 20": partial(generated, 200),
    "2,000 x 20": generated,
    "1,000 x 20": partial(generated, 1000),
    "10,000 x 20": partial(generated, 10_000),
    "2 columns": partial(generated, columns=2),
    "2,000 columns": partial(generated, columns=2000),
    "sparse, 20,000 columns": documents,
    "30 classes": partial(generated, classes=30),
    "2% positives": partial(generated, weights=[0.98], noise=0),
    "C = 0.01": partial(generated, C=0.01),
    "C = 1,000": partial(generated, C=1000.0),
    "30% noisy labels": partial(generated, noise=0.3),
    "linear": partial(generated, kernel="linear"),
    "linear, unscaled": unscaled,
}
A_TENTH_OF = {"2,000 x 20": "200 x 20", "10,000 x 20": "1,000 x 20"}


def timed(fit):
    return measure(fit, budget=BUDGET_SECONDS)


def percent_right(labels, case):
    return f"{100 * np.mean(labels == case.y_test):.1f}"


def mean_kernel(model, X, Z):
    """Of the model's bank, by scikit-learn, with the distances computed once."""
    distances, total = euclidean_distances(X, Z, squared=True), 0
    origin = 0 if sparse.issparse(Z) else Z.mean(axis=0)
    for kernel, scale in zip(model.kernels_, model.kernel_scales_.tolist(), strict=True):
        if isinstance(kernel, Linear):
            values = linear_kernel(X - origin, Z - origin)
        else:
            values = np.exp(-float(kernel.gamma) * distances)
        values *= scale / len(model.kernels_)
        total += values
    return total


def svc_on_the_mean(case, model):
    def fit():
        return SVC(C=case.C, kernel="precomputed").fit(mean_kernel(model, case.X, case.X), case.y)

    peer = timed(fit)
    return peer.seconds, peer.result.predict(mean_kernel(model, case.X_test, case.X))


def svc_like(case, model):
    return SVC(C=case.C, kernel=case.kernel, gamma=getattr(model.kernel_, "gamma", 1.0))


def skada_then_svc(case, model):
    from skada import KMMReweightAdapter

    svc = svc_like(case, model)
    # On float32 rows, skada takes four times as long.
    pooled = dense(stack_rows([case.X, case.X_test])).astype(np.float64)
    side = np.repeat([1, -1], len(case.y))

    def fit():
        matcher = KMMReweightAdapter(case.kernel, svc.gamma, eps=1e-6)
        weights = matcher.fit(pooled, sample_domain=side).source_weights_
        return svc.fit(case.X, case.y, sample_weight=weights)

    return timed(fit).seconds, svc.predict(case.X_test)


def labelled_rows(case):
    return int(LABELLED_SHARE * len(case.y_test))


def pooled_svc(case, model):
    svc, count = svc_like(case, model), labelled_rows(case)
    X = (sparse.vstack if sparse.issparse(case.X) else np.vstack)([case.X, case.X_test[:count]])
    seconds = timed(partial(svc.fit, X, np.append(case.y, case.y_test[:count]))).seconds
    return seconds, svc.predict(case.X_test)


def fit_mkl(case, algorithm="lp", **params):
    model = MKLClassifier(algorithm, C=case.C, kernel=case.kernel, **params)
    return model.fit(case.X, case.y, X_target=case.X_test)


def fit_kmm(case):
    return KMMSVC(case.C, kernel=case.kernel).fit(case.X, case.y, X_target=case.X_test)


def fit_multi_source(case):
    rows = np.arange(len(case.y))
    labels = np.where(rows < labelled_rows(case), case.y_test, np.nan)
    return MultiSourceSVC(case.C, kernel=case.kernel).fit(
        case.X, case.y, domains=rows % SOURCES, X_target=case.X_test, y_target=labels
    )


def on_all_inputs(fit, peer, wanted):
    fit(generated(300))  # Loads the compiled code.
    seconds = {}
    for name in filter(wanted, INPUTS):
        case = INPUTS[name]()
        ours = timed(partial(fit, case))
        theirs, labels = peer(case, ours.result)
        seconds[name], smaller = ours.seconds, seconds.get(A_TENTH_OF.get(name))
        yield {
            "Input": name,
            "Ours, s": ours.seconds,
            "Peer, s": theirs,
            "Times faster": theirs / ours.seconds,
            "Peak MiB": round(ours.mib),
            "Growth at 10x": ours.seconds / smaller if smaller else "",
            "Ours, % right": percent_right(ours.result.predict(case.X_test), case),
            "Peer, % right": percent_right(labels, case),
        }


def algorithms(wanted):
    """One fit of each algorithm with its default bank, on 20 columns and two classes, with a
    target of as many rows. No library has most of them, so the baseline does less work: it is
    scikit-learn's SVC on the mean of the six default kernels, matrices included, and learns no
    weights. `pairwise` reads each row as a pair, which these rows are not, and `unsupervised`
    needs classes that form clusters.
    """
    small, large = generated(ROWS // 10), generated()
    baselines = [svc_on_the_mean(case, fit_mkl(case, "mean")) for case in (small, large)]
    entries = {f"`{name}`": {"algorithm": name} for name in ALGORITHMS} | {
        f"`{name}`, `adapt`": {"algorithm": name, "adapt": True} for name in ("lp", "gmkl")
    }
    for name in filter(wanted, entries):
        few, many = (timed(partial(fit_mkl, case, **entries[name])) for case in (small, large))
        yield {
            "Algorithm": name,
            "200 rows, s": few.seconds,
            "Times the baseline's speed": baselines[0][0] / few.seconds,
            "2,000 rows, s": many.seconds,
            "Times its speed there": baselines[1][0] / many.seconds,
            "Growth": many.seconds / few.seconds,
            "Peak MiB": round(many.mib),
            "% right": percent_right(many.result.predict(large.X_test), large),
            "Baseline, % right": percent_right(baselines[1][1], large),
        }


def default_mkl(wanted):
    """`MKLClassifier()`, on 2,000 rows of 20 columns unless stated. The peer does less work: it is
    scikit-learn's SVC on the mean of the same kernels, matrices included, and learns no weights.
    """
    yield from on_all_inputs(fit_mkl, svc_on_the_mean, wanted)


def kmm(wanted):
    """`KMMSVC()` on the same inputs, with a moved target of as many rows. The peer is skada's
    `KMMReweightAdapter` with the same kernel, and then scikit-learn's SVC with its weights.
    skada is given dense float64 rows, and its default solver sets no largest weight.
    """
    yield from on_all_inputs(fit_kmm, skada_then_svc, wanted)


def multi_source(wanted):
    """`MultiSourceSVC()` on the same inputs as three sources, with 5% of the target labelled. No
    library has it, so the peer does less work: one fit of scikit-learn's SVC on all labelled rows.
    Ours also matches and probes each source, and from 40 target labels on it cross-validates the
    coupling, which takes twelve fits or more.
    """
    yield from on_all_inputs(fit_multi_source, pooled_svc, wanted)


TABLES = {
    "mkl_algorithms": Table("Multiple kernel learning: every algorithm", algorithms),
    "mkl": Table("Multiple kernel learning: the default", default_mkl),
    "kmm": Table("Kernel mean matching", kmm),
    "multi_source": Table("Several sources", multi_source),
}
