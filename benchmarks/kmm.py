"""Kernel mean matching beside skada's, and at scale.

python -m benchmarks.kmm peer     # needs benchmarks/peers/skada.txt
python -m benchmarks.kmm scale ROWS

Both solve skada's default problem with the same kernel. The objective is the weighted MMD^2.
"""

import sys
from functools import partial

import numpy as np

from benchmarks.common import best_time, load_domain, peak_memory_mib, print_hardware, print_table
from kernelshift.arrays import sample_rows
from kernelshift.kernels import make_kernel
from kernelshift.methods.kmm import MAX_JOINT_ROWS, TargetMean, effective_rows
from kernelshift.params import KMMParams

ROWS = 2000


def gaussians(rows, columns):
    rng = np.random.default_rng(0)
    source, target = rng.normal(size=(2, rows, columns))
    return source, 0.8 * target + 1 / np.sqrt(columns)


def cases():
    yield "Gaussians, 2 columns", *gaussians(ROWS, 2)
    yield "Gaussians, 20 columns", *gaussians(ROWS, 20)
    for name, source, target in [
        ("USPS, training to test", "usps/train", "usps/test"),
        ("gas batch 7 to 10", "gas_drift_standardized/batch07", "gas_drift_standardized/batch10"),
    ]:
        rng = np.random.default_rng(0)
        pair = (sample_rows(load_domain(each)[0], ROWS, rng) for each in (source, target))
        yield name, *(X.astype(np.float64) for X in pair)


def our_weights(kernel, source, target, params):
    rng = np.random.default_rng(0)
    mean = TargetMean(kernel, sample_rows(target, MAX_JOINT_ROWS, rng), params)
    return mean.match(source, np.ones(len(source)), rng).weights


def mmd2(kernel, source, target, weights):
    """The objective, up to a constant and a factor, in float64."""
    rows = np.vstack([source, target])
    contrast = np.append(weights / len(source), np.full(len(target), -1 / len(target)))
    return float(contrast @ kernel.product(rows, rows, contrast))


def beside_skada():
    from skada import KMMReweightAdapter

    table = []
    for name, source, target in cases():
        kernel = make_kernel("rbf", [source, target], np.random.default_rng(0))
        # skada's default problem, which is that of Huang et al.
        params = KMMParams(max_weight=1000, weight_slack=1 - ROWS**-0.5)
        ours, weights = best_time(partial(our_weights, kernel, source, target, params))
        peer = KMMReweightAdapter(gamma=kernel.gamma)
        pooled, side = np.vstack([source, target]), np.repeat([1, -1], ROWS)
        theirs, _ = best_time(partial(peer.fit, pooled, sample_domain=side), 3)
        table.append(
            {
                "data": name,
                "ours, s": ours,
                "skada, s": theirs,
                "speed-up": theirs / ours,
                "MMD² before": mmd2(kernel, source, target, np.ones(ROWS)),
                "ours": mmd2(kernel, source, target, weights),
                "skada": mmd2(kernel, source, target, peer.source_weights_),
            }
        )
    print_table(table)


def at_scale(rows):
    source, target = gaussians(rows, 20)
    kernel = make_kernel("rbf", [source, target], np.random.default_rng(0))
    our_weights(kernel, source[:3000], target[:3000], KMMParams())  # Loads the compiled code.
    seconds, weights = best_time(partial(our_weights, kernel, source, target, KMMParams()), 1)
    memory = peak_memory_mib()
    gap = np.linalg.norm(weights @ source / rows - target.mean(axis=0))
    row = {"rows a domain": f"{rows:,}", "seconds": seconds, "peak MiB": memory}
    effective = effective_rows(weights, np.ones(rows))
    print_table([row | {"effective rows": effective, "distance of the means (1 before)": gap}])


if __name__ == "__main__":
    print_hardware()
    beside_skada() if sys.argv[1] == "peer" else at_scale(int(sys.argv[2]))
