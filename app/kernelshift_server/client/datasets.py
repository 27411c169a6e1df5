"""Storing, labelling and deleting datasets."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Unpack

from kernelshift_server.client import payloads
from kernelshift_server.client.connection import path_of
from kernelshift_server.client.errors import ApiError, ClientError
from kernelshift_server.client.payloads import Data, ReadOptions
from kernelshift_server.client.replies import Dataset, Labelled, Version
from kernelshift_server.client.session import Session


class DatasetCalls(Session):
    def upload(
        self,
        data: Data,
        *,
        label: str | None = None,
        labels: Any = None,
        name: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> Dataset:
        """Store a dataset. `label` names its label column; `labels` gives a matrix's."""
        label = label or (None if labels is None else payloads.LABEL)
        query = {"name": name or payloads.name_of(data), "label": label}
        with payloads.as_file(data, label, labels) as files, naming(data):
            query |= payloads.query_of(options)
            return Dataset.from_json(self._call("POST", "/v1/datasets", files=files, params=query))

    def add_labels(
        self,
        dataset: Dataset,
        labels: Data | None = None,
        *,
        label: str | None = None,
        on: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> Labelled:
        """A new dataset of the same rows, with a table of labels joined by the identifier `on`.

        Without a table, the dataset's own column `label` becomes its label.
        """
        query = {"label": label, "on": on} | payloads.query_of(options)
        send = partial(self._call, "POST", path_of("datasets", dataset.id, "labels"), params=query)
        if labels is None:
            return Labelled.from_json(send())
        with payloads.as_file(labels) as files, naming(labels):
            return Labelled.from_json(send(files=files))

    def datasets(self) -> Iterator[Dataset]:
        return map(Dataset.from_json, self._pages("/v1/datasets"))

    def dataset(self, id: str) -> Dataset:
        return Dataset.from_json(self._call("GET", path_of("datasets", id)))

    def rows(self, id: str, limit: int = 20) -> list[dict[str, Any]]:
        """A dataset's first rows, as they were understood."""
        return self._call("GET", path_of("datasets", id, "rows"), params={"limit": limit})["rows"]

    def delete_dataset(self, id: str) -> list[str]:
        """Returns the model versions that still hold some of its rows."""
        return self._call("DELETE", path_of("datasets", id))["versions"]

    @contextmanager
    def _stored(self, data: Data, label: str | None, options: ReadOptions) -> Iterator[Dataset]:
        """The data as a dataset. One that is uploaded for this is deleted afterwards."""
        payloads.check_options(options)
        if isinstance(data, Dataset):
            yield data
            return
        dataset = self.upload(data, label=label, **options)
        try:
            yield dataset
        finally:
            self._discard(dataset)

    def _discard(self, dataset: Dataset) -> None:
        with suppress(ClientError):  # It would hide the result, or the first error.
            self.delete_dataset(dataset.id)


def with_kinds(version: Version, options: ReadOptions) -> ReadOptions:
    """A few rows alone can look like another kind: codes like numbers, categories like ids."""
    used = {column["name"] for column in version.report.get("columns", ()) if column["used"]}
    kinds = {c["name"]: c["kind"] for c in version.columns if c["name"] in used}
    kinds = {name: kind for name, kind in kinds.items() if kind != "number"}
    return options | {"kinds": {**kinds, **options.get("kinds", {})}}


@contextmanager
def naming(data: Data) -> Iterator[None]:
    """Where a call sends several files, an error must say which it is about."""
    try:
        yield
    except ApiError as error:
        name = payloads.name_of(data)
        if error.status in (413, 422) and payloads.is_file(data) and name not in error.detail:
            raise ApiError(f"{name}: {error.detail}", error.status) from None
        raise
