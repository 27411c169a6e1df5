import csv
import io

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kernelshift.tables import write_csv


def test_written_cells_that_a_spreadsheet_would_run_stay_text():
    cells = ["=1+1", "@SUM(A1)", " +cmd", "-1+2", "-1", "a=b", None]

    written = write_csv({"=name": cells, "score": np.full(7, -0.5)}).decode()

    header, *rows = csv.reader(io.StringIO(written))
    assert header == ["'=name", "score"]
    assert [row[0] for row in rows] == ["'=1+1", "'@SUM(A1)", "' +cmd", "'-1+2", "-1", "a=b", ""]
    assert rows[0][1] == "-0.5"


@given(
    st.lists(st.text(st.sampled_from(' \t\r\n\xa0\u3000=+-@\uff1d,"1a'), min_size=1), min_size=1)
)
def test_any_text_reads_back_and_never_as_a_formula(cells):
    written = write_csv({"text": cells}, header=False).decode()

    for (read,), cell in zip(csv.reader(io.StringIO(written, newline="")), cells, strict=True):
        is_formula = cell.lstrip().startswith(tuple("=+-@\uff1d")) or cell[0] in "\t\r"
        is_number = cell[0] in "+-" and cell[1:].isdigit()
        assert read == ("'" + cell if is_formula and not is_number else cell)


def test_many_rows_keep_their_order_digits_and_one_header():
    numbers = np.random.default_rng(0).normal(size=(60_000, 2)) * [1, 1e-200]
    ids = [2**70, "a", -1e-5, None] * 15_000

    written = write_csv({"id": ids, "a": numbers[:, 0], "b": numbers[:, 1]}).decode()

    header, *rows = csv.reader(io.StringIO(written))
    assert header == ["id", "a", "b"]
    assert [row[0] for row in rows] == [str(2**70), "a", "-1e-05", ""] * 15_000
    assert [list(map(float, row[1:])) for row in rows] == numbers.tolist()


def test_a_table_without_rows_keeps_its_header():
    assert write_csv({"score": np.zeros(0), "label": []}) == b'"score","label"\n'
