"""Bodies of the prediction routes, for the OpenAPI document. The decoders read them directly."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from kernelshift.tables import Label

Cell = float | str | bool | None
Row = list[Cell] | dict[str, Cell]


class RowsRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    rows: list[Row] = Field(
        min_length=1,
        description="Arrays in the order of the version's `columns`, or objects by column name.",
        examples=[[[1.2, 3.4]], [{"length": 1.2, "colour": "red"}]],
    )


class DatasetRequest(BaseModel):
    """Score a stored dataset, with a streamed reply. Needs the scope `data` too."""

    model_config = ConfigDict(extra="forbid")

    dataset: str
    watch: bool = Field(False, description="Let monitors and shadows see the rows, as live ones.")


class AnswersRead(BaseModel):
    model: str = Field(examples=["digits"])
    version: int = Field(examples=[1])
    unfamiliar: list[bool] = Field(
        description="Rows unlike the training data: do not trust their answers.",
        examples=[[False]],
    )
    identifiers: dict[str, list[Any]] = Field(
        description="The request's identifier columns.", examples=[{}]
    )


class ValuesRead(AnswersRead):
    """A regression's answers."""

    values: list[float] = Field(examples=[[12.5]])
    intervals: list[tuple[float, float]] = Field(
        description="For each row, a range that holds the truth nine times in ten.",
        examples=[[[9.1, 16.8]]],
    )


class PredictionRead(AnswersRead):
    """A classifier's answers."""

    classes: list[Label] = Field(examples=[["no", "yes"]])
    labels: list[Label] = Field(examples=[["yes"]])
    scores: list[float] | list[list[float]] = Field(
        description="For two classes one number a row, positive for the second; else one a class.",
        examples=[[1.3]],
    )
    probabilities: list[list[float]] = Field(examples=[[[0.04, 0.96]]])


class ExplanationRead(BaseModel):
    """A row's `baseline` and its `contributions` sum to its entry in `scores`."""

    model: str = Field(examples=["faults"])
    version: int = Field(examples=[1])
    columns: list[str] = Field(examples=[["length", "colour"]])
    baseline: list[float] = Field(description="The score of an ordinary row.", examples=[[-0.4]])
    contributions: list[list[float]] = Field(
        description="For each row, one for each of `columns`.", examples=[[[1.5, 0.2]]]
    )
    scores: list[float] = Field(
        description="Of the second of two classes, of the predicted one of more, or the value.",
        examples=[[1.3]],
    )
    labels: list[Label] | None = Field(None, description="A classifier's answers.")
    values: list[float] | None = Field(None, description="A regression's answers.")
    identifiers: dict[str, list[Any]] = Field(examples=[{}])


class DataFrameSplit(BaseModel):
    columns: list[str | int] | None = None
    index: list[Any] | None = None
    data: list[list[Cell]]


class InvocationsRequest(BaseModel):
    """Exactly one of these fields."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"inputs": [[1.2, 3.4]]}]})

    dataframe_split: DataFrameSplit | None = None
    dataframe_records: list[dict[str, Cell]] | None = None
    instances: list[Row] | None = None
    inputs: list[Row] | dict[str, list[Cell] | Cell] | None = None


class InvocationsRead(BaseModel):
    predictions: list[Label] = Field(examples=[["yes"]])
