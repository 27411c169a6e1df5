"""Classes: one for all spellings of a label, in the type that the label was uploaded with.

A label of more numbers than there may be classes is numeric, and has none.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kernelshift.errors import InvalidInput
from kernelshift.tables.cells import MISSING, as_text, key, number_readings
from kernelshift.tables.columns import counted, listed
from kernelshift.tables.convert import Cells, distinct, is_text, plain, to_strings
from kernelshift.tables.spellings import TRUTH, Vocabulary, cased, group_spellings, is_typo

Label: TypeAlias = bool | int | float | str

MOST_CLASSES = 1000
"""This holds where no limit is given."""
FEW_NUMBERS = 10
"""Labels of at most so many different numbers are classes, unless the user says otherwise."""

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_REGIONS = {"eu", "emea", "apac", "apj", "latam", "anz", "europe", "asia", "africa", "oceania"}
_SLIP_SHARE = 0.1
"""A mistyped label is at most this common beside the one that it resembles."""
_MOST_SLIPS, _MOST_SLIPS_SHARE = 2, 0.002
"""It is also in no more rows than this, or than this share, unless the source lacks it."""
_MOST_COMPARED = 1000
"""Classes among which to look for typing errors. More are no classes, and are refused."""


class Classes(NamedTuple):
    labels: tuple[Label, ...]
    notes: tuple[str, ...] = ()
    """Sentences that say which spellings were merged, and which rows are left without a label."""
    is_numeric: bool = False


class ClassFinder:
    """Finds the classes of a label column that arrives in blocks.

    `typed` says that the file's strings are meant as strings, as in Parquet but not in CSV.
    """

    def __init__(
        self, name: str, *, typed: bool, missing: Sequence[str] = (), most: int | None = None
    ) -> None:
        self._name, self._typed, self._missing = name, typed, missing
        self._spellings: Counter[str] = Counter()
        self._gaps: Counter[str | None] = Counter()
        self._type = "number"
        self._most, self._is_numeric = max(most or MOST_CLASSES, FEW_NUMBERS), False

    def add(self, cells: Cells) -> Cells:
        """Count the labels, and return them as text that is null where a row has none.

        NA stays, as only the whole column shows whether it is a class.
        """
        cells = plain(self._name, cells)
        text = to_strings(cells, self._missing)
        if self._is_numeric:
            return text
        if text.null_count < len(text):
            if pa.types.is_boolean(cells.type):
                self._type = "boolean"
            elif self._typed and is_text(cells):
                self._type = "string"
        if text.null_count:
            written = to_strings(cells, (), [""])
            if "na" not in map(key, self._missing):
                text = pc.if_else(pc.is_in(written, pa.array(["NA", "Na"])), written, text)
            self._gaps.update(_counts(written.filter(text.is_null())))
        self._spellings.update(_counts(text.drop_null()))
        if len(self._spellings) > self._most:
            numbers = numbers_among(islice(self._spellings, 4 * self._most))
            self._is_numeric = len(numbers) > self._most
        return text

    def classes(self) -> Classes:
        """Each class under its commonest spelling."""
        if self._is_numeric:
            return Classes((), is_numeric=True)
        counts, gaps, notes = self._spellings.copy(), self._gaps.copy(), []
        if "" not in self._missing:
            others = [text for text in counts if key(text) != "na"]
            for text in {"NA", "Na"} & counts.keys():
                if _names_a_class(text, others):
                    notes.append(
                        f"{text!r} is taken as a class, like the other labels. If it stands for no "
                        f"label, upload the file with missing={self._name}:{text}."
                    )
                else:
                    gaps[text] += counts.pop(text)
        groups = group_spellings(counts)
        rows = {group[0]: sum(map(counts.__getitem__, group)) for group in groups}
        slips = _slips(rows, rows)
        merged = [group for group in groups if len(set(map(cased, group))) > 1]
        notes += [f"The labels {listed(group)} are one class." for group in merged[:10]]
        alike = Counter(map(key, rows))
        if apart := [text for text in rows if alike[key(text)] > 1]:
            notes.append(f"The labels {listed(sorted(apart))} are told apart by their case.")
        notes += _slip_notes(slips, rows)
        if gaps:
            notes.append(self._gap_note(gaps))
        return Classes(self._as_typed([text for text in rows if text not in slips]), tuple(notes))

    def _gap_note(self, gaps: Counter[str | None]) -> str:
        note = f"The label is missing in {counted(gaps.total(), 'row')}"
        if written := sorted(text for text in gaps if text and key(text) in MISSING):
            return (
                f"{note}, counting {listed(written)}. If that is a class, upload the file with "
                f"missing={self._name}: (nothing after the colon)."
            )
        return f"{note}."

    def _as_typed(self, spellings: list[str]) -> tuple[Label, ...]:
        if self._type == "boolean" and set(spellings) <= {"true", "false"}:
            return tuple(sorted(text == "true" for text in spellings))
        numbers = [_as_number(text) for text in spellings]
        if self._type == "number" and None not in numbers:
            return tuple(sorted(number for number in numbers if number is not None))
        return tuple(sorted(spellings))


def numbers_among(labels: Iterable[Label]) -> set[float]:
    """The different numbers that these labels could stand for, one for each at most."""
    return {min(found.values()) for label in labels if (found := number_readings(as_text(label)))}


def _counts(cells: Cells) -> dict[Any, int]:
    counts = pc.value_counts(cells)
    values, times = counts.field("values").to_pylist(), counts.field("counts").to_pylist()
    return dict(zip(values, times, strict=True))


def _names_a_class(text: str, others: Sequence[str]) -> bool:
    """NA is North America or Namibia among regions and countries, and Na sodium among elements."""
    codes = [
        other
        for other in others
        if len(other) == 2
        and other.isalpha()
        and other.isupper() == text.isupper()
        and key(other) not in (*TRUTH, "ok", "ng")
    ]
    if text == "Na":
        return bool(codes) or "K" in others
    return 2 * len(codes) >= len(others) > 0 or not _REGIONS.isdisjoint(map(key, others))


def _slips(
    suspects: Mapping[str, int], rows: Mapping[str, int], *, are_new: bool = False
) -> dict[str, str]:
    """The suspects that look mistyped, each with the commoner label that it resembles.

    Labels that `are_new`, as the source lacks them, are the more suspect for that.
    """
    if max(len(suspects), len(rows)) > _MOST_COMPARED:
        return {}
    most = max(_MOST_SLIPS, _MOST_SLIPS_SHARE * sum(rows.values()))
    return {
        text: intended
        for text, count in suspects.items()
        if count <= most or are_new
        for intended in rows
        if count <= _SLIP_SHARE * rows[intended]
        and is_typo(text, intended, short=are_new and count <= _MOST_SLIPS)
    }


def _slip_notes(slips: Mapping[str, str], rows: Mapping[str, int]) -> list[str]:
    return [
        f"The label {text!r} ({counted(rows[text], 'row')}) is left out, as it looks like a "
        f"mistyped {intended!r}. Correct it or, if it is a class, give it a more distinct name."
        for text, intended in sorted(slips.items())[:10]
    ]


def _as_number(text: str) -> int | float | None:
    """The number, if nothing of the spelling is lost by it: not for "007" or "1.10"."""
    folded = key(text)
    if _INTEGER.fullmatch(folded) and abs(int(folded)) < 2**63:
        return int(folded)
    try:
        number = float(folded)
    except ValueError:
        return None
    return number if math.isfinite(number) and str(number) == folded else None


def merge_classes(class_lists: Iterable[Sequence[Label]]) -> tuple[Label, ...]:
    """The sorted union of several tables' classes. The first spelling of each stands."""
    merged: list[Label] = []
    for classes in class_lists:
        merged += new_classes(classes, merged)
    if len({str if isinstance(label, str) else isinstance(label, bool) for label in merged}) > 1:
        return tuple(sorted(map(as_text, merged)))
    return tuple(sorted(merged))


def new_classes(classes: Sequence[Label], known: Sequence[Label]) -> list[Label]:
    """The classes of a table that are no spelling of a known one."""
    found = list(map(Vocabulary(known).find, classes))
    # Labels that their own table tells apart cannot both be spellings of one class.
    claims = Counter(positions[0] for positions in found if len(positions) == 1)
    spelled = set(map(as_text, known))
    return [
        label
        for label, positions in zip(classes, found, strict=True)
        if as_text(label) not in spelled and (len(positions) != 1 or claims[positions[0]] > 1)
    ]


def align_labels(labels: Iterable[Any], classes: Iterable[Any]) -> np.ndarray:
    """The labels as `classes` spells them. None and unknown labels stay as they are."""
    classes = classes.tolist() if isinstance(classes, np.ndarray) else list(classes)
    labels = labels.tolist() if isinstance(labels, np.ndarray) else list(labels)
    known = Vocabulary(classes)
    spelling = {
        label: classes[found[0]] if len(found := known.find(label)) == 1 else label
        for label in set(labels) - {None}
    }
    return np.fromiter(map(spelling.get, labels), object, len(labels))


def cells_as_labels(cells: Cells, classes: Sequence[Label]) -> np.ndarray:
    """A column of some model's answers as `classes` spells them, with None for a gap."""
    gaps = [word for word in MISSING if word not in map(key, classes)]
    spellings, positions = distinct(to_strings(cells, (), gaps))
    return align_labels(spellings, classes)[positions]


def target_labels(labels: np.ndarray, known: Mapping[Any, int]) -> tuple[np.ndarray, list[str]]:
    """A target's labels as the source spells them, with None where a row has none.

    `known` counts the source's rows of each class. A label that the source lacks is a new class,
    unless it is -1 or looks mistyped. The notes say which it was.
    """
    given = set(labels.tolist()) - {None}
    labels = align_labels(labels, [*known, *new_classes(list(given), list(known))])
    counts = Counter(labels[has_label(labels)].tolist())
    new = {as_text(label): count for label, count in counts.items() if label not in known}
    rows = {as_text(label): count + counts[label] for label, count in known.items()}
    slips = _slips(new, rows, are_new=True)
    notes = _slip_notes(slips, new)
    # NA would have been emptied by reading, unless it is a class.
    unlabelled = {
        text for text in new if key(text) in ("-1", *MISSING) and text not in ("NA", "Na")
    }
    if unlabelled:
        notes.append(f"In the target, {listed(sorted(unlabelled))} marks rows without a label.")
    if added := sorted(new.keys() - slips.keys() - unlabelled):
        if len(added) > 1 and known.keys().isdisjoint(counts):
            raise InvalidInput(
                f"None of the target's labels ({listed(added)}) is among the source's classes "
                f"({listed(sorted(known, key=str))}). Spell them alike."
            )
        notes.append(f"The target's labels add classes that the source lacks: {listed(added)}.")
    left_out = {label for label in counts if as_text(label) in {*slips, *unlabelled}}
    labels[[label in left_out for label in labels]] = None
    return labels, notes


def has_label(labels: np.ndarray) -> np.ndarray:
    """Marks the rows that are labelled, among a table's `labels` or `label_values`."""
    return np.not_equal(labels, np.array(None)) if labels.dtype == object else ~np.isnan(labels)
