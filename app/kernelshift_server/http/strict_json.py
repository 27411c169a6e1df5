"""Reading a JSON body."""

from codecs import BOM_UTF8
from typing import Any

import numpy as np
import orjson

from kernelshift.errors import InvalidInput
from kernelshift_server.errors import TooLarge

# Each takes 30 times the bytes as a Python object that it may take in the text.
MAX_CONTAINERS = 2_000_000
_SCAN_BYTES = 2**20
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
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


def nesting(marks: np.ndarray, starts_in_string: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The depth after each of a text's brackets and quotes, and whether a string is open."""
    in_string = np.logical_xor.accumulate(marks == ord('"')) ^ starts_in_string
    return np.cumsum(_DEPTH_CHANGE[marks] * ~in_string, dtype=np.int32), in_string


def brackets(text: bytes) -> int:
    """The most arrays and objects that a text can have."""
    return text.count(b"[") + text.count(b"{")


def check_structure(text: bytes, max_depth: int) -> None:
    """Refuse a text for its depth or its number of arrays and objects, without parsing it."""
    text, depth, count, is_in_string = blank_escapes(text), 0, 0, False
    for start in range(0, len(text), _SCAN_BYTES):
        if not (found := text[start : start + _SCAN_BYTES].translate(None, _NOT_STRUCTURE)):
            continue
        marks = np.frombuffer(found, np.uint8)
        depths, in_string = nesting(marks, is_in_string)
        if depth + depths.max() > max_depth:
            raise InvalidInput(f"The JSON body nests deeper than the limit of {max_depth} levels.")
        count += int(np.count_nonzero((_DEPTH_CHANGE[marks] > 0) & ~in_string))
        if count > MAX_CONTAINERS:
            raise TooLarge(
                f"The JSON body has more than the limit of {MAX_CONTAINERS:,} arrays and objects. "
                "Send so many rows as a table file or a dataset."
            )
        depth, is_in_string = depth + int(depths[-1]), bool(in_string[-1])
