"""Reading each file format against its bare reader, and the encoder's cost for one row.

python -m benchmarks.tables_formats
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
from python_calamine import CalamineWorkbook
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from benchmarks.common import best_time, print_hardware, print_table
from kernelshift.tables import Encoder, ReadOptions, as_table, read_table

rng = np.random.default_rng(0)


def numeric(rows, columns):
    frame = pd.DataFrame(rng.normal(size=(rows, columns)).round(5)).add_prefix("f")
    return frame.assign(y=rng.integers(2, size=rows))


def mixed(rows):
    words = np.array([f"w{i}" for i in range(2000)])
    return numeric(rows, 8).assign(
        id=[f"r{i}" for i in range(rows)],
        colour=rng.choice(["red", "green", "blue"], rows),
        seen=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(3e7, size=rows), "s"),
        note=list(map(" ".join, rng.choice(words, (rows, 8)))),
    )


def read_european(path):
    parse = pyarrow.csv.ParseOptions(delimiter=";")
    return pyarrow.csv.read_csv(path, None, parse, pyarrow.csv.ConvertOptions(decimal_point=","))


def read_workbook(path):
    sheet = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False)
    return sheet.to_python()


def files(folder):
    """A description, a path and the bare reader."""
    table = mixed(100_000)
    table.to_csv(path := folder / "a.csv", index=False)
    yield "CSV, mixed, 100,000 x 13", path, pyarrow.csv.read_csv
    table.to_csv(path, index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M")
    yield "The same with decimal commas and 31.01.2024 (bare: dates stay text)", path, read_european
    table.to_parquet(path := folder / "a.parquet")
    yield "The same as Parquet", path, pyarrow.parquet.read_table
    table.to_json(path := folder / "a.jsonl", orient="records", lines=True, date_format="iso")
    yield "The same as JSON Lines", path, pyarrow.json.read_json
    table[:5000].to_excel(path := folder / "a.xlsx", index=False)
    yield "5,000 of its rows as xlsx", path, read_workbook
    numeric(300, 5000).to_csv(path := folder / "wide.csv", index=False)
    yield "CSV, 300 x 5,000", path, pyarrow.csv.read_csv
    X = sparse.csr_matrix(sparse.random_array((10_000, 200_000), density=5e-4, rng=rng))
    dump_svmlight_file(X, rng.integers(2, size=10_000), str(path := folder / "a.svm"))
    yield "svmlight, 10,000 x 200,000", path, load_svmlight_file


def reading(name, path, bare_reader):
    ours, _ = best_time(lambda: read_table(path, ReadOptions(label="y")))
    bare, _ = best_time(lambda: bare_reader(path))
    return {"File": name, "read_table, s": ours, "Bare reader, s": bare, "Ratio": ours / bare}


def one_row(name, frame):
    table = as_table(frame, "y")
    encoder, row = Encoder.fit(table), table.without_labels().records(1)[0]

    def microseconds(rows):
        return 1000 * best_time(lambda: [encoder.transform_rows(rows) for _ in range(1000)])[0]

    return {
        "Columns": name,
        "A list, µs": microseconds([list(row.values())]),
        "An object, µs": microseconds([row]),
    }


if __name__ == "__main__":
    print_hardware()
    with tempfile.TemporaryDirectory() as folder:
        print_table([reading(*file) for file in files(Path(folder))])
    print_table(
        [
            one_row("64 numbers", numeric(1000, 64)),
            one_row("8 numbers, a category and a date", mixed(1000).drop(columns="note")),
            one_row("The same and a text", mixed(1000)),
        ]
    )
