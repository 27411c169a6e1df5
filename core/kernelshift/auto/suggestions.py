"""Which target rows to label."""

import numpy as np
from scipy.special import entr

from kernelshift.auto.candidates import Candidate
from kernelshift.auto.evidence import Evidence

ROWS_TO_SUGGEST = 20


def worth_labelling(evidence: Evidence, candidates: list[Candidate]) -> list[int]:
    """Positions in the target of unlabelled rows that are typical of those in doubt.

    Each is the row that most raises the doubtful rows' likeness to their nearest labelled one. The
    most disputed rows themselves are often outliers, and teach less than random ones.
    """
    # The source-only model, which comes first, is the rival to all the others together.
    says = np.append(max(len(candidates) // 3, 1), np.ones(len(candidates) - 1))
    pooled = np.average([each.probabilities for each in candidates], axis=0, weights=says)
    doubt = entr(pooled).sum(axis=1).astype(np.float32) + np.float32(1e-9)

    geometry, labelled = evidence.plain[-1], evidence.sample.labelled
    likeness = geometry.K[geometry.n_source :, geometry.n_source :]
    covered = likeness[labelled].max(axis=0, initial=0)
    chosen: list[int] = []
    rise = np.empty(likeness.shape, np.float32)
    while len(chosen) < ROWS_TO_SUGGEST:
        gains = np.subtract(likeness, covered, out=rise).clip(0, 1, out=rise) @ doubt
        if not gains.max() > 0:
            break
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, likeness[chosen[-1]])
    return evidence.sample.data.target_positions[chosen].tolist()
