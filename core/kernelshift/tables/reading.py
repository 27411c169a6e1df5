"""Read a file of any supported format as typed tables, block by block."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from kernelshift.errors import InvalidInput
from kernelshift.parallel import read_ahead
from kernelshift.tables.cells import BadCell, fold, number_readings
from kernelshift.tables.columns import Column, listed
from kernelshift.tables.convert import convert
from kernelshift.tables.files.columnar import Arrow, Parquet
from kernelshift.tables.files.delimited import Delimited
from kernelshift.tables.files.json_lines import JsonLines
from kernelshift.tables.files.source import Block, Content, File, Source
from kernelshift.tables.files.svmlight import sparse_blocks
from kernelshift.tables.files.workbook import Workbook
from kernelshift.tables.labels import ClassFinder
from kernelshift.tables.options import Format, Limits, ReadOptions
from kernelshift.tables.schema import Field, find_fields, find_label, with_label
from kernelshift.tables.table import IMPLIED_LABEL, Table, concat
from kernelshift.tables.totals import Totals
from kernelshift.tables.wide import WIDE, by_column, in_range

_SOURCES: dict[Format, Callable[[File], Source]] = {
    "csv": Delimited,
    "tsv": Delimited,
    "parquet": Parquet,
    "arrow": Arrow,
    "xlsx": Workbook,
    "jsonl": JsonLines,
}
# File extensions, and words in a content type such as application/vnd.apache.arrow.stream.
_FORMAT_WORDS: dict[Format, tuple[str, ...]] = {
    "csv": ("csv",),
    "tsv": ("tsv", "tab", "tab-separated"),
    "parquet": ("parquet", "pq"),
    "arrow": ("arrow", "arrows", "feather"),
    "xlsx": ("xlsx", "xlsm", "spreadsheetml"),
    "jsonl": ("jsonl", "ndjson", "json-lines", "json"),
    "svmlight": ("svmlight", "svm", "libsvm"),
}
TEXT_FORMATS = ("csv", "tsv", "jsonl", "svmlight")
_INFER_ALL, _UNLIMITED = ReadOptions(), Limits()


def find_format(names: Iterable[str | None], content_type: str | None = None) -> Format:
    """The format of the first name with a known extension, or of the content type, or CSV."""
    for name in names:
        extension = Path((name or "").lower().removesuffix(".gz")).suffix[1:]
        for found, words in _FORMAT_WORDS.items():
            if extension in words:
                return found
    media_type = (content_type or "").partition(";")[0].lower()
    for found, words in _FORMAT_WORDS.items():
        if any(word in media_type for word in words):
            return found
    return "csv"


def read_blocks(
    content: Content | str,
    options: ReadOptions = _INFER_ALL,
    *,
    name: str | None = None,
    content_type: str | None = None,
    columns: Sequence[Column] | None = None,
    limits: Limits = _UNLIMITED,
) -> Iterator[Table]:
    """The file's rows in tables of bounded size. Each table's `classes` are those seen so far.

    With `columns`, values are read by that schema; of other columns, only identifiers are kept.
    """
    content = Path(content) if isinstance(content, str) else content
    names = [name, content.name if isinstance(content, Path) else None]
    file_format = options.format or find_format(names, content_type)
    expected = [column.name for column in columns or ()] + list(options.kinds)
    file = File(content, options, limits, expected + ([options.label] if options.label else []))
    if file_format == "svmlight":
        tables = _sparse_tables(file, columns)
    else:
        tables = typed_tables(_SOURCES[file_format](file), options, columns, limits.most_classes)
    yield from limits.checked(tables)


def read_table(
    content: Path | str | bytes, options: ReadOptions = _INFER_ALL, **details: Any
) -> Table:
    """The whole file as one table. Takes the arguments of `read_blocks`."""
    blocks = list(read_blocks(content, options, **details))
    last = blocks[-1]
    return concat([replace(block, classes=last.classes, notes=last.notes) for block in blocks])


def typed_tables(
    source: Source,
    options: ReadOptions,
    stored: Sequence[Column] | None,
    most_classes: int | None = None,
) -> Iterator[Table]:
    label = find_label(source, options.label)
    fields, label_decimal = find_fields(source, options, label, stored)
    columns = tuple(field.column for field in fields)
    codes = _label_codes(source, options)
    finder = ClassFinder(label or "", typed=source.typed, missing=codes, most=most_classes)

    decimal = "," if any(field.decimal == "," for field in fields) else "."
    numbers = [
        field.heading
        for field in fields
        if field.column.kind == "number" and (field.decimal or ".") == decimal
    ]
    headings = with_label([field.heading for field in fields], label)
    blocks = source.blocks(headings, [name for name in numbers if name != label], decimal)
    rows, totals = 0, None if source.typed else Totals(fields)
    with closing(read_ahead(blocks)) as blocks:
        for block in blocks:
            with _locating_cells(block, source, rows_before=rows):
                data = _converted(block, fields, totals)
                label_cells = finder.add(block.cells[label]) if label else None
                table = Table(
                    columns, data, None, label, label_cells, *finder.classes(), label_decimal
                )
                if table.is_numeric:
                    table.label_values()
            rows += len(table)
            yield table


def _converted(block: Block, fields: list[Field], totals: Totals | None) -> pa.Table:
    if totals:
        totals.refuse_by_word(block)
    ready = _ready_numbers(block, fields)
    cells = [
        block.cells[field.heading]
        if field.heading in ready and field.column.kind == "number"
        else convert(block.cells[field.heading], field.column, field.decimal)
        for field in fields
    ]
    data = pa.table(cells, [field.column.name for field in fields])
    if totals:
        totals.refuse_by_sums(block, data)
    return data


def _ready_numbers(block: Block, fields: list[Field]) -> set[str]:
    """Headings of a wide table's floats, if one look at them all shows nothing to convert."""
    if len(fields) < WIDE:
        return set()
    floats = {
        field.heading: cells
        for field in fields
        if (cells := block.cells[field.heading]).type == pa.float64() and not field.column.missing
    }
    return set(floats) if floats and in_range(by_column(pa.table(floats))) else set()


@contextmanager
def _locating_cells(block: Block, source: Source, rows_before: int) -> Iterator[None]:
    try:
        yield
    except BadCell as error:
        line = "" if block.lines is None else f" ({source.line_word} {block.lines[error.row]})"
        raise InvalidInput(f"Row {rows_before + error.row + 1}{line}, {error.fault}") from None


def _label_codes(source: Source, options: ReadOptions) -> list[str]:
    """A bare numeric code does not hold for the label: -1 marks gaps, but is also a class."""
    if not options.missing or options.label is None:
        return []
    codes = options.missing_codes(options.label, set(map(fold, source.names)))
    return [code for code in codes if not (code in options.missing and number_readings(code))]


def _sparse_tables(file: File, stored: Sequence[Column] | None) -> Iterator[Table]:
    if stored and not stored[0].width:
        names = listed(column.name for column in stored)
        raise InvalidInput(f"An svmlight file has no column names, and these are needed: {names}.")
    label = file.options.label or (None if stored else IMPLIED_LABEL)
    finder = ClassFinder(label or "", typed=False, most=file.limits.most_classes)
    for matrix, cells in sparse_blocks(file):
        label_cells = finder.add(cells) if label else None
        classes, notes, is_numeric = finder.classes()
        yield Table.of_matrix(
            matrix,
            label=label,
            label_cells=label_cells,
            classes=classes,
            notes=notes,
            is_numeric=is_numeric,
        )
