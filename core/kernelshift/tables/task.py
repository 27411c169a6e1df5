"""What the labels alone say of the task, and numeric labels as training takes them."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np

from kernelshift.errors import InvalidInput
from kernelshift.strays import stray_bounds
from kernelshift.tables.cells import LARGEST_NUMBER, as_text, number_readings
from kernelshift.tables.columns import counted, listed
from kernelshift.tables.inference import decimal_mark
from kernelshift.tables.labels import FEW_NUMBERS, Label

Task = Literal["classification", "regression"]

_CODE = re.compile(r"0[0-9]")
_RELEVANCE_BINS = 4


def numbers_of_classes(classes: Sequence[Label]) -> dict[Label, float]:
    """The number that each class is written as, for those that are."""
    texts = list(map(as_text, classes))
    mark, readings = decimal_mark(texts) or ".", map(number_readings, texts)
    return {
        label: found.get(mark, min(found.values()))
        for label, found in zip(classes, readings, strict=True)
        if found
    }


def evident_task(classes: Sequence[Label], is_numeric: bool, rows: int) -> Task | None:
    """The task of so many rows with these classes, or None if only the rows can tell."""
    if is_numeric:
        return "regression"
    numbers = numbers_of_classes(classes)
    if len(numbers) < 0.8 * len(classes) or any(_CODE.match(as_text(each)) for each in numbers):
        return "classification"
    is_many = len(set(numbers.values())) > FEW_NUMBERS
    if len(numbers) > rows / 2 and (is_many or any(number % 1 for number in numbers.values())):
        return "regression"
    return None if is_many else "classification"


def check_labels(task: Task | None, classes: Sequence[Label], is_numeric: bool) -> None:
    """Raise InvalidInput if the sources' labels cannot serve the task."""
    remedy = "The task is that of `task`, or else of the model's earlier versions."
    if task == "classification" and is_numeric:
        raise InvalidInput(
            f"The labels are too many different numbers for classification. {remedy}"
        )
    if task == "regression" and classes and not numbers_of_classes(classes):
        raise InvalidInput(
            f"The labels ({listed(classes, 5)}) are not numbers, as regression needs. {remedy}"
        )
    if len(classes) == 1 and not is_numeric:
        raise InvalidInput(
            f"The sources have only one class, {classes[0]!r}. A model needs at least two."
        )


def checked_values(
    y: np.ndarray, y_target: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None, list[str]]:
    """Both domains' labels with NaN for those that are codes and no values, and notes on them."""
    if any((np.abs(each) > LARGEST_NUMBER).any() for each in (y, y_target) if each is not None):
        raise InvalidInput("Some labels are too large. Rescale them.")
    if np.isnan(y).any():
        raise InvalidInput("y contains NaN or None. Leave out the source rows that have no label.")
    y, notes = _without_strays(y, "source")
    if y_target is not None:
        if np.nanmin(y) >= 0 and set(y_target[y_target < 0]) == {-1}:
            y_target = np.where(y_target < 0, np.nan, y_target)
            notes.append("In the target, '-1' marks rows without a label.")
        y_target, more = _without_strays(y_target, "target")
        notes += more
    return y, y_target, notes


def _without_strays(y: np.ndarray, domain: str) -> tuple[np.ndarray, list[str]]:
    if (bounds := stray_bounds(np.sort(y[~np.isnan(y)])[:, None])) is None:
        return y, []
    is_stray = (y < bounds[0]) | (y > bounds[1])
    rows = counted(is_stray.sum(), f"{domain} row")
    note = f"Left out, as the label is far beyond all others: {rows}."
    return np.where(is_stray, np.nan, y), [note]


def in_bins(y: np.ndarray) -> np.ndarray:
    """A few ranges of the labels, which stand in for classes where columns are tested."""
    return np.searchsorted(np.quantile(y, np.arange(1, _RELEVANCE_BINS) / _RELEVANCE_BINS), y)
