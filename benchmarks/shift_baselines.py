"""Each diagnostic as a practised user would write it with scikit-learn and scipy, in float32."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import ks_2samp
from sklearn.compose import make_column_transformer
from sklearn.decomposition import KernelPCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import euclidean_distances, roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from kernelshift.arrays import dense, stack_rows


def pooled(*samples):
    """All rows as one matrix."""
    if not isinstance(samples[0], pd.DataFrame):
        return stack_rows(samples).astype(np.float32)
    frame = pd.concat(samples)
    encoder = make_column_transformer(
        (StandardScaler(), list(frame.select_dtypes(["number", "datetime"]))),
        (OneHotEncoder(), ["plan", "city"]),
        (TfidfVectorizer(min_df=2, ngram_range=(1, 2)), "note"),
    )
    return encoder.fit_transform(frame.astype({"day": "int64"})).astype(np.float32)


def median_gamma(Z):
    few = Z[:: max(1, Z.shape[0] // 500)]
    return 0.5 / float(np.median(euclidean_distances(few, squared=True)))


def mmd_test(Z, x_rows, folds=1, permutations=999):
    """MMD^2 and p of Z's first rows and the rest. Kernels are summed over folds, as ours are."""
    gamma, rng = median_gamma(Z), np.random.default_rng(0)
    m, n = x_rows // folds, (Z.shape[0] - x_rows) // folds
    own, step = np.r_[:m, x_rows : x_rows + n], np.repeat([m, n], [m, n])
    K = rbf_kernel(Z[own], gamma=gamma)
    for fold in range(1, folds):
        K += rbf_kernel(Z[own + fold * step], gamma=gamma)
    np.fill_diagonal(K, 0)
    real = np.repeat(np.float32([1, 0]), [m, n])
    A = np.vstack([real, rng.permuted(np.tile(real, (permutations, 1)), axis=1)])
    AK = A @ K
    xx, with_x = np.sum(AK * A, axis=1, dtype=float), AK.sum(axis=1, dtype=float)
    yy = K.sum(dtype=float) - 2 * with_x + xx
    mmd2 = (xx / (m * (m - 1)) + yy / (n * (n - 1)) - 2 * (with_x - xx) / (m * n)) / folds
    return mmd2[0], np.mean(mmd2 >= mmd2[0])


def column_tests(Z):
    """Bonferroni's p-values of Kolmogorov-Smirnov tests; if sparse, of the 1,024 best filled."""
    if sparse.issparse(Z):
        Z = Z[:, np.argsort(-np.bincount(Z.indices))[:1024]].toarray()
    return ks_2samp(*np.split(Z, 2), method="asymp").pvalue * Z.shape[1]


def witness(Z, at):
    half = Z.shape[0] // 2
    count, gamma = min(half, 1000), median_gamma(Z)
    centres, signs = Z[np.r_[:count, half : half + count]], np.repeat(np.float32([1, -1]), count)
    starts = range(0, at.shape[0], 2000)
    return np.concatenate([rbf_kernel(at[i : i + 2000], centres, gamma) @ signs for i in starts])


def first_of_each(Z, count):
    half = Z.shape[0] // 2
    return Z[np.r_[: min(half, count), half : half + min(half, count)]]


def separability(Z):
    rows = first_of_each(Z, 2000)
    in_x = np.repeat([1, 0], rows.shape[0] // 4)
    halves = rows[::2], rows[1::2]
    return np.mean([roc_auc_score(in_x, witness(a, b)) for a, b in (halves, halves[::-1])])


def projection(Z):
    shown = first_of_each(Z, 500)
    main = KernelPCA(1, kernel="rbf", gamma=median_gamma(Z), random_state=0).fit_transform(shown)
    return np.column_stack([witness(Z, shown), main])


def histograms(Z, count):
    half, counts = Z.shape[0] // 2, []
    for values in dense(Z[:, :count]).T:
        edges = np.histogram_bin_edges(values, 24, np.quantile(values, [0.005, 0.995]))
        counts.append([np.histogram(side, edges)[0] for side in (values[:half], values[half:])])
    return counts


def mmd_matrix(samples):
    Z = pooled(*(sample[:2000] for sample in samples))
    size, gamma = Z.shape[0] // len(samples), median_gamma(Z)
    parts = [Z[start : start + size] for start in range(0, Z.shape[0], size)]
    means = np.zeros((len(parts), len(parts)))
    for i, j in zip(*np.triu_indices(len(parts)), strict=True):
        means[i, j] = means[j, i] = rbf_kernel(parts[i], parts[j], gamma).mean()
    return means.diagonal()[:, None] + means.diagonal() - 2 * means


def em_proportions(probabilities, source_shares):
    shares, previous = source_shares, np.inf
    while np.abs(shares - previous).max() >= 1e-6:
        posterior = probabilities * (shares / source_shares)
        previous, shares = shares, (posterior / posterior.sum(axis=1, keepdims=True)).mean(axis=0)
    return shares


def impact(svc, scores_before, X):
    """Score the rows, test the scores, and estimate the class shares of two even classes."""
    scores = svc.decision_function(X[:10_000])
    second = 1 / (1 + np.exp(-2 * scores))
    shares = em_proportions(np.column_stack([1 - second, second]), np.full(2, 0.5))
    both = pooled(scores_before[:, None], scores[:, None])
    return mmd_test(both, len(scores_before), 1 + len(both) // 5000), shares
