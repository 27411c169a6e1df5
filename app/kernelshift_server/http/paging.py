"""Lists as `{items, next}`. A cursor holds the last item's sort key, so pages never overlap."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Depends, Query
from pydantic import BaseModel, Field, TypeAdapter
from sqlalchemy import Select, literal, tuple_
from sqlalchemy.orm import InstrumentedAttribute, Session

from kernelshift.errors import InvalidInput

Item = TypeVar("Item")

# What both databases accept as a parameter.
_KEY_TYPES = {
    int: Annotated[int, Field(ge=0, lt=2**31)],
    str: Annotated[str, Field(pattern=r"^[^\x00]*$")],
}


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="The `cursor` of the next page; null on the last.")


@dataclass
class PageRequest:
    limit: int = 100
    cursor: str | None = None


async def _page_request(
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Annotated[str | None, Query(description="`next` of the page before.")] = None,
) -> PageRequest:
    return PageRequest(limit, cursor)


Paging = Annotated[PageRequest, Depends(_page_request)]
Search = Annotated[str, Query(max_length=255, description="Only names that contain this.")]


def searched(query: Select[Any], name: InstrumentedAttribute[Any], search: str) -> Select[Any]:
    return query.where(name.icontains(search, autoescape=True)) if search else query


def paginate(
    db: Session,
    query: Select[Any],
    paging: PageRequest,
    *,
    by: list[InstrumentedAttribute[Any]],
    read: Callable[[Any], Item],
    descending: bool = True,
) -> Page[Item]:
    """One page of `query`'s rows, each through `read`. Together, `by` must be unique."""
    kinds = [getattr(column.type, "impl", column.type).python_type for column in by]
    key_type: Any = tuple[*(_KEY_TYPES.get(kind, kind) for kind in kinds)]  # type: ignore[misc]
    codec = TypeAdapter(key_type)
    if paging.cursor:
        try:
            values = codec.validate_json(base64.urlsafe_b64decode(paging.cursor))
        except ValueError:
            raise InvalidInput("cursor: Use the `next` value of an earlier page.") from None
        last = tuple_(*(literal(v, column.type) for v, column in zip(values, by, strict=True)))
        query = query.where(tuple_(*by) < last if descending else tuple_(*by) > last)
    order = [column.desc() if descending else column.asc() for column in by]
    rows = db.scalars(query.order_by(*order).limit(paging.limit + 1)).all()

    cursor = None
    if len(rows) > paging.limit:
        key = tuple(getattr(rows[paging.limit - 1], column.key) for column in by)
        cursor = base64.urlsafe_b64encode(codec.dump_json(key)).decode()
    return Page(items=[read(row) for row in rows[: paging.limit]], next=cursor)
