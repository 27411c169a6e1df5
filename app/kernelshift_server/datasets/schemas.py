from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Literal, NotRequired, Self

import orjson
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12.

from kernelshift.errors import InvalidInput
from kernelshift.tables import Kind, Label, ReadOptions
from kernelshift.tables.options import Format
from kernelshift_server.datasets.tables import Dataset

Name = Annotated[str, Field(max_length=255, pattern=r"^[^\x00]*$")]

_KINDS = TypeAdapter(dict[str, Kind])


class FileQuery(BaseModel):
    """How to read a file. Each option overrides what is otherwise inferred."""

    model_config = ConfigDict(extra="forbid")

    format: Format | None = Field(None, description="By default from the name or content type.")
    label: Name | None = Field(None, description="The label column.")
    kinds: list[str] = Field(
        [], description="`column:kind`, with number, category, text, date or id as the kind."
    )
    date_format: Name | None = Field(
        None, description="A strptime format such as `%d/%m/%Y`, or `unix` or `spreadsheet`."
    )
    missing: list[Name] = Field(
        [], description="More codes for a missing value, each `code` or `column:code`."
    )
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    separator: Name | None = Field(None, description="One character, or `tab`.")
    encoding: Name = Field("utf-8", description="Of a text file, such as `cp1252`.")
    header_row: int | None = Field(
        None, ge=0, le=1000, description="The header's row, from 1; 0 if there is none."
    )
    sheet: Name | None = Field(None, description="The workbook's sheet.")

    def options(self) -> ReadOptions:
        given: dict[str, Any] = self.model_dump(include=set(FileQuery.model_fields))
        given |= {
            "label": self.label or None,
            "kinds": _parse_kinds(self.kinds),
            "missing": tuple(code for entry in self.missing for code in entry.split(",")),
            "separator": "\t" if self.separator == "tab" else self.separator,
        }
        return ReadOptions(**given)


def _parse_kinds(entries: list[str]) -> dict[str, Kind]:
    """Each entry is `a:kind`, `a:kind,b:kind` or a JSON object."""
    kinds: dict[str, Any] = {}
    try:
        for entry in filter(None, entries):
            if entry.startswith("{"):
                kinds |= orjson.loads(entry)
                continue
            for pair in entry.split(",") if entry.count(":") > 1 else [entry]:
                name, _, kind = pair.rpartition(":")
                kinds[name] = kind.strip().lower()
        return _KINDS.validate_python(kinds)
    except (orjson.JSONDecodeError, ValidationError):
        raise InvalidInput(
            "kinds: Write `column:kind`, where the kind is number, category, text, date or id."
        ) from None


class PredictQuery(FileQuery):
    keep: list[Name] = Field([], description="More columns to echo beside the identifiers.")

    def options(self) -> ReadOptions:
        return replace(super().options(), keep=tuple(self.keep))


class UploadQuery(FileQuery):
    name: Name | None = Field(None, description="Need not be unique. By default the file's name.")


class LabelsQuery(UploadQuery):
    on: Name | None = Field(
        None,
        description="The column to join by; by default the identifier. With `(row)`, the file's "
        "column of that name holds positions in the dataset, from 0.",
    )


class RowsQuery(BaseModel):
    limit: int = Field(20, ge=1, le=1000)
    row: list[Annotated[int, Field(ge=0)]] = Field(
        [], max_length=100, description="Positions, from 0, as in a report's `worth_labelling`."
    )


class ColumnRead(TypedDict):
    """A sparse file has one entry, whose `width` is its number of columns."""

    name: str
    kind: Kind
    width: NotRequired[int]


class DatasetRead(BaseModel):
    id: str
    name: str = Field(examples=["plant-a.csv"])
    rows: int = Field(examples=[1200])
    columns: list[ColumnRead] = Field(description="All but the label.")
    label: str | None = Field(examples=["fault"])
    classes: list[Label] = Field(examples=[["no", "yes"]])
    is_numeric: bool = Field(description="The labels are too many numbers to list as classes.")
    notes: list[str] = Field(description="Which labels were merged, and which were left out.")
    sha256: str = Field(description="Of the uploaded file.")
    created_at: datetime

    @classmethod
    def of(cls, dataset: Dataset, **more: Any) -> Self:
        stored = DatasetRead.model_fields.keys() - {"columns", "notes"}
        fields = {name: getattr(dataset, name) for name in stored}
        return cls(**fields, columns=dataset.column_list, notes=dataset.notes or [], **more)


class LabelledRead(DatasetRead):
    matched: int | None = Field(None, description="Rows that got a label from the file.")
    unmatched: int | None = Field(None, description="Identifiers of the file that no row has.")


class RowsRead(BaseModel):
    rows: list[dict[str, Any]] = Field(examples=[[{"length": 1.2, "fault": "no"}]])


class DatasetDeleted(BaseModel):
    id: str
    versions: list[str] = Field(
        description="Model versions that still hold some of its rows.", examples=[["faults:3"]]
    )
