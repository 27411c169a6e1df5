"""Reading a JSON body."""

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
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        found = error.doc[max(error.pos - 1, 0) : error.pos + 9]
        if "NaN" in found or "Infinity" in found or "infinity" in error.msg:
            raise InvalidInput(
                f"The body has NaN or infinity at character {error.pos}, which JSON does not "
                "allow. Send finite numbers, and null for a missing value."
            ) from None
        raise InvalidInput(f"The body is not valid JSON: {error}.") from None


def _depth(body: bytes) -> int:
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    in_string = np.logical_xor.accumulate(marks == ord('"'))
    return int(np.cumsum(_DEPTH_CHANGE[marks[~in_string]], dtype=np.int32).max(initial=0))
