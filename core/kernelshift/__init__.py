"""Kernel models that adapt to shifted data, and tests that find the shift."""

from importlib import import_module
from typing import Any

# Exports load on first use, so that serving a model never imports the solver.
_HOMES = {
    "AutoAdaptSVC": "estimators",
    "AutoAdaptSVR": "estimators",
    "DriftMonitor": "shift",
    "InvalidInput": "errors",
    "KMMSVC": "estimators",
    "KMMSVR": "estimators",
    "MKLClassifier": "estimators",
    "MMDSVC": "estimators",
    "MMDSVR": "estimators",
    "Model": "model",
    "MultiSourceSVC": "estimators",
    "load": "model",
    "mmd_matrix": "shift",
    "mmd_test": "shift",
    "save": "model",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
