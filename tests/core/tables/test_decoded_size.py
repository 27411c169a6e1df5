"""Blocks and limits go by what a file's cells take once they are decoded."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kernelshift.errors import InvalidInput
from kernelshift.tables import LimitExceeded, Limits, ReadOptions, read_blocks, read_table, stored
from kernelshift.tables.files import columnar
from kernelshift.tables.files.parquet_pages import pages_by_group
from kernelshift.tables.options import LONGEST_NAME, LONGEST_ROW
from tests.server.hostile import arrow, parquet, shared, views, workbook

TEXT = "word " * 199 + "end"
ROWS = 2_000


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("use_dictionary", [True, False])
def test_the_pages_add_up_to_what_the_footer_says(version, use_dictionary):
    rng = np.random.default_rng(0)
    columns = {"n": rng.normal(size=ROWS), "t": [f"{i % 700}{TEXT * 3}" for i in range(ROWS)]}
    options = {"data_page_size": 2_000, "write_batch_size": 50, "row_group_size": 1_500}
    content = parquet(columns, data_page_version=version, use_dictionary=use_dictionary, **options)
    metadata = pq.read_metadata(io.BytesIO(content))

    chunks = [metadata.row_group(g).column(c) for g in range(2) for c in range(2)]
    pages = [found for group in pages_by_group(pa.BufferReader(content)) for found in group]
    for chunk, found in zip(chunks, pages, strict=True):
        assert sum(page.values for page in found) == chunk.num_values
        assert sum(page.is_dictionary for page in found) == use_dictionary
        # The footer also counts the headers, which can quote two values.
        headers = chunk.total_uncompressed_size - sum(page.size for page in found)
        assert 0 < headers < len(found) * (100 + 7 * len(TEXT))


def test_a_damaged_column_entry_is_refused_and_does_not_abort_the_process():
    required = pa.schema([pa.field("t", pa.string(), nullable=False)])
    content = parquet({"t": ["a", None, "b"]})
    # The footer still counts two definition levels, but its schema now allows only one.
    optional = b"\x25\x02\x18\x01t"
    damaged = content.replace(optional, b"\x25\x00\x18\x01t")
    assert pq.read_schema(io.BytesIO(damaged)) == required

    with pytest.raises(InvalidInput, match="cannot be read as Parquet"):
        read_table(damaged, name="d.parquet")


LATE = ["short"] * ROWS + [f"{i} {TEXT}" for i in range(ROWS)]
REPEATED_THEN_DISTINCT = [TEXT] * ROWS + [f"{i}" for i in range(20 * ROWS)]
SMALL_PAGES = {"data_page_size": 2**12, "write_batch_size": 16, "dictionary_pagesize_limit": 2**12}
FILES = {
    "dictionary.parquet": ([TEXT] * ROWS, lambda: parquet({"t": shared(TEXT, ROWS)})),
    "late.parquet": (LATE, lambda: parquet({"t": LATE}, row_group_size=ROWS, **SMALL_PAGES)),
    "given up.parquet": (
        REPEATED_THEN_DISTINCT,
        lambda: parquet({"t": REPEATED_THEN_DISTINCT}, **SMALL_PAGES),
    ),
    "dictionary.arrow": ([TEXT] * ROWS, lambda: arrow({"t": shared(TEXT, ROWS)})),
    "views.arrow": ([TEXT] * ROWS, lambda: arrow({"t": views(TEXT, ROWS)})),
}


@pytest.mark.parametrize("name", FILES)
def test_long_text_comes_whole_in_small_blocks_and_counts_in_full(name, monkeypatch):
    monkeypatch.setattr(columnar, "BLOCK_BYTES", 50_000)
    expected, content = FILES[name][0], FILES[name][1]()
    options = ReadOptions(kinds={"t": "text"})

    blocks = [block.data["t"] for block in read_blocks(content, options, name=name)]

    assert [text for cells in blocks for text in cells.to_pylist()] == expected
    assert max(cells.nbytes for cells in blocks) < 150_000
    with pytest.raises(LimitExceeded, match="decompressed"):
        read_table(content, options, name=name, limits=Limits(bytes=ROWS * len(TEXT) - 1))


def test_a_workbooks_shared_strings_count_for_each_use():
    content = workbook({"A1": "t"} | {f"A{row + 2}": 0 for row in range(ROWS)}, TEXT)
    size = ROWS * len(TEXT)

    assert len(read_table(content, name="d.xlsx", limits=Limits(bytes=2 * size))) == ROWS
    with pytest.raises(LimitExceeded, match="decompressed"):
        read_table(content, name="d.xlsx", limits=Limits(bytes=size - 1))


@pytest.mark.parametrize("before", [1, 300_000])
def test_a_line_is_limited_wherever_it_stands(before):
    def read(length):
        return read_table(b"a,b\n" + b"1,x\n" * before + b"2,".ljust(length, b"x") + b"\n7,x\n")

    assert len(read(LONGEST_ROW)) == before + 2
    with pytest.raises(LimitExceeded, match="line is longer"):
        read(LONGEST_ROW + 1)


def test_carriage_returns_alone_end_the_lines_of_a_long_file():
    numbers = np.arange(1_000_000) + 0.5
    table = read_table(b"a,b\r" + b"".join(b"%.1f,some\r" % number for number in numbers))

    assert np.array_equal(table.data["a"], numbers)


@pytest.mark.parametrize("text", ["a,{}\n1,2\n", "a,y\n1,{}\n2,b\n"], ids=["column", "class"])
def test_a_name_is_limited(text):
    options = ReadOptions(label="y" if "y" in text else None)

    assert len(read_table(text.format("x" * LONGEST_NAME).encode(), options))
    with pytest.raises(LimitExceeded, match="name is over"):
        read_table(text.format("x" * (LONGEST_NAME + 1)).encode(), options)


def test_a_sample_of_much_text_is_an_even_part_of_its_rows(monkeypatch):
    monkeypatch.setattr(columnar, "BLOCK_BYTES", 50_000)
    monkeypatch.setattr(stored, "SAMPLE_TEXT_BYTES", 300_000)
    content, file = arrow({"n": np.arange(ROWS) + 0.5, "t": shared(TEXT, ROWS)}), io.BytesIO()
    stored.write_stored(file, read_blocks(content, name="d.arrow"))

    table, positions = stored.sample_stored(file, np.arange(0, ROWS, 2))

    assert np.array_equal(table.data["n"], positions + 0.5)
    assert 200 < len(positions) <= 300_000 / len(TEXT)
    assert not (positions % 2).any()
    assert np.mean(positions < ROWS / 2) == pytest.approx(0.5, abs=0.1)


def test_a_long_row_that_repeats_a_number_is_no_row_of_totals():
    assert len(read_table(b"a,b\n" + (b"1," + b"xy " * 1_000_000 + b"\n") * 4)) == 4
