"""A long JSON text, parsed a piece at a time.

Parsers hold the interpreter lock until they end, and with it every other request of the process.
So a long array or object is cut between its members, and each run of members is parsed by itself.
The cuts are only guesses until their runs parse. A faulty text is never parsed as a whole either.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Callable
from typing import Any

import numpy as np
import orjson

from kernelshift.errors import InvalidInput
from kernelshift_server.http.strict_json import (
    MAX_CONTAINERS,
    blank_escapes,
    brackets,
    check_structure,
    nesting,
    squared,
)

PIECE_BYTES = 256 * 1024
# Cutting costs time, and a text of up to this many pieces holds nobody up for long.
MAX_UNCUT_PIECES = 8

Parse = Callable[[bytes, int, str], Any]
"""Takes a text, how deep it may nest, and the key that it stands under. For a JSON array it may
return a numpy array."""

_SPACE = re.compile(rb"[ \t\r\n]*+")
_KEY = re.compile(rb'[ \t\r\n]*+("(?:[^"\\]++|\\.)*+")[ \t\r\n]*+:')
_SCALAR = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[^\s,:"\[\]{}]++')
_CLOSING = {b"[": b"]", b"{": b"}"}


def parse_in_pieces(text: bytes, max_depth: int, parse: Parse) -> Any:
    """What `parse` makes of the whole text."""
    if not is_long(text):
        return parse(text, max_depth, "")
    if brackets(text) > MAX_CONTAINERS:
        check_structure(text, max_depth)
    try:
        start = len(BOM_UTF8) if text.startswith(BOM_UTF8) else 0
        value, end = _value(text, start, max_depth, "", parse)
        if end < len(text):
            raise _unexpected(end)
    except InvalidInput:
        check_structure(text, max_depth)  # A piece knows only the depth that was left for it.
        raise
    return value


def is_long(text: bytes) -> bool:
    return len(text) > MAX_UNCUT_PIECES * PIECE_BYTES


def _value(text: bytes, start: int, max_depth: int, key: str, parse: Parse) -> tuple[Any, int]:
    """The value from `start` on, and where the space after it ends."""

    def parsed(piece: bytes, position: int) -> Any:
        try:
            return parse(piece, max_depth, key)
        except InvalidInput as error:
            raise InvalidInput(f"{error} This counts from byte {position:,}.") from None

    edge = _after_space(text, start)
    if scalar := _SCALAR.match(text, edge):
        return parsed(scalar[0], edge), _after_space(text, scalar.end())
    opening = text[edge : edge + 1]
    if opening not in _CLOSING or max_depth < 1:
        raise _unexpected(edge)
    closing = _CLOSING[opening]
    if text.startswith(closing, end := _after_space(text, edge + 1)):
        return orjson.loads(opening + closing), _after_space(text, end + 1)
    parts: list[Any] = []
    while not parts or text.startswith(b",", edge):
        start = edge + 1
        if run := _whole_members(text[start : start + PIECE_BYTES]):
            parts.append(parsed(opening + run + closing, edge))
            edge = start + len(run)
        elif opening == b"[":  # The next member is longer than a piece.
            value, edge = _value(text, start, max_depth - 1, "", parse)
            parts.append([value])
        elif quoted := _KEY.match(text, start):
            name = parsed(quoted[1], quoted.start(1))
            value, edge = _value(text, quoted.end(), max_depth - 1, name, parse)
            parts.append({name: value})
        else:
            raise _unexpected(start)
        if not len(parts[-1]):  # As in `[1, ]`.
            raise _unexpected(edge)
    if not text.startswith(closing, edge):
        raise _unexpected(edge)
    return _joined(parts), _after_space(text, edge + 1)


def _unexpected(position: int) -> InvalidInput:
    return InvalidInput(f"The body is not valid JSON: it is cut off or wrong at byte {position:,}.")


def _after_space(text: bytes, start: int) -> int:
    return _SPACE.match(text, start).end()  # type: ignore[union-attr]


def _whole_members(window: bytes) -> bytes:
    """The members that end within the window, which begins with one."""
    characters = np.frombuffer(blank_escapes(window), np.uint8)
    square = squared(characters)
    is_mark = (square == ord("[")) | (square == ord("]")) | (characters == ord('"'))
    marks = np.flatnonzero(is_mark)
    depth, in_string = nesting(characters[marks])
    if len(closings := marks[depth < 0]):
        return window[: closings[0]]
    # Gap i lies before mark i. A comma between members is in one outside all brackets and strings.
    bounds = np.concatenate([[0], marks, [len(window)]])
    for gap in np.flatnonzero(np.append(True, (depth == 0) & ~in_string))[:-5:-1]:
        if (comma := window.rfind(b",", bounds[gap], bounds[gap + 1])) >= 0:
            return window[:comma]
    return b""


def _joined(parts: list[Any]) -> Any:
    if isinstance(parts[0], dict):
        return {key: value for part in parts for key, value in part.items()}
    row_shapes = {part.shape[1:] if isinstance(part, np.ndarray) else None for part in parts}
    if len(row_shapes) == 1 and None not in row_shapes:
        return np.concatenate(parts)
    joined = []
    for part in parts:
        joined += part.tolist() if isinstance(part, np.ndarray) else part
    return joined
