"""Reading and labelling a dataset's rows by their positions, which need no identifier."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from kernelshift.errors import InvalidInput
from kernelshift.tables import Column, Table
from kernelshift.tables.relabel import LabelJoin
from kernelshift.tables.stored import stored_blocks, text_bytes
from kernelshift_server.datasets.tables import Dataset
from kernelshift_server.errors import TooLarge
from kernelshift_server.platform.storage import Storage

POSITION = "(row)"


def rows_at(
    storage: Storage, dataset: Dataset, positions: Sequence[int], most_text_bytes: int
) -> list[dict[str, Any]]:
    if max(positions) >= dataset.rows:
        raise InvalidInput(f"The dataset's rows are at the positions 0 to {dataset.rows - 1}.")
    if len(set(positions)) < len(positions):
        raise InvalidInput("`row` names a position twice. List each one once.")
    found: dict[int, dict[str, Any]] = {}
    wanted, start, text = np.sort(positions), 0, 0
    with storage.fetch(dataset.file) as path:
        for block in stored_blocks(path):
            if len(own := wanted[(start <= wanted) & (wanted < start + len(block))]):
                rows = block.take(own - start)
                if (text := text + text_bytes(rows)) > most_text_bytes:
                    raise TooLarge("These rows hold too much text to show. Ask for fewer.")
                found |= zip(own.tolist(), rows.records(len(own)), strict=True)
            start += len(block)
    return [found[position] for position in positions]


class PositionJoin(LabelJoin):
    """Each row has its position as an identifier for as long as the join takes."""

    def apply(self, blocks: Iterable[Table]) -> Iterator[Table]:
        for table in super().apply(_numbered(blocks)):
            assert table.data is not None
            yield replace(table, columns=table.columns[:-1], data=table.data.drop_columns(POSITION))


def _numbered(blocks: Iterable[Table]) -> Iterator[Table]:
    start = 0
    for table in blocks:
        assert table.data is not None
        if POSITION in table.data.column_names:
            raise InvalidInput(f"The dataset has a column {POSITION!r} of its own. Rename it.")
        positions = pa.array(np.arange(start, start + len(table))).cast(pa.string())
        columns = (*table.columns, Column(POSITION, "id"))
        yield replace(table, columns=columns, data=table.data.append_column(POSITION, positions))
        start += len(table)
