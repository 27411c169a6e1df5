"""Reading a JSON body."""

from codecs import BOM_UTF8
from typing import Any

import numpy as np
import orjson

from kernelshift.errors import InvalidInput

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1


def parse_json(body: bytes, max_depth: int) -> Any:
    """Strict JSON: no NaN, no infinity and no nesting past `max_depth`."""
    if body.count(b"[") + body.count(b"{") > max_depth and _depth(body) > max_depth:
        raise InvalidInput(f"The JSON body nests deeper than the limit of {max_depth} levels.")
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


def _depth(text: bytes) -> int:
    marks = np.frombuffer(blank_escapes(text).translate(None, _NOT_STRUCTURE), np.uint8)
    return int(nesting(marks)[0].max(initial=0))
