"""How a version is named: `name`, `name:3` or `name@alias`."""

import re
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

from fastapi import Path
from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator
from pydantic_core import PydanticCustomError

from kernelshift.errors import InvalidInput

PRODUCTION = "production"
SHADOW = "shadow"
LATEST = "latest"  # Never stored: always the highest version.

_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}"
_ALIAS = r"[A-Za-z][A-Za-z0-9_-]{0,63}"
_REF = re.compile(rf"({_NAME})(?::(0|[1-9][0-9]{{0,8}})|@({_ALIAS}))?")
_REF_HELP = "`name` (its `production` alias), `name:3` or `name@alias`"


def _explained(characters: str) -> WrapValidator:
    """Says in words what a name's pattern allows."""

    def validate(value: Any, check: ValidatorFunctionWrapHandler) -> str:
        try:
            return check(value)
        except ValidationError:
            raise PydanticCustomError("name", "Use {what}", {"what": characters}) from None

    return WrapValidator(validate)


ModelName = Annotated[
    str,
    Field(pattern=f"^{_NAME}$", examples=["digits"]),
    _explained("up to 128 letters, digits, '_', '-' and '.', and begin with a letter or digit"),
]
AliasName = Annotated[
    str,
    Field(pattern=f"^{_ALIAS}$", examples=[PRODUCTION]),
    _explained("up to 64 letters, digits, '_' and '-', and begin with a letter"),
]
VersionNumber = Annotated[int, Field(ge=1, lt=10**9)]
RefInPath = Annotated[str, Path(description=_REF_HELP, examples=["digits"])]


class Ref(NamedTuple):
    """A model's name, with either a `number` or an `alias`."""

    model: str
    number: int | None
    alias: str | None


@lru_cache(maxsize=1024)
def parse_ref(text: str) -> Ref:
    match = _REF.fullmatch(text)
    if not match:
        raise InvalidInput(
            f"{text[:200]!r} does not name a model version. Write {_REF_HELP}, with letters, "
            "digits, '_', '-' and '.' in the name."
        )
    name, number, alias = match.groups()
    return Ref(name, int(number), None) if number else Ref(name, None, alias or PRODUCTION)
