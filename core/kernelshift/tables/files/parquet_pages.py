"""The sizes of a Parquet file's pages, which Arrow unpacks whole and does not tell beforehand.

A page starts with a header in Thrift's compact protocol.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

_DATA, _DICTIONARY, _DATA_V2 = 0, 2, 3
_DICTIONARY_ENCODINGS = (2, 8)
_PREFIX_ENCODING = 7
_USUAL_HEADER_BYTES, _MOST_HEADER_BYTES = 2**10, 2**24  # Statistics can quote long values.
# Thrift's types.
_TRUE, _FALSE, _I16, _I64, _BINARY, _STRUCT = 1, 2, 4, 6, 8, 12


class Page(NamedTuple):
    size: int
    """Unpacked."""
    values: int
    is_dictionary: bool
    holds_indices: bool
    """Whether its values are positions in the dictionary."""
    shares_prefixes: bool
    """Whether each of its values may be as long as the whole page."""


def pages(stream: pa.NativeFile, chunk: Any) -> Iterator[Page]:
    """Those of one column in one row group. `chunk` is its metadata."""
    position = chunk.data_page_offset
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < position:
        position = chunk.dictionary_page_offset
    left = chunk.num_values
    while left > 0:
        header, length = _header(stream, position)
        try:
            kind, size, stored = header[1], header[2], header[3]
            values, encoding = 0, None
            if kind in (_DATA, _DATA_V2):
                details = header[5 if kind == _DATA else 8]
                values, encoding = details[1], details[2 if kind == _DATA else 4]
            if min(size, stored, values, 0) < 0:
                raise TypeError
        except (KeyError, TypeError):
            raise pa.ArrowInvalid("a page's header is damaged") from None
        indices, prefixes = encoding in _DICTIONARY_ENCODINGS, encoding == _PREFIX_ENCODING
        yield Page(size, values, kind == _DICTIONARY, indices, prefixes)
        position, left = position + length + stored, left - values


def _header(stream: pa.NativeFile, position: int) -> tuple[dict[int, Any], int]:
    length, rest = _USUAL_HEADER_BYTES, stream.size() - position
    while position >= 0 and rest > 0 and length <= _MOST_HEADER_BYTES:
        try:
            return _struct(stream.read_at(min(length, rest), position), 0, depth=0)
        except IndexError:
            length *= 4
    raise pa.ArrowInvalid("a page's header is cut off")


def _struct(data: bytes, at: int, depth: int) -> tuple[dict[int, Any], int]:
    """Its numbers and structs by field, and where it ends."""
    fields: dict[int, Any] = {}
    field = 0
    while mark := data[at]:
        kind, field, at = mark & 15, field + (mark >> 4), at + 1
        if mark < 16 or field > 64 or depth > 3:  # No writer leaves such gaps, or nests so deep.
            raise pa.ArrowInvalid("a page's header is damaged")
        if _I16 <= kind <= _I64:
            number, at = _varint(data, at)
            fields[field] = (number >> 1) ^ -(number & 1)
        elif kind == _BINARY:
            length, at = _varint(data, at)
            at += length
        elif kind == _STRUCT:
            fields[field], at = _struct(data, at, depth + 1)
        elif kind not in (_TRUE, _FALSE):
            raise pa.ArrowInvalid("a page's header is damaged")
    return fields, at + 1


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        byte, at = data[at], at + 1
        number |= (byte & 127) << shift
        if byte < 128:
            return number, at
    raise pa.ArrowInvalid("a page's header is damaged")
