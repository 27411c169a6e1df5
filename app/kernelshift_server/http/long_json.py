"""A long JSON text, parsed a piece at a time.

Parsers hold the interpreter lock until they end, and with it every other request of the process.
So a long array or object is cut between its members, and each run of members is parsed by itself.
The cuts are only guesses until their runs parse. On any fault the whole text is parsed at once,
which also words the error.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import orjson

from kernelshift_server.http.strict_json import blank_escapes, nesting

PIECE_BYTES = 256 * 1024
# Cutting costs time, and a text of up to this many pieces holds nobody up for long.
MAX_UNCUT_PIECES = 8

Parse = Callable[[bytes, int, str], Any]
"""Takes a text, how deep it may nest, and the key that it stands under. For a JSON array it may
return a numpy array."""

_SPACE = re.compile(rb"[ \t\r\n]*+")
_KEY = re.compile(rb'[ \t\r\n]*+("(?:[^"\\]++|\\.)*+")[ \t\r\n]*+:')
_CLOSING = {b"[": b"]", b"{": b"}"}


def parse_in_pieces(text: bytes, max_depth: int, parse: Parse) -> Any:
    """What `parse` makes of the whole text."""
    if is_long(text):
        start = len(BOM_UTF8) if text.startswith(BOM_UTF8) else 0
        with suppress(ValueError, RecursionError):
            value, end = _container(text, start, max_depth, "", parse)
            if end == len(text):
                return value
    return parse(text, max_depth, "")


def is_long(text: bytes) -> bool:
    return len(text) > MAX_UNCUT_PIECES * PIECE_BYTES


def _container(text: bytes, start: int, max_depth: int, key: str, parse: Parse) -> tuple[Any, int]:
    """The array or object from `start` on, and where the space after it ends."""
    edge = _after_space(text, start)
    opening = text[edge : edge + 1]
    if opening not in _CLOSING or max_depth < 1:
        raise ValueError
    closing = _CLOSING[opening]
    parts: list[Any] = []
    while not parts or text.startswith(b",", edge):
        start = edge + 1
        if run := _whole_members(text[start : start + PIECE_BYTES]):
            parts.append(parse(opening + run + closing, max_depth, key))
            edge = start + len(run)
        elif opening == b"[":  # The next member is longer than a piece.
            value, edge = _container(text, start, max_depth - 1, "", parse)
            parts.append([value])
        elif quoted := _KEY.match(text, start):
            name = orjson.loads(quoted[1])
            value, edge = _container(text, quoted.end(), max_depth - 1, name, parse)
            parts.append({name: value})
        else:
            raise ValueError
    if not text.startswith(closing, edge) or not all(map(len, parts)):  # As in `[1, ]`.
        raise ValueError
    return _joined(parts), _after_space(text, edge + 1)


def _after_space(text: bytes, start: int) -> int:
    return _SPACE.match(text, start).end()  # type: ignore[union-attr]


def _whole_members(window: bytes) -> bytes:
    """The members that end within the window, which begins with one."""
    characters = np.frombuffer(blank_escapes(window), np.uint8)
    square = characters & 0xDF  # Curly brackets differ from square ones in this one bit.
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
