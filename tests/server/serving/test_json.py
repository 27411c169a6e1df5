"""The quick ways to read JSON, against the standard library's parser."""

import json
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelshift.errors import InvalidInput
from kernelshift_server.http import long_json
from kernelshift_server.serving import json_arrays

tricky = st.text('[]{},:"\\é', max_size=4)
numbers = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(2**53), 2**53)
keys = tricky | st.sampled_from(["rows", "data"])
values = st.recursive(
    numbers | tricky | st.sampled_from([None, True]),
    lambda inner: st.lists(inner) | st.dictionaries(keys, inner),
    max_leaves=30,
)
matrices = st.lists(st.lists(numbers, min_size=2, max_size=2), min_size=1)
piece_sizes = st.integers(8, 120)


def read(text, piece_bytes, max_depth=32):
    with (
        patch.multiple(long_json, PIECE_BYTES=piece_bytes, MAX_UNCUT_PIECES=1),
        patch.object(json_arrays, "_DIRECT_ARRAY_BYTES", 0),
    ):
        served = SimpleNamespace(takes_numbers=True)
        return json_arrays.read_object(text, served, SimpleNamespace(max_json_depth=max_depth))


def plain(document):
    return json.loads(json.dumps(document, default=np.ndarray.tolist))


@given(matrices, st.lists(values, max_size=2), values, piece_sizes, st.sampled_from([None, 1]))
def test_pieces_and_arrays_give_the_same_document(rows, odd_rows, other, piece_bytes, indent):
    document = {"other": other, "rows": rows + odd_rows + rows}

    assert plain(read(json.dumps(document, indent=indent).encode(), piece_bytes)) == document


@given(values, piece_sizes, st.data())
def test_a_damaged_text_is_refused_exactly_when_it_is_no_json(value, piece_bytes, data):
    text = json.dumps({"rows": [[1, 2]] * 9, "more": [value, value]}, separators=(",", ":"))
    place = data.draw(st.integers(1, len(text) - 1))
    text = text[:place] + data.draw(st.sampled_from(["", *'[]{},:" '])) + text[place + 1 :]

    try:  # Python would accept half a surrogate pair, and a number that overflows.
        expected = json.loads(text)
        json.dumps(expected, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        with pytest.raises(InvalidInput):
            read(text.encode(), piece_bytes)
    else:
        assert plain(read(text.encode(), piece_bytes)) == expected


@pytest.mark.parametrize("row", [[0.5, 1], {"a": 'x"], [', "b": [1, {}]}, 7, "a,b"])
def test_no_parser_gets_more_than_a_piece(row):
    document = {
        "inputs": [{"name": "x", "data": [row] * (1_500_000 // len(json.dumps(row)))}] * 2,
        "id": "1",
    }
    lengths = []

    def parse(text, max_depth, key):
        lengths.append(len(text))
        return json.loads(text)

    assert long_json.parse_in_pieces(json.dumps(document).encode(), 32, parse) == document
    assert max(lengths) <= long_json.PIECE_BYTES + 2


def test_regular_numbers_become_one_array_and_depth_counts_across_pieces():
    rows = np.arange(200.0).reshape(100, 2)
    deep = json.dumps({"a": {"b": [[["x"]]] * 50}}).encode()

    assert (read(json.dumps({"rows": rows.tolist()}).encode(), 100)["rows"] == rows).all()
    assert read(deep, 100, max_depth=5) == json.loads(deep)
    with pytest.raises(InvalidInput, match="4 levels"):
        read(deep, 100, max_depth=4)
