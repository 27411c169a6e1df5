"""Small practice runs, so that a job waits for neither imports nor compilation.

Run as a program, it fills numba's cache, for instance while an image is built.
"""

import pkgutil
from collections.abc import Callable
from functools import partial

import numpy as np

from kernelshift_server.jobs.kinds import KINDS


def warm_up_steps() -> list[Callable[[], object]]:
    """The most needed first, as a job that arrives cuts the list short."""
    from kernelshift.methods import METHODS

    imports = [partial(pkgutil.resolve_name, function) for function in KINDS.values()]
    return [*imports, *(partial(_practise, method) for method in METHODS)]


def _practise(method: str) -> None:
    from kernelshift.tables import as_table
    from kernelshift.training import train

    rng = np.random.default_rng(0)
    labels = np.arange(90) % 3
    source, target = (rng.normal(labels + shift, size=(4, 90)).T for shift in (0, 0.5))
    train(method, {}, [as_table(source, labels=labels)], as_table(target))


if __name__ == "__main__":
    for step in warm_up_steps():
        step()
