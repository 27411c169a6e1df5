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
    *("gesamtsumme", "gesamtergebnis", "insgesamt", "mittelwert", "durchschnitt", "somme"),
    *("total général", "moyenne", "totale", "totaal", "total general", "suma", "promedio", "summa"),
    *("razem", "celkem", "toplam", "итого", "всего", "合計", "合计", "总计", "합계"),
}
_LAST_ROWS = 3
"""A footnote may follow the totals."""
_MOST_SUMMED_COLUMNS = 12
_TIMES_WITH_GAP, _TIMES_WITHOUT = 2, 20
"""How many times the largest value a sum must be. Among few numbers, one is a sum by chance."""
_REMEDY = "Delete that row."


class Totals:
    """Knows such a row by its first word or, in any language, by its numbers."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self._first = fields[0]
        numbers = [field.column.name for field in fields if field.column.kind == "number"]
        self._sums = dict.fromkeys(numbers[:_MOST_SUMMED_COLUMNS], 0.0)
        self._rows = 0

    def refuse_by_word(self, block: Block) -> None:
        heading, cells = self._first.heading, block.cells[self._first.heading]
        for row in range(max(2, len(cells) - _LAST_ROWS), len(cells)):
            word = cells[row].as_py()
            if isinstance(word, str) and fold(word).rstrip(": ") in _WORDS:
                is_only = pc.sum(pc.equal(cells, word)).as_py() == 1
                if is_only and (self._first.column.kind == "id" or _has_gap(block, row)):
                    raise BadCell(row, heading, word, f"starts a row of totals. {_REMEDY}")

    def refuse_by_sums(self, block: Block, data: pa.Table) -> None:
        """Takes each block in turn, with its converted rows."""
        self._rows += len(data)
        for name in self._sums:
            cells = data[name]
            if math.isnan(total := pc.sum(cells, min_count=0).as_py()):
                cells = pc.if_else(pc.is_nan(cells), None, cells)
                total = pc.sum(cells, min_count=0).as_py()
            self._sums[name] += total
            last = cells[-1].as_py()
            if last and math.isclose(2 * last, self._sums[name], rel_tol=1e-4):
                largest = pc.max(pc.abs(cells[:-1])).as_py()
                times = _TIMES_WITH_GAP if _has_gap(block, -1) else _TIMES_WITHOUT
                # Very long rows come alone in a block, also at the start of a file.
                is_alone = len(cells) == 1 and self._rows > times
                if is_alone or (largest and abs(last) > times * largest):
                    problem = f"is the sum of the rows above, as in a row of totals. {_REMEDY}"
                    raise BadCell(len(cells) - 1, name, last, problem)


def _has_gap(block: Block, row: int) -> bool:
    return any(cells[row].as_py() in (None, "") for cells in block.cells.values())
