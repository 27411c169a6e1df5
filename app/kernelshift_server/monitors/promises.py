"""What the model that a monitor watches should achieve: a version, or one of the user's own."""

from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from kernelshift.errors import InvalidInput
from kernelshift.evaluate.promise import OwnModel, Promise
from kernelshift.tables import Column, Label, Table
from kernelshift.tables.cells import BadCell, as_text
from kernelshift.tables.convert import Cells, to_numbers
from kernelshift.tables.labels import cells_as_labels
from kernelshift.tables.task import evident_task
from kernelshift_server.datasets.service import get_dataset, load_table
from kernelshift_server.monitors.detectors import MAX_MONITORS
from kernelshift_server.monitors.log import as_texts
from kernelshift_server.monitors.tables import Monitor
from kernelshift_server.platform.db import Database
from kernelshift_server.platform.storage import Storage
from kernelshift_server.serving.cache import ModelCache, Served

MOST_ROWS, FEWEST_ROWS = 50_000, 50


class Own:
    """The user's own model, as a labelled dataset with its answers shows it."""

    def __init__(self, table: Table, answer: str, probability: str | None) -> None:
        self.columns, self._answer, self._probability = table.columns, answer, probability
        self.classes: tuple[Label, ...] = table.classes
        task = evident_task(table.classes, table.is_numeric, len(table))
        if task is None:  # Many whole numbers are values if the answers fall between them.
            said = self._answers(table.cells(answer))
            are_classes = np.isin(said, list(map(as_text, table.classes))).mean() > 0.9
            task = "classification" if are_classes else "regression"
        if task == "regression":
            self.classes = ()
        truth = as_texts(table.labels).astype(str) if self.classes else table.label_values()
        answers, chances = self._answers(table.cells(answer)), self._chances(table)
        rows = (truth != "") & (answers != "") if self.classes else ~np.isnan(truth + answers)
        rows &= ~np.isnan(chances)
        if rows.sum() < FEWEST_ROWS or (self.classes and not (truth == answers)[rows].any()):
            raise InvalidInput(
                f"The dataset needs {FEWEST_ROWS} labelled rows with an answer in {answer!r}, "
                "written as the labels are."
            )
        self.model = OwnModel(truth[rows], answers[rows], chances[rows])

    def said(self, rows: Table) -> tuple[np.ndarray | None, ...]:
        """The fields of `Said` for live rows."""
        answers, chances = self._answers(rows.cells(self._answer)), self._chances(rows)
        lacks_answer = answers == "" if self.classes else np.isnan(answers)
        for column, is_lacking in (
            (self._answer, lacks_answer),
            (self._probability, np.isnan(chances)),
        ):
            if is_lacking.any():
                raise BadCell(int(is_lacking.argmax()), str(column), "", "is missing.")
        return self.model.said(answers, chances)

    def _answers(self, cells: Cells) -> np.ndarray:
        if not self.classes:
            return to_numbers(cells, Column(self._answer, "number"))
        return as_texts(cells_as_labels(cells, self.classes)).astype(str)

    def _chances(self, rows: Table) -> np.ndarray:
        if self._probability is None:
            return np.zeros(len(rows))
        return to_numbers(rows.cells(self._probability), Column(self._probability, "number"))


class Promises:
    def __init__(self, database: Database, storage: Storage, models: ModelCache) -> None:
        self._database, self._storage, self._models = database, storage, models
        self._of_served: WeakKeyDictionary[Served, Promise] = WeakKeyDictionary()
        self._own = lru_cache(MAX_MONITORS)(self._load_own)

    def of_served(self, served: Served) -> Promise:
        if served not in self._of_served:
            self._of_served[served] = Promise.of(served.model)
        return self._of_served[served]

    def of(self, monitor: Monitor) -> Promise:
        if monitor.answer:
            return self.own(monitor).model.promise
        return self.of_served(self._models.get(f"{monitor.model_name}:{monitor.version}"))

    def own(self, monitor: Monitor) -> Own:
        return self._own(monitor.dataset, monitor.answer, monitor.probability)

    def _load_own(self, dataset_id: str, answer: str, probability: str | None) -> Own:
        with self._database.transaction() as db:
            dataset = get_dataset(db, dataset_id)
        if dataset.label is None:
            raise InvalidInput("`answer` needs a labelled dataset. Upload it with `label=`.")
        try:
            return Own(load_table(self._storage, dataset, MOST_ROWS), answer, probability)
        except BadCell as error:
            raise error.without_value() from None
