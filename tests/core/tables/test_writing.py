import csv
import io

import numpy as np

from kernelshift.tables import write_csv


def test_written_cells_that_a_spreadsheet_would_run_stay_text():
    cells = ["=1+1", "@SUM(A1)", " +cmd", "-1+2", "-1", "a=b", None]

    written = write_csv({"=name": cells, "score": np.full(7, -0.5)}).decode()

    header, *rows = csv.reader(io.StringIO(written))
    assert header == ["'=name", "score"]
    assert [row[0] for row in rows] == ["'=1+1", "'@SUM(A1)", "' +cmd", "'-1+2", "-1", "a=b", ""]
    assert rows[0][1] == "-0.5"
