from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, computed_field

from kernelshift.tables import Label
from kernelshift.tables.task import Task
from kernelshift_server.datasets.schemas import ColumnRead
from kernelshift_server.platform.storage import checksum
from kernelshift_server.registry.refs import VersionNumber
from kernelshift_server.registry.tables import RegisteredModel, Version

MAX_TAGS = 200


class TextModel(BaseModel):
    name: str
    sha256: str = Field(description="Of its weights. The version never scores with others.")


class ModelCard(BaseModel):
    """What a model file says of itself. Of stored rows it holds only a few identifiers."""

    method: str
    task: Task
    params: dict[str, Any]
    classes: list[Label] = Field(description="Empty for a regression.")
    columns: list[ColumnRead] = Field(description="In the order that arrays and tensors follow.")
    seed: int | None
    rule: dict[str, Any] | None = Field(description="How scores become a label.")
    report: dict[str, Any]
    text_model: TextModel | None = Field(None, description="The sentence model, if it has one.")


class DatasetUse(BaseModel):
    """A data set that a version was trained on; it may since have been deleted."""

    role: Literal["source", "target"]
    id: str
    name: str
    sha256: str
    is_collected: bool = Field(default=False, description="A monitor made it of live rows.")


class VersionRead(ModelCard):
    model: str
    version: int
    aliases: list[str]
    tags: dict[str, str]
    description: str
    datasets: list[DatasetUse]
    job: str | None = Field(description="Null for an uploaded file or a derived version.")
    derived_from: int | None = Field(description="The version that it is another decision of.")
    size: int = Field(description="Bytes of the model file.")
    sha256: str
    created_at: datetime
    ready: Literal[True] = Field(True, description="KServe's V1 clients look for this.")

    @classmethod
    def of(cls, version: Version, *, with_identifiers: bool = False) -> Self:
        report = dict(version.card["report"])
        if not with_identifiers:
            report.pop("worth_labelling_identifiers", None)
        return cls(
            **version.card | {"report": report, "task": version.task},
            model=version.model,
            version=version.number,
            aliases=[alias.name for alias in version.aliases],
            tags=version.tags,
            description=version.description,
            datasets=version.datasets,
            job=version.job_id,
            derived_from=version.derived_from,
            size=version.size,
            sha256=version.sha256 or checksum(version.file),
            created_at=version.created_at,
        )


class SetAside(BaseModel):
    """The columns that a job was told not to take as features."""

    ignore: list[str]
    weight: str | None
    group: str | None


class VersionDetails(VersionRead):
    set_aside: SetAside | None = Field(None, description="Null for an uploaded file.")


class ModelRead(BaseModel):
    name: str
    aliases: dict[str, int] = Field(examples=[{"production": 2}])
    latest_version: int
    created_at: datetime

    @classmethod
    def of(cls, model: RegisteredModel) -> Self:
        return cls(
            name=model.name,
            aliases={alias.name: alias.number for alias in model.aliases},
            latest_version=model.latest_number,
            created_at=model.created_at,
        )


class VersionUpdate(BaseModel):
    model_config = ConfigDict(extra="forbid")

    tags: dict[
        Annotated[str, Field(min_length=1, max_length=250)],
        Annotated[str, Field(max_length=5000)] | None,
    ] = Field(
        default={},
        max_length=MAX_TAGS,
        description="Set these and keep the others; null removes one.",
        examples=[{"owner": "vision"}],
    )
    description: str | None = Field(default=None, max_length=100_000)


class DeriveRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [{"threshold": 0.3}]})

    positive: Label | None = Field(None, description="The class that the threshold is about.")
    threshold: float | None = Field(
        None, gt=0, lt=1, description="Say it from this probability up."
    )
    target_recall: float | None = Field(None, gt=0, le=1, description="Or find this share of it.")
    target_proportions: dict[str, Annotated[float, Field(ge=0)]] | None = Field(
        None, description="The class shares to expect from now on."
    )
    promote: bool = Field(False, description="Move `production` to the new version.")
    force: bool = Field(False, description="Even if it is `unreliable`, or has other columns.")


class AliasUpdate(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: VersionNumber = Field(examples=[1])
    force: bool = Field(
        default=False, description="Move `production` even to other columns or classes."
    )


class AliasMoveRead(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    alias: str
    previous: int | None = Field(description="Null when the alias was created.")
    version: int | None = Field(description="Null when the alias was deleted.")
    is_rollback: bool
    by: str = Field(description="The key's name, or the job.")
    at: datetime


class ShadowRead(BaseModel):
    """Counts of rows, for one pair of versions."""

    model_config = ConfigDict(from_attributes=True)

    production: int
    shadow: int
    compared: int
    disagreed: int = Field(description="Another label, or a value outside production's interval.")
    dropped: int = Field(description="Not compared, as they came faster than the shadow scores.")
    failed: int = Field(description="Rows that the shadow version could not read.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def disagreement(self) -> float | None:
        return self.disagreed / self.compared if self.compared else None
