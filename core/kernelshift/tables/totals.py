"""A row of totals under a spreadsheet's table, which must not pass for data."""

import math
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from kernelshift.tables.cells import BadCell, fold
from kernelshift.tables.files.source import Block
from kernelshift.tables.schema import Field

_WORDS = {
    *("total", "totals", "grand total", "subtotal", "sum", "average", "mean", "summe", "gesamt"),
    *("gesamtsumme", "gesamtergebnis", "insgesamt", "mittelwert", "somme", "total général"),
    *("moyenne", "totale", "totaal", "total general", "suma", "soma", "summa", "razem", "celkem"),
    *("toplam", "итого", "всего", "合計", "合计", "总计", "합계"),
}
_MOST_SUMMED_COLUMNS = 30
_REMEDY = "Delete that row."


class Totals:
    """Knows such a row by its first word or, in any language, by its numbers."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self._first = fields[0]
        numbers = [field.column.name for field in fields if field.column.kind == "number"]
        self._sums = dict.fromkeys(numbers[:_MOST_SUMMED_COLUMNS], 0.0)

    def refuse_by_word(self, block: Block) -> None:
        heading, cells = self._first.heading, block.cells[self._first.heading]
        last = cells[-1].as_py()
        if len(cells) > 2 and isinstance(last, str) and fold(last).rstrip(": ") in _WORDS:
            gaps = any(other[-1].as_py() in (None, "") for other in block.cells.values())
            is_only = pc.sum(pc.equal(cells, last)).as_py() == 1
            if is_only and (gaps or self._first.column.kind == "id"):
                raise BadCell(len(cells) - 1, heading, last, f"starts a row of totals. {_REMEDY}")

    def refuse_by_sums(self, data: pa.Table) -> None:
        """Takes each block of converted rows in turn."""
        for name in self._sums:
            cells = data[name]
            values = pc.drop_null(cells)
            total = pc.sum(values, min_count=0).as_py()
            if math.isnan(total):
                values = values.filter(pc.invert(pc.is_nan(values)))
                total = pc.sum(values, min_count=0).as_py()
            self._sums[name] += total
            last = cells[-1].as_py()
            # Among few or small numbers, the last can be the sum of the others by chance.
            if last and math.isclose(2 * last, self._sums[name], rel_tol=1e-4):
                largest = pc.max(pc.abs(values[:-1])).as_py()
                if len(cells) == 1 or (largest and abs(last) > 5 * largest):
                    problem = f"is the sum of the rows above, as in a row of totals. {_REMEDY}"
                    raise BadCell(len(cells) - 1, name, last, problem)
