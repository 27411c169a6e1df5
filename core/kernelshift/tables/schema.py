"""Decide how the cells of one file are read: which columns, of what kind, spelled how."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kernelshift.errors import InvalidInput
from kernelshift.tables import inference
from kernelshift.tables.cells import fold, number_readings
from kernelshift.tables.columns import Column, listed, match_names, require_names
from kernelshift.tables.convert import Cells, is_numeric, is_text, plain, to_strings
from kernelshift.tables.files.source import UNNAMED, Source
from kernelshift.tables.labels import FEW_NUMBERS, numbers_among
from kernelshift.tables.options import ReadOptions


@dataclass(frozen=True)
class Field:
    """A column, and where and how the file holds it."""

    column: Column
    heading: str
    decimal: str | None = None


def find_label(source: Source, label: str | None) -> str | None:
    if label is None:
        return None
    if not (found := match_names([label], source.names)):
        raise InvalidInput(
            f"The label column {label!r} is not among the columns: {listed(source.names)}."
        )
    return found[label]


def with_label(headings: Sequence[str], label: str | None) -> list[str]:
    """The columns to read, each once."""
    return list(dict.fromkeys([*headings, label] if label else headings))


def find_fields(
    source: Source, options: ReadOptions, label: str | None, stored: Sequence[Column] | None
) -> tuple[list[Field], str | None]:
    """The fields, and the label's decimal mark. Kinds come from `stored`, or are inferred."""
    headings = [name for name in source.names if name != label]
    if not headings and stored is None:
        raise InvalidInput("The data has no column besides its label.")
    if stored is None:
        sample = _Sample(source, headings, label)
        fields = list(_inferred(source, sample, options))
    else:
        fields = _stored_fields(source, stored)
        fields += _echoed_fields(source, headings, fields, options.keep)
        sample = _Sample(source, [field.heading for field in fields], label)
    if not fields:
        raise InvalidInput("The data has no column with a name and values.")

    if options.missing:
        names = set(map(fold, source.names))
        for i, field in enumerate(fields):
            codes = (*field.column.missing, *options.missing_codes(field.heading, names))
            fields[i] = replace(field, column=replace(field.column, missing=codes))
    fields = _with_date_formats(fields, sample, options)
    fields = _with_decimal_marks(fields, sample, options, source.point_may_group)
    if label is None:
        return fields, None
    sample.cells[label] = sample.label_cells
    if len(numbers_among(sample.texts(label)[:1000])) <= FEW_NUMBERS:  # They may well be classes.
        marks = {field.decimal for field in fields} - {None}
        return fields, options.decimal or ("," if marks == {","} else None)
    numbers = [*fields, Field(Column(label, "number"), label)]
    return fields, _with_decimal_marks(numbers, sample, options, source.point_may_group)[-1].decimal


def _stored_fields(source: Source, stored: Sequence[Column]) -> list[Field]:
    if stored[0].width:
        raise InvalidInput("The model was trained on sparse data; send an svmlight file.")
    needed = [column.name for column in stored if column.kind != "id" and not column.empty]
    require_names(needed, source.names, "The data")
    found = match_names([column.name for column in stored], source.names)
    return [Field(column, found[column.name]) for column in stored if column.name in found]


def _echoed_fields(
    source: Source, headings: Sequence[str], fields: Sequence[Field], keep: Sequence[str]
) -> list[Field]:
    """Identifiers that the schema lacks, and what the user wants beside the predictions."""
    kinds = {field.heading: field.column.kind for field in fields}
    kept = require_names(keep, source.names, "`keep` is wrong: the data").values()
    extra = [name for name in headings if name not in kinds and inference.names_identifier(name)]
    return [
        Field(Column(f"input_{name}" if name in kinds else name, "id"), name)
        for name in dict.fromkeys([*extra, *kept])
        if kinds.get(name) != "id"
    ]


class _Sample:
    """The first rows of each column; `widen` looks through the whole file instead."""

    def __init__(self, source: Source, headings: Sequence[str], label: str | None) -> None:
        first = source.first_block(with_label(headings, label), inference.SAMPLE_ROWS)
        if first is None:
            raise InvalidInput("The data has column names but no rows.")
        self._source = source
        self.cells: dict[str, Cells] = {
            name: first.cells[name].slice(0, inference.SAMPLE_ROWS) for name in headings
        }
        self.label_cells = first.cells[label].slice(0, inference.SAMPLE_ROWS) if label else None

    def texts(self, heading: str) -> list[str]:
        """Values that are spelled out; none if the format has typed them."""
        cells = plain(heading, self.cells[heading])
        return cells.drop_null().to_pylist() if is_text(cells) else []

    def is_plain(self, heading: str) -> bool:
        """Whether the numbers are typed, or have no mark but a point."""
        cells = self.cells[heading]
        return is_numeric(cells) or inference.plain_numbers(cells) is not None

    def widen(self, headings: Sequence[str]) -> None:
        if not headings:
            return
        seen = {heading: pa.array([], pa.string()) for heading in headings}
        for block in self._source.blocks(headings):
            for heading, cells in block.cells.items():
                if len(seen[heading]) < inference.MOST_DISTINCT:
                    values = pc.unique(to_strings(plain(heading, cells), ()).drop_null())
                    seen[heading] = pc.unique(pa.concat_arrays([seen[heading], values]))
        self.cells |= seen


def _inferred(source: Source, sample: _Sample, options: ReadOptions) -> Iterator[Field]:
    found = require_names(list(options.kinds), source.names, "`kinds` is wrong: the data")
    given = {found[name]: kind for name, kind in options.kinds.items()}
    names = set(map(fold, source.names))

    whole = []  # Number columns that may yet turn out to be running numbers.

    def infer(heading: str) -> Column | None:
        cells, codes = sample.cells[heading], options.missing_codes(heading, names)
        kind = given.get(heading) or inference.infer_kind(
            heading, cells, codes, options.date_format, typed=source.typed
        )
        if kind not in ("number", "category") or inference.starts_with_fraction(cells):
            return Column(heading, kind) if kind else None
        if kind == "number" and heading not in given:
            whole.append(heading)
        duration = kind == "number" and inference.holds_durations(heading, cells)
        boolean = inference.holds_booleans(heading, cells)
        return Column(heading, kind, duration=duration, boolean=boolean)

    columns = {heading: infer(heading) for heading in sample.cells}
    columns |= {heading: Column(heading, "id") for heading in _serial(source, sample, whole)}
    if source.typed:  # Where the file calls a column text, one code far down shows that it is.
        texts = [
            heading
            for heading, column in columns.items()
            if column and column.kind == "number" and heading not in given
            if _is_long_text(sample.cells[heading])
        ]
        sample.widen(texts)
        codes = [
            heading for heading in texts if inference.has_lettered_codes(sample.texts(heading))
        ]
        columns |= {heading: Column(heading, "category") for heading in codes}
    blank = [heading for heading, column in columns.items() if column is None]
    sample.widen(blank)
    for heading in blank:
        column = infer(heading)
        # Only distinct values were kept, so their being distinct says nothing.
        columns[heading] = Column(heading, "category") if column and column.kind == "id" else column

    for heading, column in columns.items():
        unnamed = heading.startswith(UNNAMED) and heading not in given
        if not unnamed or (column and not _is_saved_index(heading, sample.cells[heading])):
            yield Field(column or Column(heading, "number", empty=True), heading)


def _is_long_text(cells: Cells) -> bool:
    return is_text(cells) and len(cells) == inference.SAMPLE_ROWS


def _serial(source: Source, sample: _Sample, headings: Sequence[str]) -> list[str]:
    """The running numbers among these. In a long, shuffled file, the first rows do not show it."""

    def numbers(cells: Cells) -> np.ndarray:
        found = inference.plain_numbers(cells)
        return np.empty(0) if found is None else found

    def may_be(heading: str, values: np.ndarray) -> bool:
        return inference.may_identify_rows(heading, values)

    long = [h for h in headings if len(sample.cells[h]) == inference.SAMPLE_ROWS]
    seen = {
        h: np.empty(0)
        for h in long
        if may_be(h, numbers(sample.cells[h][:50])) and may_be(h, numbers(sample.cells[h]))
    }
    for block in source.blocks(list(seen)) if seen else ():
        seen = {h: np.append(values, numbers(block.cells[h])) for h, values in seen.items()}
        if min(map(len, seen.values())) >= inference.MOST_DISTINCT:
            break
    return [h for h, values in seen.items() if may_be(h, values) and inference.are_serial(values)]


def _is_saved_index(heading: str, cells: Cells) -> bool:
    text = to_strings(plain(heading, cells), ())
    whole = pc.all(pc.utf8_is_digit(text)).as_py()
    return whole and (heading == f"{UNNAMED}0" or len(pc.unique(text)) == len(text))


def _with_date_formats(fields: list[Field], sample: _Sample, options: ReadOptions) -> list[Field]:
    """A date that stays ambiguous is refused when its cell is read."""
    formats = {
        field.heading: options.date_format
        or field.column.date_format
        or inference.find_date_format(sample.texts(field.heading))
        for field in fields
        if field.column.kind == "date"
    }
    doubtful = [
        heading
        for heading, found in formats.items()
        if not found and any(map(inference.is_ambiguous_date, sample.texts(heading)))
    ]
    sample.widen(doubtful)
    formats |= {heading: inference.find_date_format(sample.texts(heading)) for heading in doubtful}
    return [
        replace(field, column=replace(field.column, date_format=formats[field.heading]))
        if field.column.kind == "date"
        else field
        for field in fields
    ]


def _with_decimal_marks(
    fields: list[Field], sample: _Sample, options: ReadOptions, point_may_group: bool
) -> list[Field]:
    """A column's own numbers settle its decimal mark; failing that, the other columns' do."""
    if options.decimal:
        return [replace(field, decimal=options.decimal) for field in fields]
    numbers = [field.heading for field in fields if field.column.kind == "number"]
    # There may be thousands of plain columns, so these are settled as one.
    plain_ones = {} if point_may_group else dict.fromkeys(filter(sample.is_plain, numbers))
    plain_mark = inference.decimal_mark(chain.from_iterable(map(sample.texts, plain_ones)))
    headings = [heading for heading in numbers if heading not in plain_ones]

    def find_marks() -> dict[str, str | None]:
        own = {heading: inference.decimal_mark(sample.texts(heading)) for heading in headings}
        own |= dict.fromkeys(plain_ones, plain_mark)
        proven = set(own.values()) - {None}
        shared = proven.pop() if len(proven) == 1 else None
        return {heading: mark or shared for heading, mark in own.items()}

    def doubts() -> dict[str, str]:
        return {
            heading: text
            for heading in headings
            if marks[heading] is None
            for text in reversed(sample.texts(heading))
            if ("," in text or (point_may_group and "." in text))
            and len(set(number_readings(text).values())) > 1
        }

    marks = find_marks()
    if doubtful := doubts():
        sample.widen(list(doubtful))
        marks = find_marks()
        if doubtful := doubts():
            heading, text = next(iter(doubtful.items()))
            raise InvalidInput(
                f"Column {heading!r}: {text!r} is ambiguous, as it may hold a decimal or a "
                "thousands mark. Set `decimal` to ',' or '.'."
            )
    return [replace(field, decimal=marks.get(field.heading)) for field in fields]
