"""The coding of free text by its words and by its meaning, which a sentence model gives."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, FiniteFloat
from pydantic.dataclasses import dataclass

from kernelshift.arrays import Array
from kernelshift.errors import InvalidInput
from kernelshift.tables.codings.category import strings_of
from kernelshift.tables.codings.text import Text
from kernelshift.tables.columns import Column
from kernelshift.tables.encoded import Coded, Entries
from kernelshift.tables.sentences.weights import WeightsField


@dataclass(frozen=True)
class Meaning:
    """The features of `words`, and then the text's vector less `centre`, times `scale`."""

    words: Text
    model: str
    weights: WeightsField
    centre: Array
    scale: Annotated[FiniteFloat, Field(gt=0)]
    type: Literal["meaning"] = "meaning"
    kinds: ClassVar = ("text",)
    cost: ClassVar = 50_000_000

    def __post_init__(self) -> None:
        if not isinstance(self.centre, np.ndarray) or self.centre.ndim != 1:
            raise ValueError("a text column's centre is not a vector")

    @property
    def indicators(self) -> Sequence[bool]:
        return (True,) * (len(self.words.terms) + len(self.centre))

    def encode(self, values: Any, column: Column) -> Coded:
        words, unread = self.words.encode(values, column)
        assert isinstance(words, Entries)
        strings, positions = strings_of(values, column)
        vectors = self.vectors(strings)[positions]
        rows, features = vectors.nonzero()
        meaning = Entries(rows, features + len(self.words.terms), vectors[rows, features])
        joined = [np.concatenate(parts) for parts in zip(words, meaning, strict=True)]
        order = joined[0].argsort(kind="stable")
        return Entries(*(part[order] for part in joined)), unread

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        """The features after the words'. Those of an empty text are zeros."""
        self.check()
        vectors = self.weights.embed(texts)
        return np.where(vectors.any(axis=1)[:, None], (vectors - self.centre) * self.scale, 0)

    def check(self) -> None:
        """Raise InvalidInput unless the sentence model runs and fits. This starts it."""
        if self.weights.width != len(self.centre):
            raise InvalidInput("This is not a usable model file: its sentence model does not fit.")

    def describe(self) -> str:
        return f"{self.words.describe()}, and its meaning as {len(self.centre)} numbers"
