"""Reading a JSON body."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson

from kernelshift.errors import InvalidInput
from kernelshift_server.errors import TooLarge

# Each takes 30 times the bytes as a Python object that it may take in the text.
MAX_CONTAINERS = 2_000_000
_SCAN_BYTES = 2**18
# On a longer text, numpy counts sooner than `bytes.count` does.
_SHORT_BYTES = 8192
_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1


def parse_json(body: bytes, max_depth: int) -> Any:
    """Strict JSON: no NaN, no infinity and no nesting past `max_depth`."""
    if brackets(body) > max_depth:
        check_structure(body, max_depth)
    try:
        return orjson.loads(body.removeprefix(BOM_UTF8))  # Windows' editors save one.
    except orjson.JSONDecodeError as error:
        found = error.doc[max(error.pos - 1, 0) : error.pos + 9]
        if "NaN" in found or "Infinity" in found or "infinity" in error.msg:
            raise InvalidInput(
                f"The body has NaN or infinity at character {error.pos}, which JSON does not "
                "allow. Send finite numbers, and null for a missing value."
            ) from None
        raise InvalidInput(f"The body is not valid JSON: {error}.") from None


def blank_escapes(text: bytes) -> bytes:
    """The text at the same length, in which every quote that is left begins or ends a string."""
    return text.replace(b"\\\\", b"  ").replace(b'\\"', b"  ") if b"\\" in text else text


def nesting(marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The depth after each of a text's brackets and quotes, and whether a string is open."""
    in_string = np.logical_xor.accumulate(marks == ord('"'))
    return np.cumsum(_DEPTH_CHANGE[marks] * ~in_string, dtype=np.int32), in_string


def brackets(text: bytes) -> int:
    """The most arrays and objects that a text can have."""
    if len(text) < _SHORT_BYTES:
        return text.count(b"[") + text.count(b"{")
    return sum(int(np.count_nonzero(squared(part) == ord("["))) for part in _scanned(text))


def squared(characters: np.ndarray) -> np.ndarray:
    """The characters with square brackets for curly ones, which differ from those in one bit."""
    return characters & 0xDF


def _scanned(text: bytes) -> Iterator[np.ndarray]:
    characters = np.frombuffer(text, np.uint8)
    return (characters[start : start + _SCAN_BYTES] for start in range(0, len(text), _SCAN_BYTES))


def check_structure(text: bytes, max_depth: int) -> None:
    """Refuse a text for its depth or its number of arrays and objects, without parsing it."""
    depth = count = quotes_before = 0
    for part in _scanned(blank_escapes(text)):
        square, quotes = squared(part), np.flatnonzero(part == ord('"'))
        places = np.flatnonzero((square == ord("[")) | (square == ord("]")))
        is_in_string = (quotes_before + quotes.searchsorted(places)) % 2 == 1
        changes = _DEPTH_CHANGE[part[places[~is_in_string]]]
        if depth + changes.cumsum().max(initial=0) > max_depth:
            raise InvalidInput(f"The JSON body nests deeper than the limit of {max_depth} levels.")
        count += int(np.count_nonzero(changes > 0))
        if count > MAX_CONTAINERS:
            raise TooLarge(
                f"The JSON body has more than the limit of {MAX_CONTAINERS:,} arrays and objects. "
                "Send so many rows as a table file or a dataset."
            )
        depth, quotes_before = depth + int(changes.sum()), quotes_before + len(quotes)
