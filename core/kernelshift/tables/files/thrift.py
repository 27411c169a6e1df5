"""Thrift's compact protocol, as far as Parquet's footer and page headers use it."""

from typing import Any

import pyarrow as pa

Wanted = dict[int, Any]
"""The fields to keep, by number. For a struct or a list of them, what to keep of each."""

_TRUE, _FALSE, _BYTE, _I16, _I64, _DOUBLE, _BINARY, _LIST, _STRUCT = 1, 2, 3, 4, 6, 7, 8, 9, 12
_MOST_DEPTH = 16


def read_struct(data: bytes, wanted: Wanted | None, at: int = 0, depth: int = 0) -> tuple[Any, int]:
    """Its wanted numbers, structs and lists, and where it ends. Too few bytes are an IndexError."""
    fields, field = {}, 0
    while mark := data[at]:
        kind, field, at = mark & 15, field + (mark >> 4), at + 1
        if mark < 16:
            field, at = _value(data, _I16, None, at, depth)
        if kind > _FALSE:  # A boolean is all in its mark.
            value, at = _value(data, kind, wanted.get(field) if wanted else None, at, depth)
            if wanted and field in wanted:
                fields[field] = value
    return fields, at + 1


def _value(data: bytes, kind: int, wanted: Wanted | None, at: int, depth: int) -> tuple[Any, int]:
    if _I16 <= kind <= _I64:
        number, at = _varint(data, at)
        return (number >> 1) ^ -(number & 1), at
    if kind == _BINARY:
        length, at = _varint(data, at)
        return None, at + length
    if kind in (_TRUE, _FALSE, _BYTE, _DOUBLE):
        return None, at + (8 if kind == _DOUBLE else 1)
    if kind == _STRUCT and depth < _MOST_DEPTH:
        return read_struct(data, wanted, at, depth + 1)
    if kind != _LIST or depth >= _MOST_DEPTH:
        raise pa.ArrowInvalid("its metadata is damaged")
    items, kind = [], data[at] & 15
    count, at = _varint(data, at + 1) if data[at] >> 4 == 15 else (data[at] >> 4, at + 1)
    if count > len(data) - at:
        raise IndexError
    for _ in range(count):
        item, at = _value(data, kind, wanted, at, depth + 1)
        if wanted:
            items.append(item)
    return items, at


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while (byte := data[at]) >= 128 and shift < 63:
        number, shift, at = number | (byte & 127) << shift, shift + 7, at + 1
    return number | byte << shift, at + 1
