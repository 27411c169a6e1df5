"""The coding of a date."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import FiniteFloat
from pydantic.dataclasses import dataclass

from kernelshift.arrays import Many
from kernelshift.tables.codings.number import Number, gaps_in, numbers_of
from kernelshift.tables.columns import Column
from kernelshift.tables.encoded import Coded

DAY = 86_400.0
Cycle = Literal["day", "week", "year"]
CYCLE_SECONDS: dict[Cycle, float] = {"day": DAY, "week": 7 * DAY, "year": 365.2425 * DAY}


@dataclass(frozen=True)
class Date:
    """Days since 1970, held within `span`; then a point on a circle for each cycle."""

    trend: Number | None
    span: tuple[FiniteFloat, FiniteFloat]
    cycles: Many[Cycle] = ()
    type: Literal["date"] = "date"
    kinds: ClassVar = ("date",)
    cost: ClassVar = 20_000

    @property
    def indicators(self) -> Sequence[bool]:
        return (*(self.trend.indicators if self.trend else ()), *(True, True) * len(self.cycles))

    def encode(self, values: Any, column: Column) -> Coded:
        seconds = numbers_of(values, column)
        parts = []
        if self.trend:
            # Production lies in the future, where a kernel would see nothing familiar.
            parts.append(self.trend.of_numbers((seconds / DAY).clip(*self.span), column))
        for cycle in self.cycles:
            angle = 2 * np.pi * (seconds / CYCLE_SECONDS[cycle] % 1)
            parts.append(np.where(np.isnan(angle), 0.0, [np.sin(angle), np.cos(angle)]))
        return np.concatenate(parts) if parts else np.empty((0, len(seconds))), gaps_in(seconds)

    def describe(self) -> str:
        uses = ["a point in time, held within the training period"] if self.trend else []
        uses += [f"the time of {cycle}" for cycle in self.cycles]
        return "used as " + ", and as ".join(uses)
