"""How one input column becomes features: a module for each way. Model files store these.

A coding declares the `kinds` of column that it takes, and its `cost` for a row, as the number of
multiply-adds that take as long. Its `encode` takes a column as Arrow cells, or as a list of JSON
values, which is quicker for few rows. It returns the features, and what it could not read.
"""

from typing import Annotated, ClassVar, Literal, get_args

from pydantic import Field, PositiveInt
from pydantic.dataclasses import dataclass

from kernelshift.tables.codings.category import Category
from kernelshift.tables.codings.date import Date
from kernelshift.tables.codings.meaning import Meaning
from kernelshift.tables.codings.number import Number
from kernelshift.tables.codings.text import Text
from kernelshift.tables.columns import Kind


@dataclass(frozen=True)
class Passthrough:
    """A matrix of unnamed numbers, passed on as it is."""

    width: PositiveInt
    type: Literal["block"] = "block"
    kinds: ClassVar = ("block",)

    def describe(self) -> str:
        return f"{self.width:,} numbers, used as they are"


@dataclass(frozen=True)
class LeftOut:
    """A column that gives no features."""

    reason: str
    type: Literal["left_out"] = "left_out"
    kinds: ClassVar = (*get_args(Kind), "block")

    def describe(self) -> str:
        return f"left out: {self.reason}"


FeatureCoding = Number | Category | Date | Text | Meaning
Coding = Annotated[FeatureCoding | Passthrough | LeftOut, Field(discriminator="type")]
