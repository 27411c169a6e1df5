"""The service's replies. The OpenAPI document at /docs explains each field."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal

Label = bool | int | float | str


class Reply(dict[str, Any]):
    """The JSON object as it came, whose fields are also typed attributes.

    These are not the service's own schemas, which take ten times as long to import.
    """

    _lists: ClassVar[dict[str, type["Reply"]]] = {}

    def __init__(self, fields: dict[str, Any]) -> None:
        super().__init__(fields)
        for name, kind in self._lists.items():
            self[name] = [kind(item) for item in self[name]]

    if not TYPE_CHECKING:  # Hidden, so that type checkers report a misspelt field.

        def __getattr__(self, name: str) -> Any:
            if name not in self:
                raise AttributeError(f"{type(self).__name__} has no field {name!r}")
            return self[name]


class Column(Reply):
    name: str
    kind: Literal["number", "category", "text", "date", "id"]


class Dataset(Reply):
    id: str
    name: str
    rows: int
    columns: list[Column]
    label: str | None
    classes: list[Label]
    sha256: str
    created_at: str

    _lists: ClassVar = {"columns": Column}


class Job(Reply):
    id: str
    kind: str
    model: str | None
    state: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: float
    stage: str
    error: str | None
    result: dict[str, Any] | None
    attempts: int
    datasets: list[str]
    created_at: str
    started_at: str | None
    finished_at: str | None

    @property
    def has_ended(self) -> bool:
        return self.state not in ("queued", "running")


class Method(Reply):
    name: str
    description: str
    needs_target: bool
    params: dict[str, Any]


class Model(Reply):
    name: str
    aliases: dict[str, int]
    latest_version: int
    created_at: str


class Version(Reply):
    model: str
    version: int
    aliases: list[str]
    tags: dict[str, str]
    description: str
    method: str
    params: dict[str, Any]
    classes: list[Label]
    columns: list[Column]
    datasets: list[dict[str, str]]
    seed: int | None
    rule: dict[str, Any]
    report: dict[str, Any]
    job: str | None
    size: int
    sha256: str
    created_at: str

    _lists: ClassVar = {"columns": Column}

    @property
    def ref(self) -> str:
        """Names this version, wherever its aliases go."""
        return f"{self.model}:{self.version}"


class ClassResult(Reply):
    label: Label
    support: int
    precision: float | None
    recall: float | None
    f1: float | None


class Evaluation(Reply):
    model: str
    version: int
    rows: int
    trained_on: int
    unlabelled: int
    unknown_labels: int
    unfamiliar: int
    accuracy: float
    balanced_accuracy: float
    classes: list[Label]
    confusion: list[list[int]]
    by_class: list[ClassResult]
    positive: Label | None
    pr_auc: float | None
    roc_auc: float | None
    thresholds: list[dict[str, Any]] | None

    _lists: ClassVar = {"by_class": ClassResult}


class Prediction(Reply):
    model: str
    version: int
    classes: list[Label]
    labels: list[Label]
    scores: list[float] | list[list[float]]
    probabilities: list[list[float]]
    unfamiliar: list[bool]
    identifiers: dict[str, list[Any]]


class ColumnShift(Reply):
    name: str
    mmd2: float
    p_value: float
    shifted: bool


class Shift(Reply):
    mmd2: float
    p_value: float
    shifted: bool
    separability: float
    test: str
    rows_used: int
    features: list[ColumnShift]
    impact: dict[str, Any] | None

    _lists: ClassVar = {"features": ColumnShift}


class Monitor(Reply):
    name: str
    model: str | None
    version: int | None
    dataset: str | None
    window: int
    expected_run_length: int
    retrain: bool
    state: Literal["ok", "alarm"]
    seen: int
    dropped: int
    history: list[dict[str, Any]]
    alarms: list[dict[str, Any]]
    created_at: str
