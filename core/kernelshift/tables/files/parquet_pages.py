"""The sizes of a Parquet file's pages, which Arrow unpacks whole and does not tell beforehand.

The footer is read here too, as pyarrow aborts the process when asked for a damaged column's entry.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import pyarrow as pa

from kernelshift.tables.files.thrift import read_struct

_USUAL_HEADER_BYTES, _MOST_HEADER_BYTES = 2**10, 2**24  # Statistics can quote long values.

# The numbers of fields and of their values, from parquet.thrift.
_GROUPS, _COLUMNS, _COLUMN, _VALUES, _FIRST_DATA, _FIRST_DICTIONARY = 4, 1, 3, 5, 9, 11
_FOOTER = {_GROUPS: {_COLUMNS: {_COLUMN: dict.fromkeys([_VALUES, _FIRST_DATA, _FIRST_DICTIONARY])}}}
_KIND, _SIZE, _STORED_SIZE, _COUNT = 1, 2, 3, 1
# For each kind of data page, the field with its details, and among those, its encoding.
_DETAILS = {0: (5, 2), 3: (8, 4)}
_HEADER = dict.fromkeys([_KIND, _SIZE, _STORED_SIZE]) | {
    details: dict.fromkeys([_COUNT, encoding]) for details, encoding in _DETAILS.values()
}
_DICTIONARY_PAGE, _DICTIONARY_ENCODINGS, _PREFIX_ENCODING = 2, (2, 8), 7


class Page(NamedTuple):
    size: int
    """Unpacked."""
    values: int
    is_dictionary: bool
    holds_indices: bool
    """Whether its values are positions in the dictionary."""
    shares_prefixes: bool
    """Whether each of its values may be as long as the whole page."""


def pages_by_group(stream: pa.NativeFile) -> Iterator[list[list[Page]]]:
    """For each row group, the pages of each column. Arrow must have accepted the footer's size."""
    end = stream.size() - 8
    length = int.from_bytes(stream.read_at(4, end), "little")
    with _damage():
        footer, _ = read_struct(stream.read_at(length, end - length), _FOOTER)
        for group in footer[_GROUPS]:
            yield [list(_pages(stream, chunk[_COLUMN])) for chunk in group[_COLUMNS]]


def _pages(stream: pa.NativeFile, chunk: dict[int, int]) -> Iterator[Page]:
    position, left = chunk[_FIRST_DATA], chunk[_VALUES]
    if 0 < chunk.get(_FIRST_DICTIONARY, 0) < position:
        position = chunk[_FIRST_DICTIONARY]
    while left > 0:
        header, length = _header(stream, position)
        kind, size, stored = header[_KIND], header[_SIZE], header[_STORED_SIZE]
        values = encoding = 0
        if kind in _DETAILS:
            details, field = _DETAILS[kind]
            values, encoding = header[details][_COUNT], header[details][field]
        if min(size, stored, values) < 0:
            raise IndexError
        indices, prefixes = encoding in _DICTIONARY_ENCODINGS, encoding == _PREFIX_ENCODING
        yield Page(size, values, kind == _DICTIONARY_PAGE, indices, prefixes)
        position, left = position + length + stored, left - values


def _header(stream: pa.NativeFile, position: int) -> tuple[dict[int, Any], int]:
    length, rest = _USUAL_HEADER_BYTES, stream.size() - position
    while position >= 0 and rest > 0 and length <= _MOST_HEADER_BYTES:
        try:
            return read_struct(stream.read_at(min(length, rest), position), _HEADER)
        except IndexError:
            length *= 4
    raise IndexError


@contextmanager
def _damage() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, AttributeError):
        raise pa.ArrowInvalid("its metadata is damaged") from None
