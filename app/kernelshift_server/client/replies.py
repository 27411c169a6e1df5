"""The service's replies. The OpenAPI document at /docs explains each field.

The fields are declared once, in the service's schemas. Only a type checker reads those, as
importing them would take ten times as long as a command's whole start.
"""

# A dict and a pydantic model disagree about methods such as `copy`. The dict's are the real ones.
# mypy: disable-error-code="misc"

from datetime import datetime
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from kernelshift_server.datasets.schemas import DatasetRead, LabelledRead
    from kernelshift_server.diagnostics.schemas import MatrixRead, MMDRead
    from kernelshift_server.evaluations.schemas import EvaluationRead, ValueEvaluationRead
    from kernelshift_server.evaluations.schemas import KeptEvaluation as KeptRead
    from kernelshift_server.jobs.schemas import JobRead, MethodRead
    from kernelshift_server.monitors.schemas import MonitorRead, OutcomesRead
    from kernelshift_server.registry.schemas import (
        AliasMoveRead,
        ModelRead,
        ShadowRead,
        VersionRead,
    )
    from kernelshift_server.serving.schemas import ExplanationRead, PredictionRead, ValuesRead

    class AnyEvaluation(EvaluationRead, ValueEvaluationRead):
        """Which of these fields a reply has depends on the version's task."""

    class AnyPrediction(PredictionRead, ValuesRead):
        """So it does here."""

else:
    DatasetRead = AnyEvaluation = JobRead = MethodRead = MMDRead = object
    ModelRead = MonitorRead = AnyPrediction = VersionRead = object
    AliasMoveRead = ExplanationRead = KeptRead = LabelledRead = object
    MatrixRead = OutcomesRead = ShadowRead = object


class Reply(dict[str, Any]):
    """The JSON object as it came. Its fields are also attributes, where times are datetimes."""

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return cls({name: _with_attributes(value) for name, value in fields.items()})

    if not TYPE_CHECKING:  # Hidden, so that type checkers report a misspelt field.

        def __getattr__(self, name: str) -> Any:
            if name not in self:
                raise AttributeError(f"{type(self).__name__} has no field {name!r}")
            is_time = f"_{name}".endswith("_at") and isinstance(self[name], str)
            return datetime.fromisoformat(self[name]) if is_time else self[name]


def _with_attributes(value: Any) -> Any:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return list(map(_with_attributes, value))
    return Reply.from_json(value) if isinstance(value, dict) else value


class Dataset(Reply, DatasetRead):
    """A stored table."""


class Labelled(Dataset, LabelledRead):
    """A dataset that was given labels, with how many of them found their row."""


class Job(Reply, JobRead):
    """Training, or a long shift test."""

    @property
    def has_ended(self) -> bool:
        return self.state not in ("queued", "running")


class Method(Reply, MethodRead):
    """A way to train, with the JSON Schema of its parameters."""


class Model(Reply, ModelRead):
    """A name in the registry."""


class Version(Reply, VersionRead):
    """One trained model."""

    @property
    def ref(self) -> str:
        """Names this version, wherever its aliases go."""
        return f"{self.model}:{self.version}"


class AliasMove(Reply, AliasMoveRead):
    """One entry of a model's history."""


class ShadowCount(Reply, ShadowRead):
    """How often a shadow version disagreed with a production version."""


class Evaluation(Reply, AnyEvaluation):
    """How well a version does on labelled rows."""


class KeptEvaluation(Reply, KeptRead):
    """An earlier evaluation of a version."""


class Prediction(Reply, AnyPrediction):
    """A version's answer for each row."""


class Explanation(Reply, ExplanationRead):
    """What each column adds to each row's score."""


class Shift(Reply, MMDRead):
    """Whether two samples differ, by how much, and in which columns."""


class Distances(Reply, MatrixRead):
    """How far apart every two of several samples are."""


class Monitor(Reply, MonitorRead):
    """A watch on a stream of rows."""


class Outcomes(Reply, OutcomesRead):
    """How many of the outcomes that were sent found their answer."""
