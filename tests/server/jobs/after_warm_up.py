"""A program that warms up, trains in many ways, and prints the compiled code that it still needed.

It finds compiled functions by walking the library, and the methods' choices in their schemas.
"""

import io
import pkgutil
import warnings
from contextlib import suppress
from importlib import import_module
from itertools import product
from unittest.mock import patch

import numpy as np
from numba.extending import is_jitted
from scipy import sparse

import kernelshift
from kernelshift.errors import InvalidInput
from kernelshift.learners import svm
from kernelshift.methods import METHODS
from kernelshift.tables import as_table
from kernelshift.tables.stored import read_stored, write_stored
from kernelshift.training import train
from kernelshift_server.jobs.warm_up import warm_up_steps

# Numbers that select another path. A schema cannot tell them.
NUMBERS = {"tol": 1e-7, "C": 300.0, "graph": 1.0, "strength": 0.5, "weight_slack": 0.1}


def compiled_functions():
    names = [name for _, name, _ in pkgutil.walk_packages(kernelshift.__path__, "kernelshift.")]
    values = [value for name in names for value in vars(import_module(name)).values()]
    return {f"{f.__module__}.{f.__name__}": f for f in values if is_jitted(f)}


def variations(method):
    """The defaults, and each other choice of one parameter."""
    yield {}
    for name, schema in METHODS[method].params.model_json_schema()["properties"].items():
        values = [NUMBERS[name]] if name in NUMBERS else []
        for form in schema.get("anyOf", [schema]):
            values += [True, False] if form.get("type") == "boolean" else form.get("enum", [])
        yield from ({name: value} for value in values if value != schema["default"])


def stored(table):
    """As a job gets it: in Arrow's memory, which is read-only."""
    write_stored(file := io.BytesIO(), [table])
    return read_stored(file)


FORMS = {
    "stored": lambda X, y: stored(as_table(X, labels=y)),
    "sparse": lambda X, y: stored(as_table(sparse.csr_array(X * (X > 0.5)), labels=y)),
    "mixed": lambda X, y: stored(
        as_table({"x": X[:, 0], "kind": [f"k{value:.0f}" for value in X[:, 1]]}, labels=y)
    ),
    "one column": lambda X, y: stored(as_table(X[:, :1], labels=y)),
    "float32, strided": lambda X, y: as_table(X.astype(np.float32)[:, ::2], labels=y),
}


def tables(form, *, rows=120, classes=2, sources=1, target_labels=False):
    rng, y = np.random.default_rng(1), np.arange(rows) % classes
    *own, target = (rng.normal(y + shift / 2, size=(6, rows)).T for shift in range(sources + 1))
    return [FORMS[form](X, y) for X in own], FORMS[form](target, y if target_labels else None)


def trainings():
    for method, form in product(METHODS, FORMS):
        yield method, {}, form, {"classes": 4, "sources": 2, "target_labels": True}
    for method, form in product(METHODS, ("stored", "sparse")):
        for params in variations(method):
            yield method, params, form, {"classes": 2 if form == "stored" else 3}
        yield method, {}, form, {"rows": 5000}
        yield method, {"kernel": "linear"}, form, {"rows": 2500}
        with patch.object(svm, "MAX_EXACT_ROWS", 100):
            yield method, {}, form, {"rows": 200}


def main():
    warnings.simplefilter("ignore")
    for step in warm_up_steps():
        step()
    functions = compiled_functions()
    inner = {name for f in functions.values() for name in f.py_func.__code__.co_names}
    for name, function in functions.items():
        if not function.signatures and function.__name__ not in inner:
            print(f"The warm-up never calls {name}")

    seen = {(name, types) for name, f in functions.items() for types in f.signatures}
    for method, params, form, shape in trainings():
        with suppress(InvalidInput if params else ()):  # Not every choice suits every form.
            train(method, params, *tables(form, **shape))
        for name, function in functions.items():
            for types in function.signatures:
                if (name, types) not in seen:
                    seen.add((name, types))
                    print(f"{method} {params} on {form} {shape} needed {name}{types}")


if __name__ == "__main__":
    main()
