"""What scikit-learn's pipelines and searches do to a target on its way to `fit`.

They treat it as one more fit parameter. A pipeline passes it around its transformers unless told
otherwise, and cross-validation cuts it to the fold if it happens to be as long as X. Neither leaves
a trace in the arguments, so this module looks at the calls that led here.
"""

import inspect
from collections.abc import Iterator
from typing import Any

from sklearn.pipeline import Pipeline

from kernelshift.arrays import length
from kernelshift.errors import InvalidInput

_UNTRANSFORMED = (
    "This Pipeline transforms X but not X_target, so the model would adapt to rows in other units. "
    'Build it with Pipeline(steps, transform_input=["X_target"]), call '
    "sklearn.set_config(enable_metadata_routing=True), and pass X_target to its fit."
)


def whole_target(X_target: Any, y_target: Any) -> tuple[Any, Any]:
    """The target as the user gave it, after any pipeline's transformers."""
    transformers: list[Pipeline] = []
    for scope in _callers():
        pipeline = scope.get("self")
        if isinstance(pipeline, Pipeline) and _transforms(pipeline):
            if "X_target" not in (pipeline.transform_input or ()):
                raise InvalidInput(_UNTRANSFORMED)
            if not transformers or transformers[0] is not pipeline:
                transformers.insert(0, pipeline)
        # A fold's task still holds the parameters as they were before it cut them.
        task = scope.get("kwargs")
        if isinstance(task, dict) and {"fit_params", "train"} <= task.keys():
            given = {name.rpartition("__")[2]: v for name, v in (task["fit_params"] or {}).items()}
            if "X_target" in given and length(given["X_target"]) > length(X_target):
                X_target, y_target = given["X_target"], given.get("y_target")
                for pipeline in transformers:
                    X_target = pipeline[:-1].transform(X_target)
    return X_target, y_target


def _callers() -> Iterator[dict[str, Any]]:
    """The variables of each scikit-learn function on the stack, innermost first."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__", "").startswith("sklearn."):
            yield frame.f_locals


def _transforms(pipeline: Pipeline) -> bool:
    return any(step not in (None, "passthrough") for _, step in pipeline.steps[:-1])
