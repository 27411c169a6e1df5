"""How a model's scores are spread in each domain, for the report's chart."""

from typing import Any, NamedTuple

import numpy as np

from kernelshift.model.calibration import Calibration

EDGES = np.linspace(0, 1, 21)


class Scored(NamedTuple):
    calibration: Calibration
    source: np.ndarray
    """Held out."""
    target: np.ndarray
    source_weight: np.ndarray | None = None


def histograms(classes: np.ndarray, before: Scored, after: Scored | None) -> dict[str, Any]:
    """The source-only model `before`, and the adapted one `after` if there is one."""
    subject = f"{classes[1]}" if len(classes) == 2 else "the likeliest class"
    result = {"measure": f"probability of {subject}", "edges": EDGES, "before": _of(before)}
    return result | ({"after": _of(after)} if after else {})


def _of(scored: Scored) -> dict[str, np.ndarray]:
    def shares(scores: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
        probabilities = scored.calibration.probabilities(scores)
        values = probabilities[:, 1] if scores.ndim == 1 else probabilities.max(axis=1)
        counts = np.histogram(values.clip(0, 1), EDGES, weights=weight)[0]
        return counts / counts.sum()

    source = shares(scored.source, scored.source_weight)
    return {"source": source, "target": shares(scored.target, None)}
