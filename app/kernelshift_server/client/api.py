"""A method for each thing that the service does."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self, Unpack

from kernelshift_server.client import payloads
from kernelshift_server.client.connection import RETRY_SECONDS, Connection, path_of
from kernelshift_server.client.errors import ApiError, ClientError, JobFailed, Unreachable
from kernelshift_server.client.payloads import Data, ReadOptions
from kernelshift_server.client.replies import (
    Dataset,
    Evaluation,
    Job,
    Method,
    Model,
    Monitor,
    Prediction,
    Shift,
    Version,
)

DEFAULT_URL = "http://127.0.0.1:8000"
PRODUCTION = "production"
POLL_SECONDS = 0.25
RESTART_SECONDS = 30
"""Jobs outlive a restart of the service, so a wait does too, if it is this short."""

OnProgress = Callable[[Job], None]

SVM_PARAMS = frozenset({"C", "kernel", "gamma", "degree", "coef0", "scaling", "tol", "epsilon"})


class Client:
    """A kernelshift service. The defaults are KERNELSHIFT_URL and KERNELSHIFT_API_KEY.

    Wherever a method takes data, that is a `Dataset` of the service, a path, an open binary file,
    a data frame (pandas, polars, Arrow), a dict of columns, a list of rows, or a dense or sparse
    matrix. A string is always a path. `timeout` is the longest silence, in seconds.
    """

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, timeout: float | None = 600
    ) -> None:
        url = url or os.environ.get("KERNELSHIFT_URL") or DEFAULT_URL
        api_key = os.environ.get("KERNELSHIFT_API_KEY") if api_key is None else api_key
        self._connection = Connection(url, api_key, timeout)
        self._call, self._pages = self._connection.call, self._connection.pages
        self.url = self._connection.url

    def close(self) -> None:
        self._connection.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client({self.url!r})"

    # Datasets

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
        with payloads.as_file(data, label, labels) as files, _naming(data):
            query |= payloads.query_of(options)
            return Dataset.from_json(self._call("POST", "/v1/datasets", files=files, params=query))

    def add_labels(
        self,
        dataset: Dataset,
        labels: Data,
        *,
        label: str | None = None,
        on: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> Dataset:
        """A new dataset of the same rows, with a table of labels joined by the identifier `on`."""
        query = {"label": label, "on": on} | payloads.query_of(options)
        with payloads.as_file(labels) as files, _naming(labels):
            path = path_of("datasets", dataset.id, "labels")
            return Dataset.from_json(self._call("POST", path, files=files, params=query))

    def datasets(self) -> Iterator[Dataset]:
        return map(Dataset.from_json, self._pages("/v1/datasets"))

    def dataset(self, id: str) -> Dataset:
        return Dataset.from_json(self._call("GET", path_of("datasets", id)))

    def delete_dataset(self, id: str) -> list[str]:
        """Returns the model versions that still hold some of its rows."""
        return self._call("DELETE", path_of("datasets", id))["versions"]

    # Training

    def methods(self) -> Iterator[Method]:
        return map(Method.from_json, self._pages("/v1/methods"))

    def submit(
        self,
        model: str,
        sources: Data,
        target: Data | None = None,
        *,
        label: str | None = None,
        use_target_labels: bool = False,
        task: str | None = None,
        method: str | None = None,
        params: Mapping[str, Any] | None = None,
        ignore: Sequence[str] = (),
        weight: str | None = None,
        group: str | None = None,
        seed: int = 0,
        promote: bool = False,
        force: bool = False,
        **options: Unpack[ReadOptions],
    ) -> Job:
        """Upload what is not yet a dataset, and queue a training job.

        `sources` is one table or a list of them, with the label column `label`. The target's
        column of that name is used only with `use_target_labels`, as it is often meant for scoring.
        The method is `auto` by default, and `svm` if there is no target and `params` are an SVM's.
        `task` is classification or regression, and is inferred by default.
        """
        with ExitStack() as uploads:

            def id_of(data: Data, label: str | None) -> str:
                if isinstance(data, Dataset):
                    return data.id
                dataset = self.upload(data, label=label, **options)
                uploads.callback(self._discard, dataset)
                return dataset.id

            payloads.check_options(options)
            is_svm = target is None and not SVM_PARAMS.isdisjoint(params or ())
            target_label = label if use_target_labels else None
            request = {
                "model": model,
                "sources": [id_of(source, label) for source in _tables(sources)],
                "target": None if target is None else id_of(target, target_label),
                "task": task,
                "method": method or ("svm" if is_svm else "auto"),
                "params": dict(params or {}),
                "ignore": _names(ignore),
                "weight": weight,
                "group": group,
                "seed": seed,
                "promote": promote,
                "force": force,
            }
            job = Job.from_json(self._call("POST", "/v1/jobs", json=request))
            uploads.pop_all()  # They stay, for this job and for retraining.
        return job

    def train(
        self,
        model: str,
        sources: Data,
        target: Data | None = None,
        *,
        on_progress: OnProgress | None = None,
        **arguments: Any,
    ) -> Version:
        """`submit`, and wait for the new version."""
        return self.trained_version(
            self.wait(self.submit(model, sources, target, **arguments).id, on_progress=on_progress)
        )

    def wait(
        self, id: str, *, timeout: float | None = None, on_progress: OnProgress | None = None
    ) -> Job:
        """The job once it has succeeded. Raises JobFailed, or TimeoutError and leaves it to run."""
        started, answered = time.monotonic(), None
        while True:
            try:
                job = Job.from_json(
                    self._call("GET", path_of("jobs", id), params={"wait": POLL_SECONDS})
                )
            except Unreachable:
                if answered is None or time.monotonic() - answered > RESTART_SECONDS:
                    raise
                time.sleep(RETRY_SECONDS)
            else:
                answered = time.monotonic()
                if on_progress:
                    on_progress(job)
                if job.state == "succeeded":
                    return job
                if job.has_ended:
                    raise JobFailed(job)
            if timeout is not None and time.monotonic() - started > timeout:
                raise TimeoutError(f"Job {id} has not ended after {timeout:g} s. It goes on.")

    def trained_version(self, job: Job) -> Version:
        if not (job.result and job.model):
            raise ClientError(f"Job {job.id} has made no version.")
        return self.version(f"{job.model}:{job.result['version']}")

    def jobs(self, state: str | None = None) -> Iterator[Job]:
        """Newest first."""
        return map(Job.from_json, self._pages("/v1/jobs", state=state))

    def job(self, id: str) -> Job:
        return Job.from_json(self._call("GET", path_of("jobs", id)))

    def cancel(self, id: str) -> Job:
        return Job.from_json(self._call("POST", path_of("jobs", id, "cancel")))

    # The registry. A `ref` is `name` (its production version), `name:3` or `name@alias`.

    def models(self) -> Iterator[Model]:
        return map(Model.from_json, self._pages("/v1/models"))

    def versions(self, model: str) -> Iterator[Version]:
        """Newest first."""
        return map(Version.from_json, self._pages(path_of("models", model, "versions")))

    def version(self, ref: str) -> Version:
        return Version.from_json(self._call("GET", path_of("models", ref)))

    def promote(self, ref: str, *, alias: str = PRODUCTION, force: bool = False) -> Version:
        """Point an alias at a version. `force` allows other columns or classes in production."""
        version = self.version(ref)
        path = path_of("models", version.model, "aliases", alias)
        return Version.from_json(
            self._call("PUT", path, json={"version": version.version, "force": force})
        )

    def roll_back(self, model: str, *, alias: str = PRODUCTION, force: bool = False) -> Version:
        path = path_of("models", model, "aliases", alias, "rollback")
        return Version.from_json(self._call("POST", path, params={"force": force}))

    def delete_alias(self, model: str, alias: str) -> None:
        self._call("DELETE", path_of("models", model, "aliases", alias))

    def annotate(
        self,
        ref: str,
        *,
        tags: Mapping[str, str | None] | None = None,
        description: str | None = None,
    ) -> Version:
        """Set these tags and keep the others; None removes one."""
        change = {"tags": dict(tags or {}), "description": description}
        return Version.from_json(self._call("PATCH", path_of("models", ref), json=change))

    def delete_version(self, ref: str) -> None:
        self._call("DELETE", path_of("models", ref))

    def download(self, ref: str, file: IO[bytes]) -> None:
        """Write the model file, which `kernelshift.load` reads."""
        with self._connection.stream("GET", path_of("models", ref, "artifact")) as response:
            file.writelines(response.iter_bytes())

    def register(
        self, model: str, file: str | Path, *, promote: bool = False, force: bool = False
    ) -> Version:
        """Add a file that `kernelshift.save` wrote as a new version."""
        with payloads.as_file(file) as files, _naming(file):
            path = path_of("models", model, "versions")
            return Version.from_json(
                self._call("POST", path, files=files, params={"promote": promote, "force": force})
            )

    def evaluate(
        self,
        ref: str,
        data: Data,
        *,
        label: str | None = None,
        positive: bool | float | str | None = None,
        against: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> Evaluation:
        """Score labelled rows. Those that it or `against` was trained on are left out."""
        with self._stored(data, label, self._as_trained(ref, options)) as dataset:
            request = {"dataset": dataset.id, "positive": positive, "against": against}
            return Evaluation.from_json(
                self._call("POST", path_of("models", ref, "evaluate"), json=request)
            )

    # Prediction

    def predict(self, ref: str, data: Data, **options: Unpack[ReadOptions]) -> Prediction:
        """Rows without column names follow the version's `columns`."""

        def send(**request: Any) -> Prediction:
            return Prediction.from_json(
                self._call("POST", path_of("models", ref, "predict"), **request)
            )

        return self._score(ref, data, options, send)

    def predict_csv(
        self, ref: str, data: Data, file: IO[bytes], **options: Unpack[ReadOptions]
    ) -> int:
        """Stream the predictions into a file, as spreadsheet-safe CSV. Returns the version."""

        def send(**request: Any) -> int:
            path, headers = path_of("models", ref, "predict"), {"Accept": "text/csv"}
            with self._connection.stream("POST", path, headers=headers, **request) as response:
                file.writelines(response.iter_bytes())
                return int(response.headers["x-model-version"])

        return self._score(ref, data, options, send)

    # Shift

    def mmd(
        self,
        a: Data,
        b: Data,
        *,
        alpha: float = 0.05,
        permutations: int = 999,
        features: bool = True,
        ignore: Sequence[str] = (),
        kernel: str | None = None,
        gamma: float | None = None,
        extreme_rows: int = 0,
        projection: bool = False,
        histograms: int = 0,
        seed: int = 0,
        on_progress: OnProgress | None = None,
        **options: Unpack[ReadOptions],
    ) -> Shift:
        """Test whether two samples differ. A `Version` stands for the rows that it is meant for."""
        payloads.check_options(options)
        with ExitStack() as uploads:

            def sample(data: Data, other: Data) -> dict[str, Any]:
                if isinstance(data, Version):
                    return {"model": data.ref}
                if payloads.is_rows(data) and not options:
                    return {"rows": data}
                reading = _with_kinds(other, options) if isinstance(other, Version) else options
                return {"dataset": uploads.enter_context(self._stored(data, None, reading)).id}

            request = {
                "a": sample(a, b),
                "b": sample(b, a),
                "alpha": alpha,
                "permutations": permutations,
                "features": features,
                "ignore": _names(ignore),
                "kernel": kernel,
                "gamma": gamma,
                "extreme_rows": extreme_rows,
                "projection": projection,
                "histograms": histograms,
                "seed": seed,
            }
            reply = self._call("POST", "/v1/mmd", json=request)
            if "state" in reply:  # Too long for a request, so it runs as a job.
                try:
                    self.wait(reply["id"], on_progress=on_progress)
                except KeyboardInterrupt:
                    self.cancel(reply["id"])  # Or its datasets could not be deleted.
                    raise
                reply = self._call("GET", path_of("mmd", "jobs", reply["id"]))
        return Shift.from_json(reply)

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

    def observe(self, name: str, rows: Data) -> Monitor:
        """Give a monitor the stream's next rows: a list of rows, a dense matrix or a data frame."""
        body = {"rows": rows if payloads.is_rows(rows) else payloads.as_records(rows)}
        return Monitor.from_json(
            self._call("POST", path_of("monitors", name, "observe"), json=body)
        )

    def monitors(self) -> Iterator[Monitor]:
        return map(Monitor.from_json, self._pages("/v1/monitors"))

    def monitor(self, name: str) -> Monitor:
        return Monitor.from_json(self._call("GET", path_of("monitors", name)))

    def reset_monitor(self, name: str) -> Monitor:
        return Monitor.from_json(self._call("POST", path_of("monitors", name, "reset")))

    def delete_monitor(self, name: str) -> None:
        self._call("DELETE", path_of("monitors", name))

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

    def _as_trained(self, ref: str, options: ReadOptions) -> ReadOptions:
        return _with_kinds(self.version(ref), options)

    def _score(self, ref: str, data: Data, options: ReadOptions, send: Callable[..., Any]) -> Any:
        try:
            if payloads.is_rows(data) and not options:
                return send(json={"rows": data})
            query = payloads.query_of(options)
            if isinstance(data, Dataset):
                return send(json={"dataset": data.id}, params=query)
            with payloads.as_file(data) as files:
                return send(files=files, params=query)
        except ApiError as error:
            is_path = isinstance(data, str | os.PathLike)
            if error.status != 413 or options.get("keep") or not is_path:
                raise
        # Too large for one request, but a stored dataset of any size is scored in blocks.
        with self._stored(data, None, self._as_trained(ref, options)) as dataset:
            return send(json={"dataset": dataset.id, "watch": True})


def _with_kinds(version: Version, options: ReadOptions) -> ReadOptions:
    """A few rows alone can look like another kind: codes like numbers, categories like ids."""
    used = {column["name"] for column in version.report.get("columns", ()) if column["used"]}
    kinds = {c["name"]: c["kind"] for c in version.columns if c["name"] in used}
    kinds = {name: kind for name, kind in kinds.items() if kind != "number"}
    return options | {"kinds": {**kinds, **options.get("kinds", {})}}


def _tables(sources: Data) -> Sequence[Data]:
    """A list holds either several tables, or the rows of one."""
    if not isinstance(sources, list | tuple):
        return [sources]
    first = sources[0] if sources else None
    is_row = isinstance(first, list | tuple | dict) and not isinstance(first, Dataset)
    return [sources] if is_row else sources


def _names(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


@contextmanager
def _naming(data: Data) -> Iterator[None]:
    """Where a call sends several files, an error must say which it is about."""
    try:
        yield
    except ApiError as error:
        name = payloads.name_of(data)
        if error.status in (413, 422) and payloads.is_file(data) and name not in error.detail:
            raise ApiError(f"{name}: {error.detail}", error.status) from None
        raise
