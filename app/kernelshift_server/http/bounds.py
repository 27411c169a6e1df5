"""Bounds on a JSON body, apart from the table in a field named `rows`.

Every route's body passes `check_bounds` before its schema sees it, so a schema need only state a
bound that is tighter. Its lists should be `Listed`, which stops at the first wrong entry.
"""

from typing import Annotated, Any, TypeVar

from pydantic import Field

from kernelshift.errors import InvalidInput

ROWS = "rows"
MAX_CHARACTERS = 100_000
MAX_ENTRIES = 20_000
MAX_FIELDS = 2_000
MAX_VALUES = 50_000

_BOUNDS: dict[type, tuple[str, str, int, str]] = {
    str: ("string", "maxLength", MAX_CHARACTERS, "characters"),
    list: ("array", "maxItems", MAX_ENTRIES, "entries"),
    dict: ("object", "maxProperties", MAX_FIELDS, "fields"),
}

Entry = TypeVar("Entry")
Listed = Annotated[list[Entry], Field(fail_fast=True)]


def check_bounds(body: Any) -> None:
    waiting, count = [("body", body)], 0
    while waiting:
        place, value = waiting.pop()
        if (bound := _BOUNDS.get(type(value))) is None:
            continue
        *_, limit, unit = bound
        if len(value) > limit:
            raise InvalidInput(
                f"{place.removeprefix('body.')}: It has {len(value):,} {unit}, and the limit is "
                f"{limit:,}."
            )
        if isinstance(value, str):
            continue
        if (count := count + len(value)) > MAX_VALUES:
            raise InvalidInput(f"Beside any rows, a body may hold {MAX_VALUES:,} values.")
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            if key != ROWS or not isinstance(member, list):
                waiting += [(f"{place}.{str(key)[:100]}", part) for part in (key, member)]


def state_bounds(schema: dict[str, Any], named: dict[str, Any]) -> None:
    """Write the bounds into a body's JSON Schema. `named` has the schemas that it refers to."""
    if reference := schema.get("$ref"):
        schema = named[reference.rpartition("/")[2]]
    for kind, keyword, limit, _ in _BOUNDS.values():
        if schema.get("type") == kind and "enum" not in schema:
            schema.setdefault(keyword, limit)
    parts = [part for name, part in schema.get("properties", {}).items() if name != ROWS]
    parts += [*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")]
    for part in parts:
        if isinstance(part, dict):
            state_bounds(part, named)
