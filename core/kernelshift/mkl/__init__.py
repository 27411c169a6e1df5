"""Multiple kernel learning."""

from typing import Any

__all__ = ["MKLClassifier"]


def __getattr__(name: str) -> Any:
    # On first use only: the service reads `params` and must not load the solver.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from kernelshift.mkl.classifier import MKLClassifier

    return MKLClassifier
