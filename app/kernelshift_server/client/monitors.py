"""Monitors: their settings, rows, outcomes and retraining."""

from collections.abc import Iterator
from functools import partial
from typing import IO, Any, Unpack

from kernelshift_server.client import payloads
from kernelshift_server.client.connection import path_of
from kernelshift_server.client.payloads import Data, ReadOptions
from kernelshift_server.client.replies import Dataset, Monitor, Outcomes
from kernelshift_server.client.session import Session


class MonitorCalls(Session):
    def create_monitor(
        self,
        name: str,
        *,
        model: str | None = None,
        dataset: Dataset | None = None,
        **settings: Any,
    ) -> Monitor:
        """Watch a model's live predictions, or observed rows against a dataset.

        `settings` are those of POST /v1/monitors, such as `window` and `retrain`.
        """
        request = {"name": name, "model": model, "dataset": dataset and dataset.id, **settings}
        return Monitor.from_json(self._call("POST", "/v1/monitors", json=request))

    def update_monitor(
        self,
        name: str,
        *,
        retrain: bool | None = None,
        retrain_rows: int | None = None,
        identifier: str | None = None,
    ) -> Monitor:
        """Switch retraining on or off, or start a log. What is left out stays as it is."""
        change = {"retrain": retrain, "retrain_rows": retrain_rows, "identifier": identifier}
        return Monitor.from_json(self._call("PATCH", path_of("monitors", name), json=change))

    def observe(self, name: str, rows: Data, **options: Unpack[ReadOptions]) -> Monitor:
        """Give a monitor the stream's next rows: a list, a dense matrix, a data frame or a path."""
        payloads.check_options(options)
        body = {"rows": rows if payloads.is_rows(rows) else payloads.as_records(rows, options)}
        return Monitor.from_json(
            self._call("POST", path_of("monitors", name, "observe"), json=body)
        )

    def add_outcomes(
        self, name: str, outcomes: Data, *, label: str | None = None, **options: Unpack[ReadOptions]
    ) -> Outcomes:
        """Say what became of answered rows, in a table with the identifier and the label."""
        query = {"label": label} | payloads.query_of(options)
        send = partial(self._call, "POST", path_of("monitors", name, "outcomes"), params=query)
        if payloads.is_rows(outcomes):
            return Outcomes.from_json(send(json={"rows": outcomes}))
        with payloads.as_file(outcomes) as files:
            return Outcomes.from_json(send(files=files))

    def retrain(self, name: str) -> Monitor:
        """Train a candidate now or, if too few rows are logged, once enough have been collected."""
        return Monitor.from_json(self._call("POST", path_of("monitors", name, "retrain")))

    def download_log(self, name: str, file: IO[bytes]) -> None:
        """Write the logged answers and outcomes, as Parquet."""
        self._save("GET", path_of("monitors", name, "log"), file)

    def monitors(self) -> Iterator[Monitor]:
        return map(Monitor.from_json, self._pages("/v1/monitors"))

    def monitor(self, name: str) -> Monitor:
        return Monitor.from_json(self._call("GET", path_of("monitors", name)))

    def reset_monitor(self, name: str) -> Monitor:
        return Monitor.from_json(self._call("POST", path_of("monitors", name, "reset")))

    def delete_monitor(self, name: str) -> None:
        self._call("DELETE", path_of("monitors", name))
