"""Files as people save them give the clean file's table, or a message that names the cause."""

import csv
import gzip
import io
import json
from datetime import datetime, time
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pyarrow import feather
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from kernelshift.errors import InvalidInput
from kernelshift.tables import (
    Column,
    Encoder,
    LimitExceeded,
    Limits,
    ReadOptions,
    read_blocks,
    read_table,
)
from kernelshift.tables.cells import as_text
from kernelshift.tables.files import delimited, json_lines, lines
from kernelshift.tables.files.source import File
from kernelshift.tables.stored import read_stored, sample_stored, write_stored

CLEAN = """\
length,mass,colour,seen,y
1.5,1200.25,red,2024-01-15,007
-2.25,,blue,2024-02-03,8
3,20.5,red,2024-11-05,007
"""
RECORDS = [
    {"length": 1.5, "mass": 1200.25, "colour": "red", "seen": "2024-01-15", "y": "007"},
    {"length": -2.25, "mass": None, "colour": "blue", "seen": "2024-02-03", "y": "8"},
    {"length": 3.0, "mass": 20.5, "colour": "red", "seen": "2024-11-05", "y": "007"},
]
KINDS = ["number", "number", "category", "date"]
FRAME = pd.DataFrame(RECORDS).astype({"seen": "datetime64[ns]"})
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
GRID = [list(FRAME), *([None if v != v else v for v in row] for row in FRAME.values.tolist())]


def read(content, **options):
    return read_table(
        content.encode() if isinstance(content, str) else content, ReadOptions(**options)
    )


def with_dates(*dates):
    text = CLEAN
    for record, date in zip(RECORDS, dates, strict=True):
        text = text.replace(record["seen"], date)
    return text


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def arrow(open_writer):
    table = pa.Table.from_pandas(FRAME)
    with open_writer(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write(table)
    return sink.getvalue().to_pybytes()


VARIANTS = {
    "clean.csv": CLEAN,
    "bom.csv": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "no-last-newline.csv": CLEAN.strip(),
    "blank-rows.csv": "\n" + CLEAN.replace("8\n", "8\n\n  \n,,,,\n") + "\n,,,,\n",
    "title.csv": "Plant report\n\n" + CLEAN,
    "padded-title.csv": "Plant report,,,,\nExported,2024-12-01,,,\n,,,,\n" + CLEAN,
    "ruled.csv": CLEAN.replace("y\n", "y\n---,---,,,\n"),
    "index.csv": FRAME.set_axis([7, 3, 5]).to_csv(),
    "index-saved-twice.csv": FRAME.reset_index(names="Unnamed: 0").to_csv(),
    "trailing-separator.csv": CLEAN.replace("\n", ",\n"),
    "spaces.csv": CLEAN.replace(",", ", ").replace("red", '"red"'),
    "aligned.csv": CLEAN.replace(",", ",   ").replace("red", '"red"'),
    "quoted.csv": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "decimal-commas.csv": EUROPEAN,
    "declared-separator.csv": "sep=;\n" + EUROPEAN,
    "thousands-points.csv": EUROPEAN.replace("1200", "1.200"),
    "thousands-spaces.csv": EUROPEAN.replace("1200", "1\u00a0200"),
    "thousands-commas.csv": CLEAN.replace("1200.25", '"$1,200.25"'),
    "trailing-minus.csv": CLEAN.replace("-2.25", "2.25-"),
    "accounting.csv": CLEAN.replace("-2.25", "(2.25)").replace("1.5", "150%"),
    **{
        f"missing {word}.csv": CLEAN.replace(",,", f",{word},")
        for word in ("NA", "nan", "None", "-", "?", "NULL", " n/a")
    },
    "day-first.csv": with_dates("15/01/2024", "03/02/2024", "05/11/2024"),
    "month-first.csv": with_dates("1/15/24 12:00 AM", "2/3/24 0:00", "11/5/24"),
    "month-names.csv": with_dates("15 Jan 2024", "3 February 2024", "05-Nov-24"),
    "zones.csv": with_dates("2024-01-15T01:00+01:00", "2024-02-03 00:00:00 UTC", "2024-11-05"),
    "zipped.csv.gz": gzip.compress(CLEAN.encode()),
    "table.parquet": FRAME.set_axis([7, 3, 5]).astype({"colour": "category"}).to_parquet(),
    "delta.parquet": FRAME.to_parquet(
        use_dictionary=False, column_encoding={"y": "DELTA_BYTE_ARRAY"}
    ),
    "stream.arrow": arrow(pa.ipc.new_stream),
    "file.arrow": arrow(pa.ipc.new_file),
    "lines.jsonl": "\n\n".join(json.dumps({k: v for k, v in r.items() if v}) for r in RECORDS),
    "book.xlsx": workbook(data=GRID),
    "notes.xlsx": workbook(notes=[["Read me"]], data=[["Report"], [], *([None, *r] for r in GRID)]),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_gives_the_clean_result_on_upload_and_prediction(name):
    content = VARIANTS[name]
    content = content.encode() if isinstance(content, str) else content
    clean = read(CLEAN, label="y")
    encoder = Encoder.fit(clean)

    labelled = read_table(content, ReadOptions(label="Y"), name=name)
    unlabelled = read_table(content, name=name)
    by_schema = read_table(content, name=name, columns=encoder.file_columns)

    assert [column.kind for column in labelled.columns] == KINDS
    assert labelled.records(9) == unlabelled.records(9) == RECORDS
    assert_array_equal(encoder.transform(by_schema), encoder.transform(clean))


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (" \n\n", {}, "empty"),
        (
            CLEAN.replace("20.5", "heavy"),
            {},
            r"Row 3 \(line 4\), column 'mass': 'heavy' is not a number",
        ),
        ("x,y\n" + "<LOD,a\n" * 30 + "".join(f"{i}.5,a\n" for i in range(12)), {}, "'<LOD'"),
        (CLEAN.replace("20.5", "1e999"), {}, "Row 3.*infinite"),
        (CLEAN.replace("02-03", "02-30"), {}, "Row 2.*not a date"),
        (CLEAN.replace(",8", ",8,9"), {}, "Line 3 has 6 fields"),
        (CLEAN.replace(",8", ""), {}, "Line 3 has 4 fields"),
        ("a,b\n1,2,3\n4,5,6\n", {}, "Line 2 has 3 fields"),
        (CLEAN.replace(",8", ',"8'), {}, "Line 3 opens a quote"),
        ('y,note\n1,"5 inch\n2,fine\n3,"so" so\n', {}, "Line 2 opens a quote"),
        (CLEAN.replace("mass", "Length "), {}, "same name"),
        (CLEAN.partition("\n")[2].replace("red", "1"), {}, "`header_row`"),
        (CLEAN.replace("blue", "blé").encode("cp1252"), {}, "Line 3 is not UTF-8.*`encoding`"),
        (CLEAN.encode("utf-16-le"), {}, "not UTF-8.*`encoding`"),
        (with_dates("01/02/2024", "03/02/2024", "05/11/2024"), {}, "ambiguous.*`date_format`"),
        (with_dates("15/01/2024", "02/13/2024", "05/11/2024"), {}, "Row 2.*`date_format`"),
        ('a,b\n"1,234",x\n5,y\n', {}, "ambiguous.*`decimal`"),
        ("a;b\n1.234;x\n5;y\n", {}, "ambiguous.*`decimal`"),
        ("a;b\n1,5;x\n2,5;x\n3.5;y\n", {}, "Row 3.*decimal mark"),
        ("id,a\nr1,1\nr2,2\nTotal,3\n", {}, "totals"),
        (gzip.compress(CLEAN.encode())[:-9], {}, "cut short"),
        ('{"a": 1}\n{"a": NaN}\n', {"format": "jsonl"}, "Line 2 is not valid JSON"),
        ('{"a": 1}\n\n{"a": [1]}\n', {"format": "jsonl"}, "Line 3, column 'a'.*single value"),
        (pd.DataFrame({"a": [[1], [2]]}).to_parquet(), {"format": "parquet"}, "single numbers"),
        (workbook(a=GRID, b=GRID), {"format": "xlsx"}, "'a', 'b'.*`sheet`"),
        ("1 1:2\n1 2:3\n1 x:3\n1 1:1\n", {"format": "svmlight"}, "Line 3 is not svmlight"),
        ("1 1:2\n1 2:nan\n", {"format": "svmlight"}, "Line 2.*NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_bad_or_ambiguous_file_is_refused_with_its_cause(content, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(content, **options)


@pytest.mark.parametrize(
    ("content", "options", "first_row"),
    [
        ("a;b\n1.234;x\n", {"decimal": ","}, {"a": 1234, "b": "x"}),
        ("a;b\n1.234;0,5\n", {}, {"a": 1234, "b": 0.5}),
        ("a\n01/02/2024\n", {"date_format": "%m/%d/%Y"}, {"a": "2024-01-02"}),
        ("a\n45306\n", {"date_format": "spreadsheet", "kinds": {"a": "date"}}, {"a": "2024-01-15"}),
        (
            "a\n86401\n",
            {"date_format": "unix", "kinds": {"a": "date"}},
            {"a": "1970-01-02 00:00:01"},
        ),
        ("a,y\n-1.0,-1\n2,1\n", {"missing": ("-1",), "label": "y"}, {"a": None, "y": -1}),
        ("a,y\n-1,-1\n2,1\n", {"missing": ("y:-1",), "label": "y"}, {"a": -1, "y": None}),
        ("a,y\n1,NA\n2,EU\n", {"missing": ("y:",), "label": "y"}, {"a": 1, "y": "NA"}),
        ("a\nabout 3\n2\n", {"kinds": {"A": "category"}}, {"a": "about 3"}),
        ("1,2\n3,4\n", {"header_row": 0}, {"x0": 1, "x1": 2}),
        ("a,b\nc,d\n3,4\n", {"header_row": 2}, {"c": 3, "d": 4}),
        ("a b\n1 2\n", {"separator": " "}, {"a": 1, "b": 2}),
        ("é,b\n1,2\n".encode("utf-16"), {"encoding": "utf-16"}, {"é": 1, "b": 2}),
        (workbook(a=GRID, b=[["x"], [1]]), {"format": "xlsx", "sheet": "B"}, {"x": 1}),
    ],
    ids=lambda value: "",
)
def test_an_option_settles_the_reading(content, options, first_row):
    assert read(content, **options).records(1) == [first_row]


def test_rows_far_down_settle_what_the_first_rows_leave_open():
    content = "day;late;mass\n" + "01/02/2024;;1,500\n" * 70_000 + "13/02/2024;red;2,5\n"

    table = read(content)

    assert [column.kind for column in table.columns] == ["date", "category", "number"]
    assert table.records(1) == [{"day": "2024-02-01", "late": None, "mass": 1.5}]


def test_a_blank_line_far_down_is_skipped_and_counted():
    content = "x,y\n" + "1.5,a\n" * 200_000 + "\n,\n2.5,b\n"

    assert len(read(content)) == 200_001
    with pytest.raises(InvalidInput, match=r"Row 200002 \(line 200005\)"):
        read(content + "inf,c\n")


def test_prediction_reads_by_the_stored_schema():
    stored = [Column("code", "category"), Column("day", "date", date_format="%d/%m/%Y")]

    table = read_table(b"extra,DAY,code\ninf,01/02/2024,1.10\n", columns=stored)

    assert table.records(1) == [{"code": "1.10", "day": "2024-02-01"}]
    with pytest.raises(InvalidInput, match="lacks the columns 'day'"):
        read_table(b"code\n1\n", columns=stored)


def test_identifiers_that_the_schema_lacks_and_columns_to_keep_are_echoed():
    content = b"order_no,x,note,other\n007,1.5,hi,1\n"

    table = read_table(content, ReadOptions(keep=("Note", "x")), columns=[Column("x", "number")])

    assert table.identifiers() == {"order_no": ["007"], "note": ["hi"], "input_x": ["1.5"]}
    assert table.values("x") == [1.5]
    assert Encoder.numeric(1).identifiers([{"x0": 1, "ID": 7, "other": 2}]) == {"ID": [7]}


def test_a_workbook_keeps_times_of_day_among_midnights():
    content = workbook(a=[["at"], [datetime(2024, 1, 1)], [datetime(2024, 1, 1, 9, 30)]])

    assert read(content, format="xlsx").records(2)[1] == {"at": "2024-01-01 09:30:00"}


def test_a_typed_time_of_day_is_spelled_as_in_a_csv_file():
    content = workbook(a=[["shift"], [time(9, 30)]])

    assert read(content, format="xlsx").records(1) == read("shift\n09:30:00\n").records(1)


def test_a_workbook_with_a_far_off_cell_is_refused_before_it_is_loaded():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "a", 1
    book.save(file := io.BytesIO())

    with pytest.raises(LimitExceeded, match="cells"):
        read(file.getvalue(), format="xlsx")


def test_a_far_off_cell_that_is_only_formatted_does_not_count():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"] = "a", 1
    book.active["XFD1048576"].number_format = "0.00"
    book.save(file := io.BytesIO())

    assert read(file.getvalue(), format="xlsx").records(9) == [{"a": 1}]


@pytest.mark.parametrize("name", ["zipped.csv.gz", "table.parquet", "stream.arrow", "book.xlsx"])
def test_the_decompressed_size_is_limited(name):
    with pytest.raises(LimitExceeded, match="decompressed"):
        read_table(VARIANTS[name], name=name, limits=Limits(bytes=50))


@pytest.mark.parametrize("name", ["a.parquet", "delta.parquet", "a.arrow"])
def test_a_small_file_that_unpacks_hugely_is_refused_before_it_does(name, tmp_path):
    table = pa.table({"note": ["x" * 10_000] * 2000})
    write = {
        "a.parquet": pq.write_table,
        "delta.parquet": partial(
            pq.write_table, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"
        ),
        "a.arrow": feather.write_feather,
    }[name]
    write(table, tmp_path / name, compression="zstd")
    assert len(read_table(tmp_path / name)) == 2000
    before = pa.default_memory_pool().total_bytes_allocated()

    with pytest.raises(LimitExceeded, match="decompressed"):
        read_table(tmp_path / name, limits=Limits(bytes=10**6))

    assert pa.default_memory_pool().total_bytes_allocated() - before < table.nbytes / 4


notes = st.text('ab ,;"\n\t', max_size=8).map(lambda text: f"x{text}x")


@given(
    st.lists(st.tuples(st.floats(-1e30, 1e30), notes), min_size=1, max_size=40),
    st.sampled_from(",;\t"),
    st.integers(8, 60),
)
def test_what_the_csv_module_writes_is_read_exactly_wherever_chunks_end(rows, separator, size):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([("v", "note"), *rows])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "PARSER_BLOCK_BYTES", size)
        table = read(text.getvalue(), decimal=".", separator=separator)

    assert [tuple(record.values()) for record in table.records(99)] == rows


@given(
    st.lists(st.text('ab ,,""\n\r\u00a0', max_size=7), min_size=1, max_size=12),
    st.integers(4, 30),
)
def test_arrow_and_the_csv_module_agree_on_every_row(pieces, size):
    content = "a,b\n" + "".join(
        f"{piece}\n" if "," in piece else f'x,"{piece}"\n' for piece in pieces
    )

    def rows():
        file = File(content.encode(), ReadOptions(separator=",", header_row=1), Limits())
        try:
            return [
                (a.as_py().strip(), b.as_py().strip())
                for block in delimited.Delimited(file).blocks(["a", "b"])
                for a, b in zip(*block.cells.values(), strict=True)
            ]
        except InvalidInput:
            return "refused"

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "PARSER_BLOCK_BYTES", size)
        quick = rows()
        patch.setattr(delimited, "find_rows", lambda *_: None)
        assert quick == rows()


def test_blank_lines_line_breaks_and_an_empty_column_need_no_slow_parser(monkeypatch):
    content = "x,empty,note\r\n" + '1.5,,"a\r\n\r\n""b"", c"\r\n\r\n ,"",\r\n' * 50
    monkeypatch.setattr(lines, "PARSER_BLOCK_BYTES", 41)
    monkeypatch.delattr(delimited.Delimited, "_read_irregular")

    assert read(content).records(99) == [{"x": 1.5, "empty": None, "note": 'a\r\n\r\n"b", c'}] * 50
    with pytest.raises(InvalidInput, match=r"Row 51 \(line 252\), column 'x'"):
        read(content + "heavy,,\r\n")


json_values = st.sampled_from(
    [None, True, 1, 2.5, 2**60 + 1, 2**63, "1", "2024-01-01T00:00:00", "é", "a} null"]
)


@given(
    st.dictionaries(st.sampled_from("ab"), json_values, min_size=1),
    st.lists(st.dictionaries(st.sampled_from("abc"), json_values), max_size=3),
)
def test_json_lines_keep_their_values_whatever_keys_and_types_come_later(usual, later):
    records = [usual] * 20 + later + [usual] * 20
    names = list(dict.fromkeys(name for record in records for name in record))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_lines, "_FIRST_BYTES", 1)
        patch.setattr(lines, "PARSER_BLOCK_BYTES", 100)
        content = "\r\n".join(map(json.dumps, records)).encode()
        source = json_lines.JsonLines(File(content, ReadOptions(), Limits()))
        blocks = list(source.blocks(source.names))

    assert source.names == names
    for name in names:
        found = [as_text(cell) for block in blocks for cell in block.cells[name].to_pylist()]
        assert found == [as_text(record.get(name)) for record in records]


@pytest.mark.parametrize(
    "line", [b"null", b'{"a": 1.5} null', b'{"a": NaN}', b'{"b": "\xff"}', b'{"a": 1.5}{"a": 2.5}']
)
def test_a_bad_json_line_far_down_is_named(line):
    good = b'{"a": 1.5, "b": "x"}\n' * 2000

    with pytest.raises(InvalidInput, match="Line 2001 is not"):
        read(good + line + b"\n" + good, format="jsonl")


def test_a_stream_of_single_rows_is_read_as_few_blocks():
    table = pa.table({"x": np.arange(2500) + 0.5})
    with pa.ipc.new_stream(sink := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, max_chunksize=1)

    blocks = list(read_blocks(sink.getvalue(), name="a.arrow"))

    assert len(blocks) == 3
    assert pa.concat_tables(block.data for block in blocks) == table


def test_times_of_day_are_read_in_any_spelling():
    for clocks in (["09:05:30", "21:00"], ["9:05:30 am", "9:00 PM"]):
        table = read("at\n31.01.2024 {}\n01.02.2024 {}\n02.02.2024\n".format(*clocks))

        times = [row["at"] for row in table.records(3)]
        assert times == ["2024-01-31 09:05:30", "2024-02-01 21:00:00", "2024-02-02"]


@given(st.sampled_from(sorted(VARIANTS)), st.data())
def test_a_damaged_file_is_read_or_refused_but_never_crashes(name, data):
    content = VARIANTS[name]
    content = bytearray(content.encode() if isinstance(content, str) else content)
    for position in data.draw(st.lists(st.integers(0, len(content) - 1), max_size=4)):
        content[position] = data.draw(st.sampled_from(b'\0\xff\n",;9e-'))

    try:
        assert len(read_table(bytes(content), name=name)) > 0
    except InvalidInput as error:
        assert len(str(error)) > 10  # noqa: PT017


def test_a_wide_svmlight_file_stays_sparse_through_storage_and_encoding(tmp_path):
    X = sparse.random_array((60, 200_000), density=1e-4, format="csr", rng=0)
    X.data = X.data.round(6)
    dump_svmlight_file(sparse.csr_matrix(X), np.arange(60) % 2 * 2 - 1, str(tmp_path / "a.svm"))
    write_stored(tmp_path / "a.parquet", read_blocks(tmp_path / "a.svm"))

    table = read_stored(tmp_path / "a.parquet")
    encoder = Encoder.fit(table)

    assert table.classes == (-1, 1)
    assert table.as_target().classes == ()
    assert abs(encoder.transform(table) - X[:, : encoder.width]).max() < 1e-12
    wider = read_table(b"0 3:2 999999:1\n", name="b.svm", columns=encoder.columns)
    assert (encoder.transform(wider) != encoder.transform([{"3": 2}])).nnz == 0


def test_blocks_are_stored_and_sampled_as_one_table(tmp_path):
    content = "x,y\n" + "".join(f"{i}.5,{i // 150_000}\n" for i in range(150_000)) + "0.1,late\n"
    blocks = list(read_blocks(content.encode(), ReadOptions(label="y")))

    summary = write_stored(tmp_path / "a.parquet", blocks)

    assert len(blocks) > 1
    assert (summary.rows, summary.classes) == (150_001, ("0", "late"))
    assert sample_stored(tmp_path / "a.parquet", np.array([2, 150_000]))[0].records(9) == [
        {"x": 2.5, "y": "0"},
        {"x": 0.1, "y": "late"},
    ]
