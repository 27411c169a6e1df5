"""Columns, and how those of several tables are matched."""

from collections.abc import Iterable, Sequence
from dataclasses import field, replace
from typing import Literal

from pydantic import PositiveInt
from pydantic.dataclasses import dataclass

from kernelshift.arrays import Many
from kernelshift.errors import BadRow, InvalidInput
from kernelshift.tables.cells import fold

Kind = Literal["number", "category", "text", "date", "id"]


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    width: PositiveInt | None = None
    """The width of a whole block of numbers whose columns have no names, such as a sparse file."""
    date_format: str | None = None
    missing: Many[str] = ()
    """The user's codes for a missing value."""
    empty: bool = False
    """No row has a value, so the kind is arbitrary."""
    duration: bool = False
    """The numbers are seconds, and may be written as 00:12:31."""
    boolean: bool = field(default=False, compare=False)
    """The values are 1 and 0, or words for true and false. Either may stand for the other."""


def listed(names: Iterable[object], at_most: int = 20) -> str:
    """Names for a message."""
    shown = [repr(name)[:80] for name in names]
    rest = f" and {len(shown) - at_most} more" if len(shown) > at_most else ""
    return ", ".join(shown[:at_most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def match_names(wanted: Iterable[str], present: Iterable[str]) -> dict[str, str]:
    """Each wanted name that is present, whatever its case and spaces, with its spelling there."""
    wanted, present = list(wanted), dict.fromkeys(present)
    if all(name in present for name in wanted):
        return {name: name for name in wanted}
    spellings = {fold(name): name for name in present}
    return {name: spellings[folded] for name in wanted if (folded := fold(name)) in spellings}


def require_names(
    wanted: Sequence[str], present: Iterable[str], where: str | int
) -> dict[str, str]:
    """`match_names`, or an error about `where`: a subject for its message, or a row's position."""
    present = list(present)
    found = match_names(wanted, present)
    if lacking := [name for name in wanted if name not in found]:
        fault = (
            f"lacks the columns {listed(lacking)}; it has {listed(present)}. "
            "Columns are matched by name, in any order."
        )
        raise BadRow(where, fault) if isinstance(where, int) else InvalidInput(f"{where} {fault}")
    return found


def feature_columns(
    sources: Sequence[Sequence[Column]],
    target: Sequence[Column] | None,
    labels: Iterable[str | None] = (),
    ignore: Iterable[str] = (),
    weight: str | None = None,
    group: str | None = None,
) -> tuple[Column, ...]:
    """The columns that a model of these tables takes, in the order of the first source.

    `labels` names the tables' label columns, none of which is a feature in any table.
    """
    titles = [f"source {i + 1}" for i in range(len(sources))] if sources[1:] else ["the source"]
    tables = dict(zip(titles, sources, strict=True))
    for title, columns in tables.items():
        _check_roles(title, columns, weight, group)
    if target is not None:
        tables["the target"] = target

    ignore, roles = list(ignore), [name for name in (*labels, weight, group) if name]
    known = [column.name for columns in tables.values() for column in columns]
    found = match_names(ignore, known + roles)
    if unknown := [name for name in ignore if name not in found]:
        raise InvalidInput(
            f"`ignore` names columns that no data set has: {listed(unknown)}. "
            f"The columns are {listed(dict.fromkeys(known))}."
        )
    excluded = {fold(name) for name in ignore + roles}
    if all(columns == sources[0] for columns in tables.values()):
        tables = {titles[0]: sources[0]}  # They may be thousands, and need no matching.
    features = {
        title: {name: column for column in columns if (name := fold(column.name)) not in excluded}
        for title, columns in tables.items()
    }

    merged = features.pop(titles[0])
    faults = [
        fault
        for title, columns in features.items()
        for fault in _mismatches(merged, titles[0], columns, title)
    ]
    if faults:
        raise InvalidInput(
            f"The data sets' columns do not match: {'; '.join(faults)}. Rename the columns, leave "
            "them out with `ignore`, or upload again with `kinds`."
        )
    for others in features.values():
        merged = {name: _merge(column, others.get(name)) for name, column in merged.items()}
    if all(column.kind == "id" for column in merged.values()):
        raise InvalidInput(
            "No column is left to learn from: each is a label, an identifier or ignored. "
            "`kinds` makes a feature of a column that was taken for an identifier."
        )
    return tuple(merged.values())


def _check_roles(
    title: str, columns: Sequence[Column], weight: str | None, group: str | None
) -> None:
    if weight is None and group is None:
        return
    kinds = {column.name: column.kind for column in columns}
    found = require_names([name for name in (weight, group) if name], kinds, title.capitalize())
    if weight and kinds[found[weight]] != "number":
        raise InvalidInput(f"The weight column {weight!r} of {title} must hold numbers.")


def _mismatches(
    first: dict[str, Column], first_title: str, other: dict[str, Column], title: str
) -> Iterable[str]:
    for has, lacks, who in ((first, other, title), (other, first, first_title)):
        absent = [
            column.name
            for name, column in has.items()
            if name not in lacks and column.kind != "id" and not column.empty
        ]
        if absent:
            yield f"{who} lacks {listed(absent)}"
    clashes = [
        f"{column.name!r} is {_family(column)} in {first_title} "
        f"but {_family(other[name])} in {title}"
        for name, column in first.items()
        if name in other and not _agree(column, other[name])
    ]
    yield from clashes[:20]


def _family(column: Column) -> str:
    return "a sparse block" if column.width else column.kind


def _agree(a: Column, b: Column) -> bool:
    """Whether the first source's kind can be given to the other table's column.

    Which of category, text and id is inferred depends on the number of rows, and so does whether
    whole numbers are identifiers. Codes, booleans and dates are numbers in some programs' files.
    """
    kinds = {_family(a), _family(b)}
    strings = kinds <= {"category", "text", "id"}
    as_numbers = _family(b) == "number" and a.kind in ("category", "date")
    as_words = a.boolean and b.boolean
    lenient = strings or as_numbers or as_words or a.kind == "id" or kinds == {"number", "id"}
    return len(kinds) == 1 or lenient or a.empty or b.empty


def _merge(column: Column, other: Column | None) -> Column:
    """Production data is spelled like the target's, which comes last."""
    if other is None or other == column or other.empty:
        return column
    if column.empty:
        return replace(other, name=column.name)
    return replace(
        column,
        width=column.width and max(column.width, other.width or 0),
        date_format=other.date_format or column.date_format,
        missing=tuple(dict.fromkeys(column.missing + other.missing)),
        duration=column.duration or other.duration,
    )
