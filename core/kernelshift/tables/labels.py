"""Classes: one for all spellings of a label, in the type that the label was uploaded with."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kernelshift.tables.cells import as_text, key
from kernelshift.tables.convert import Cells, is_text, plain, to_strings

Label: TypeAlias = bool | int | float | str

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


class ClassFinder:
    """Finds the classes of a label column that arrives in blocks.

    `typed` says that the file's strings are meant as strings, as in Parquet but not in CSV.
    """

    def __init__(self, name: str, *, typed: bool, missing: Sequence[str] = ()) -> None:
        self._name, self._typed, self._missing = name, typed, missing
        self._spellings: Counter[str] = Counter()
        self._type = "number"

    def add(self, cells: Cells) -> Cells:
        """Count the labels, and return them as text that is null where a row has none."""
        cells = plain(self._name, cells)
        text = to_strings(cells, self._missing)
        if text.null_count < len(text):
            if pa.types.is_boolean(cells.type):
                self._type = "boolean"
            elif self._typed and is_text(cells):
                self._type = "string"
        counts = pc.value_counts(text.drop_null())
        values, times = counts.field("values").to_pylist(), counts.field("counts").to_pylist()
        self._spellings.update(dict(zip(values, times, strict=True)))
        return text

    def classes(self) -> tuple[Label, ...]:
        """Each class under its commonest spelling."""
        spellings = sorted(self._spellings, key=lambda text: (-self._spellings[text], text))
        if not _is_alphabet(spellings):
            spellings = list({key(text): text for text in reversed(spellings)}.values())
        if self._type == "boolean" and set(spellings) <= {"true", "false"}:
            return tuple(sorted(text == "true" for text in spellings))
        numbers = [_as_number(text) for text in spellings]
        if self._type == "number" and None not in numbers:
            return tuple(sorted(number for number in numbers if number is not None))
        return tuple(sorted(spellings))


def _is_alphabet(spellings: Sequence[str]) -> bool:
    """Case tells classes apart in a set of letters, and not in "Y", "y", "N", "n"."""
    letters = {text for text in spellings if len(text) == 1}
    return len(letters) == len(spellings) and len(letters) - len(set(map(key, letters))) > 5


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
        identity = as_text if len(set(map(key, classes))) < len(classes) else key
        known = set(map(identity, merged))
        merged += [label for label in classes if identity(label) not in known]
    if len({str if isinstance(label, str) else isinstance(label, bool) for label in merged}) > 1:
        return tuple(sorted(map(as_text, merged)))
    return tuple(sorted(merged))


def align_labels(labels: Iterable[Any], classes: Iterable[Any]) -> np.ndarray:
    """The labels as `classes` spells them. None and unknown labels stay as they are."""
    classes = classes.tolist() if isinstance(classes, np.ndarray) else list(classes)
    labels = labels.tolist() if isinstance(labels, np.ndarray) else list(labels)
    known = {key(label): label for label in classes} | {as_text(label): label for label in classes}
    spelling = {
        label: known.get(as_text(label), known.get(key(label), label))
        for label in set(labels) - {None}
    }
    return np.array(list(map(spelling.get, labels)), dtype=object)


def has_label(labels: np.ndarray) -> np.ndarray:
    """Marks the rows that are labelled, among a table's `labels`."""
    return np.not_equal(labels, np.array(None))
