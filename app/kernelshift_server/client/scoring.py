"""A version's answers for rows, their reasons, and how good they are."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import IO, Any, Unpack

from kernelshift_server.client import payloads
from kernelshift_server.client.connection import path_of
from kernelshift_server.client.datasets import DatasetCalls, with_kinds
from kernelshift_server.client.errors import ApiError
from kernelshift_server.client.payloads import Data, ReadOptions
from kernelshift_server.client.registry import RegistryCalls
from kernelshift_server.client.replies import (
    Dataset,
    Evaluation,
    Explanation,
    KeptEvaluation,
    Prediction,
)

AS_CSV = {"Accept": "text/csv"}


class ScoringCalls(DatasetCalls, RegistryCalls):
    def predict(self, ref: str, data: Data, **options: Unpack[ReadOptions]) -> Prediction:
        """Rows without column names follow the version's `columns`."""
        send = partial(self._call, "POST", path_of("models", ref, "predict"))
        return Prediction.from_json(self._score(ref, data, options, send))

    def predict_csv(
        self, ref: str, data: Data, file: IO[bytes], **options: Unpack[ReadOptions]
    ) -> int:
        """Stream the predictions into a file, as spreadsheet-safe CSV. Returns the version."""
        send = partial(self._save, "POST", path_of("models", ref, "predict"), file, headers=AS_CSV)
        return int(self._score(ref, data, options, send)["x-model-version"])

    def explain(self, ref: str, data: Data, **options: Unpack[ReadOptions]) -> Explanation:
        """What each column adds to each row's score, as Shapley values."""
        send = partial(self._call, "POST", path_of("models", ref, "explain"))
        return Explanation.from_json(_send_rows(data, options, send))

    def explain_csv(
        self, ref: str, data: Data, file: IO[bytes], **options: Unpack[ReadOptions]
    ) -> None:
        """Write the contributions into a file, as spreadsheet-safe CSV."""
        send = partial(self._save, "POST", path_of("models", ref, "explain"), file, headers=AS_CSV)
        _send_rows(data, options, send)

    def evaluate(
        self,
        ref: str,
        data: Data,
        *,
        label: str | None = None,
        positive: bool | float | str | None = None,
        against: str | Mapping[str, str] | None = None,
        by: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> Evaluation:
        """Score labelled rows. Those that it or `against` was trained on are left out.

        `against` is another ref, or `{"column": NAME}` for your own model's answers in the data.
        `by` is a column to break the figures down by.
        """
        with self._stored(data, label, self._as_trained(ref, options)) as dataset:
            request = {"dataset": dataset.id, "positive": positive, "against": against, "by": by}
            return Evaluation.from_json(
                self._call("POST", path_of("models", ref, "evaluate"), json=request)
            )

    def evaluations(self, ref: str) -> Iterator[KeptEvaluation]:
        """The evaluations that are kept with a version, newest first."""
        return map(KeptEvaluation.from_json, self._pages(path_of("models", ref, "evaluations")))

    def _as_trained(self, ref: str, options: ReadOptions) -> ReadOptions:
        return with_kinds(self.version(ref), options)

    def _score(self, ref: str, data: Data, options: ReadOptions, send: Callable[..., Any]) -> Any:
        try:
            return _send_rows(data, options, send)
        except ApiError as error:
            is_path = isinstance(data, str | os.PathLike)
            if error.status != 413 or options.get("keep") or not is_path:
                raise
        # Too large for one request, but a stored dataset of any size is scored in blocks.
        with self._stored(data, None, self._as_trained(ref, options)) as dataset:
            return send(json={"dataset": dataset.id, "watch": True})


def _send_rows(data: Data, options: ReadOptions, send: Callable[..., Any]) -> Any:
    """Call `send` with the body that suits the data: JSON rows, a dataset's id or a file."""
    if payloads.is_rows(data) and not options:
        return send(json={"rows": data})
    query = payloads.query_of(options)
    if isinstance(data, Dataset):
        return send(json={"dataset": data.id}, params=query)
    with payloads.as_file(data) as files:
        return send(files=files, params=query)
