"""Power of the default shift test at a false-alarm rate of 5%, beside its peers.

python -m benchmarks.shift_power [--draws 400] [--cases mean gas] [--methods ours]

The standard error is up to 2.5 points at 400 draws. These cases informed the weight of the means in
our test, so they are not held out. On a plain shift of the means, alibi-detect's one kernel is
close to optimal, and we tie with it.
"""

import argparse
from itertools import pairwise

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from benchmarks import shift_peers
from benchmarks.common import load_domain, print_table
from kernelshift import mmd_test

ALPHA = 0.05
ROWS = 200


def normal(columns, change):
    def draw(rng):
        X, Y = rng.normal(size=(2, ROWS, columns))
        return X, change(Y)

    return draw


def first(count, columns, value, otherwise):
    return np.where(np.arange(columns) < count, value, otherwise)


def correlated(count, rho):
    """Give the first columns a common correlation, and leave every marginal as it is."""
    covariance = np.eye(20)
    covariance[:count, :count] = rho + (1 - rho) * np.eye(count)
    return lambda Y: Y @ np.linalg.cholesky(covariance).T


def recoded(draw, recode):
    return lambda rng: tuple(map(recode, draw(rng)))


def blobs(rng):
    """A grid of clusters whose shape changes: only a narrow kernel sees it."""
    X, Y = rng.normal(size=(2, ROWS, 2))
    Y = Y @ np.linalg.cholesky([[1, 0.9], [0.9, 1]]).T
    return tuple(Z + 10 * rng.integers(3, size=Z.shape) for Z in (X, Y))


def gas(rows, share):
    """A batch against one in which that share of the rows is from the next batch."""
    batches = [load_domain(f"gas_drift/batch0{number}")[0] for number in (1, 2, 3, 4, 5, 6, 8, 9)]
    pairs = list(pairwise(batches))

    def draw(rng):
        old, new = (rng.permutation(batch) for batch in pairs[rng.integers(len(pairs))])
        changed = round(share * rows)
        return old[:rows], np.vstack([old[rows : 2 * rows - changed], new[:changed]])

    return draw


def all_cases():
    mean = normal(20, lambda Y: Y + 0.08)
    return {
        "mean, all 20 columns": mean,
        "mean, 3 of 20": normal(20, lambda Y: Y + first(3, 20, 0.22, 0)),
        "mean, all 20, mixed units": recoded(mean, lambda Z: Z * np.logspace(0, 3, 20)),
        "mean, all 20, log-normal": recoded(mean, np.exp),
        "variance, all 20": normal(20, lambda Y: Y * 1.06),
        "variance, 3 of 20": normal(20, lambda Y: Y * first(3, 20, 1.22, 1)),
        "correlation, all pairs": normal(20, correlated(20, 0.05)),
        "correlation, one pair": normal(20, correlated(2, 0.4)),
        "1 in 100 columns": normal(100, lambda Y: Y + first(1, 100, 0.4, 0)),
        "cluster shape": blobs,
        "gas, next batch, 10 rows": gas(10, 1.0),
        "gas, 25% next batch, 60 rows": gas(60, 0.25),
    }


def ours(Xs, Ys):
    pairs = enumerate(zip(Xs, Ys, strict=True))
    return np.mean([mmd_test(X, Y, random_state=seed).shifted for seed, (X, Y) in pairs])


def mmd_fuse(Xs, Ys):
    """Biggs et al. (2023): ten RBF and ten Laplace kernels, here on standardised columns."""
    rng = np.random.default_rng(0)
    m = Xs.shape[1]
    signs = np.tile(np.repeat(np.float32([1, -1]), m), (200, 1))

    def rejects(X, Y):
        Z = np.vstack([X, Y])
        Z = (Z - Z.mean(axis=0)) / Z.std(axis=0)
        signs[1:] = rng.permuted(signs[1:], axis=1)
        exponents = []
        for metric, power in (("euclidean", 2), ("cityblock", 1)):
            D = cdist(Z, Z, metric).astype(np.float32)
            low, high = np.quantile(D[D > 0], [0.05, 0.95])
            for width in np.linspace(low / 2, 2 * high, 10).tolist():
                K = np.exp(-np.minimum((D / width) ** power / power, 30))
                np.fill_diagonal(K, 0)
                # With equal sizes, the unbiased MMD^2 is s'Ks times a constant, plus a constant.
                signed, total = np.vecdot(signs @ K, signs), K.sum(dtype=float)
                mmd2 = (total + signed) / (2 * m * (m - 1)) - (total - signed) / (2 * m * m)
                exponents.append(m * (m - 1) * mmd2 / np.linalg.norm(K))
        fused = logsumexp(exponents, axis=0)
        return np.mean(fused >= fused[0]) <= ALPHA

    return np.mean(list(map(rejects, Xs, Ys)))


def alibi(Xs, Ys):
    return np.mean(np.array(shift_peers.call("alibi", shift_peers.alibi_p_values, Xs, Ys)) < 0.0499)


def evidently(Xs, Ys):
    """Its default, half of all columns, is far stricter than 5%: set it on shuffled rows."""
    rng = np.random.default_rng(0)
    pooled = np.array([rng.permutation(Z) for Z in np.concatenate([Xs, Ys], axis=1)])
    null, shifted = (
        np.array(shift_peers.call("evidently", shift_peers.evidently_drifted_columns, *pair))
        for pair in (np.split(pooled, 2, axis=1), (Xs, Ys))
    )
    limit = np.quantile(null, 1 - ALPHA, method="inverted_cdf")
    on_the_limit = (ALPHA - np.mean(null > limit)) / np.mean(null == limit)
    return np.mean(shifted > limit) + on_the_limit * np.mean(shifted == limit)


def main():
    methods = {method.__name__: method for method in (ours, alibi, evidently, mmd_fuse)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=400)
    parser.add_argument("--cases", nargs="+", default=[""], help="beginnings of case names")
    parser.add_argument("--methods", nargs="+", choices=methods, default=list(methods))
    arguments = parser.parse_args()
    rows = []
    for name, draw in all_cases().items():
        if name.startswith(tuple(arguments.cases)):
            rng = np.random.default_rng(list(name.encode()))
            Xs, Ys = np.float32([draw(rng) for _ in range(arguments.draws)]).swapaxes(0, 1)
            rows.append({"shift": name} | {m: methods[m](Xs, Ys) for m in arguments.methods})
    means = {method: np.mean([row[method] for row in rows]) for method in arguments.methods}
    print_table([*rows, {"shift": "average"} | means])


if __name__ == "__main__":
    main()
