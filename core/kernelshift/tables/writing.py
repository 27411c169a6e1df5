"""CSV that is safe to open in a spreadsheet."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kernelshift.parallel import map_threads, slices
from kernelshift.tables.cells import as_text

# RE2's \s is only ASCII, and the last four signs are the full-width forms of the first four.
_FORMULA = r"^([\s\pZ\pC]*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]|[\t\r])"
_NUMBER = r"^[+-]?[0-9]+(\.[0-9]+)?(e[+-]?[0-9]+)?$"
_CELLS_A_THREAD = 50_000


def write_csv(columns: Mapping[str, np.ndarray | list[Any]], *, header: bool = True) -> bytes:
    """UTF-8 CSV of equally long columns. Text that would run as a formula gets a leading '."""
    table = pa.table(list(map(_cells, columns.values())), _cells(list(columns)).to_pylist())

    def write(rows: slice) -> pa.Buffer:
        sink = pa.BufferOutputStream()
        options = pa.csv.WriteOptions(include_header=header and rows.start == 0)
        pa.csv.write_csv(table[rows], sink, options)
        return sink.getvalue()

    parts = slices(len(table), _CELLS_A_THREAD // len(columns)) or [slice(0, 0)]
    return b"".join(map_threads(write, parts))


def _cells(values: np.ndarray | list[Any]) -> pa.Array:
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return pa.array(values)
    try:
        text = pa.array(values, pa.string())
    except pa.ArrowTypeError:
        text = pa.array(
            [None if value is None else as_text(value) for value in values], pa.string()
        )
    is_formula = pc.match_substring_regex(text, _FORMULA)
    if not pc.any(is_formula).as_py():
        return text
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(text, _NUMBER))
    return pc.if_else(is_formula, pc.utf8_replace_slice(text, 0, 0, "'"), text)
