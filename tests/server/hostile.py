"""Requests that are small for the work that they could cause. A test and a benchmark send them."""

import gzip
import io
import json
import re
import zipfile
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

MIB = 2**20
INFER, PREDICT, JOBS = "/v2/models/m/infer", "/v1/models/m/predict", "/v1/jobs"
JOB = {"model": "m", "sources": ["0"]}
LONG = "x" * 55_000


class Case(NamedTuple):
    """The model `m` must exist, with the three number columns a, b and c."""

    path: str
    body: Callable[[], bytes]
    status: int
    cause: str = ""


def upload(extension):
    return f"/v1/datasets?name=d.{extension}"


def as_json(**fields):
    return json.dumps(fields).encode()


def repeated(start, entry, count, end):
    return start + b",".join([entry] * count) + end


def tensor(datatype, data):
    return as_json(inputs=[{"name": "x", "shape": [1, 3], "datatype": datatype, "data": data}])


def parquet(columns, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, compression="zstd", store_schema=False, **options)
    return file.getvalue()


def arrow(columns):
    table, file = pa.table(columns), io.BytesIO()
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(file, table.schema, options=options) as writer:
        writer.write_table(table)
    return file.getvalue()


def shared(value, rows):
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), [value])


def views(value, rows):
    one = pa.array([value], pa.string_view())
    _, view, data = one.buffers()
    buffers = [None, pa.py_buffer(view.to_pybytes()[:16] * rows), data]
    return pa.Array.from_buffers(pa.string_view(), rows, buffers)


def workbook(cells, shared_string=None):
    """With `shared_string`, every cell that holds 0 refers to that string instead."""
    book, plain, file = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for place, value in cells.items():
        book.active[place] = value
    book.save(plain)
    if shared_string is None:
        return plain.getvalue()
    strings = f"<sst><si><t>{shared_string}</t></si></sst>"
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as copy:
        for name in set(source.namelist()) - {"xl/sharedStrings.xml"}:
            copy.writestr(name, re.sub(b't="n"><v>0<', b't="s"><v>0<', source.read(name)))
        copy.writestr("xl/sharedStrings.xml", strings)
    return file.getvalue()


def model_file(manifest):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("manifest.json", manifest)
    return file.getvalue()


REFUSED = {
    "300,000 empty tensors": Case(INFER, lambda: as_json(inputs=[{}] * 300_000), 413, "inputs"),
    "20,000 empty tensors": Case(INFER, lambda: as_json(inputs=[{}] * 20_000), 400, "inputs.0"),
    "A long text among a tensor's integers": Case(
        INFER, lambda: tensor("INT64", [1] * 100_000 + [LONG]), 400, "INT64"
    ),
    "A long text among rows of numbers": Case(
        PREDICT, lambda: as_json(rows=[[1, 2, 3]] * 30_000 + [[1, 2, LONG]]), 422, "Row 30001"
    ),
    "10 million empty rows": Case(
        PREDICT, lambda: repeated(b'{"rows":[', b"{}", 10**7, b"]}"), 413, "arrays and objects"
    ),
    "An instance of 5 million rows": Case(
        "/v1/models/m:predict", lambda: as_json(instances=[{"a": [0] * 5 * 10**6}]), 413, "rows"
    ),
    "30 MiB of opening brackets": Case(PREDICT, lambda: b'{"a":' + b"[" * 30 * MIB, 422, "levels"),
    "20 MB of JSON without its end": Case(
        PREDICT,
        lambda: repeated(b'{"rows":[', b"[0.12345,0.12345,0.12345]", 750_000, b""),
        422,
        "JSON",
    ),
    "A million integers in `ignore`": Case(
        JOBS, lambda: as_json(**JOB, ignore=[1] * 10**6), 422, "ignore"
    ),
    "20,000 integers in `ignore`": Case(
        JOBS, lambda: as_json(**JOB, ignore=[1] * 20_000), 422, "ignore.0"
    ),
    "300,000 unknown fields": Case(
        JOBS, lambda: as_json(**dict.fromkeys(map(str, range(300_000)), 0)), 422, "fields"
    ),
    "A job of 30 MB": Case(JOBS, lambda: as_json(**JOB, ignore=[1] * 10**7), 413, "no rows"),
    "Parquet: 30,000 uses of a 55 KB string, to predict": Case(
        f"{PREDICT}?format=parquet",
        lambda: parquet(dict.fromkeys("abc", shared(LONG, 30_000))),
        413,
        "decompressed",
    ),
    "Parquet: a page of 220 MB": Case(
        upload("parquet"),
        lambda: parquet(
            {"a": shared(LONG, 4_000).cast(pa.string())},
            use_dictionary=False,
            data_page_size=2**30,
        ),
        413,
        "at once",
    ),
    "Parquet: a list of 30 million zeros": Case(
        upload("parquet"),
        lambda: parquet({"a": pa.ListArray.from_arrays([0, 3 * 10**7], np.zeros(3 * 10**7, "i1"))}),
        422,
        "single numbers",
    ),
    "Arrow: a batch of 240 MB of zeros": Case(
        upload("arrow"), lambda: arrow(dict.fromkeys("abc", np.zeros(10**7))), 413, "at once"
    ),
    "Arrow: a cell of 60 MiB": Case(
        upload("arrow"), lambda: arrow({"a": ["x" * 60 * MIB]}), 413, "Row 1 is longer"
    ),
    "CSV: a cell of 60 MiB": Case(
        upload("csv"), lambda: b"a,b\n1," + b"x" * 60 * MIB + b"\n", 413, "line is longer"
    ),
    "CSV: a quoted cell of 60 MiB, in lines": Case(
        upload("csv"),
        lambda: gzip.compress(b'a,b\n1,"' + (b"x" * 1023 + b"\n") * 60 * 1024 + b'"\n', 1),
        422,
        "quote",
    ),
    "CSV: 2 million columns": Case(
        upload("csv"), lambda: b"a," * 2_000_000 + b"\n1\n", 413, "columns"
    ),
    "JSON Lines: a cell of 60 MiB": Case(
        upload("jsonl"), lambda: gzip.compress(as_json(a="x" * 60 * MIB), 1), 413, "line is longer"
    ),
    "Workbook: three cells that reach AC1000000": Case(
        upload("xlsx"), lambda: workbook({"A1": "a", "A2": 1, "AC1000000": 2}), 413, "far-off"
    ),
    "Workbook: 30,000 uses of a 55 KB string": Case(
        upload("xlsx"),
        lambda: workbook({"A1": "a"} | {f"A{row}": 0 for row in range(2, 30_002)}, LONG),
        413,
        "at once",
    ),
    "Model file: a manifest of 20 million objects": Case(
        "/v1/models/m/versions",
        lambda: model_file(repeated(b'{"format":2,"model":[', b"{}", 2 * 10**7, b"]}")),
        422,
        "unpacks",
    ),
    "Model file: a manifest of 2 million objects": Case(
        "/v1/models/m/versions",
        lambda: model_file(repeated(b'{"format":2,"model":[', b"{}", 2 * 10**6, b"]}")),
        422,
        "arrays and objects",
    ),
    "Model file: 300,000 wrong columns": Case(
        "/v1/models/m/versions",
        lambda: model_file(as_json(format=2, model={"encoder": {"columns": [{}] * 300_000}})),
        422,
        "not a usable",
    ),
}

ACCEPTED = {
    "Parquet: 30,000 uses of a 55 KB string": Case(
        upload("parquet"), lambda: parquet({"a": shared(LONG, 30_000)}), 201
    ),
    "Parquet: 10,000 strings of 55 KB": Case(
        upload("parquet"),
        lambda: parquet({"a": [f"{row}{LONG}" for row in range(10_000)]}, write_batch_size=16),
        201,
    ),
    "Arrow: 30,000 views of a 55 KB string": Case(
        upload("arrow"), lambda: arrow({"a": views(LONG, 30_000)}), 201
    ),
    "CSV: rows of 4 MB": Case(
        upload("csv"),
        lambda: gzip.compress(b"a,b\n" + (b"1," + b"xy " * 1_300_000 + b"\n") * 20, 1),
        201,
    ),
    "CSV: 20 million blank lines": Case(
        upload("csv"), lambda: gzip.compress(b"a,b\n1,2\n" + b"\n" * 2 * 10**7 + b"3,4\n", 1), 201
    ),
    "CSV: 5 million short rows of uneven length": Case(
        upload("csv"), lambda: gzip.compress(b"a,b\n" + b"1,2\n1,2,\n" * 2_500_000, 1), 201
    ),
}
