"""What a caller may do."""

from dataclasses import dataclass
from enum import StrEnum

from kernelshift_server.errors import Forbidden


class Scope(StrEnum):
    """No scope implies another."""

    predict = "predict"  # Score rows that the caller sends.
    read = "read"  # See metadata, reports and statistics, but no stored row.
    data = "data"  # See stored rows, which model files also hold.
    write = "write"  # Create, change and delete.


@dataclass(frozen=True)
class Caller:
    name: str
    scopes: frozenset[str]

    def may(self, scope: str) -> bool:
        return scope in self.scopes

    def require(self, *scopes: str) -> None:
        for scope in scopes:
            if scope not in self.scopes:
                raise Forbidden(
                    f"This request needs the scope '{scope}', which the key lacks. "
                    f"Make one with `kernelshift keys create --scope {scope}`."
                )


ANONYMOUS = Caller("anonymous", frozenset())
LOCAL_USER = Caller("local", frozenset(Scope))
