"""Training versions."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Unpack

from kernelshift_server.client import payloads
from kernelshift_server.client.datasets import DatasetCalls
from kernelshift_server.client.errors import ClientError
from kernelshift_server.client.jobs import JobCalls, OnProgress
from kernelshift_server.client.payloads import Data, ReadOptions
from kernelshift_server.client.registry import RegistryCalls
from kernelshift_server.client.replies import Dataset, Job, Method, Version

SVM_PARAMS = frozenset({"C", "kernel", "gamma", "degree", "coef0", "scaling", "tol", "epsilon"})


class TrainingCalls(DatasetCalls, JobCalls, RegistryCalls):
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
                "ignore": payloads.as_names(ignore),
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

    def trained_version(self, job: Job) -> Version:
        if not (job.result and job.model):
            raise ClientError(f"Job {job.id} has made no version.")
        return self.version(f"{job.model}:{job.result['version']}")


def _tables(sources: Data) -> Sequence[Data]:
    """A list holds either several tables, or the rows of one."""
    if not isinstance(sources, list | tuple):
        return [sources]
    first = sources[0] if sources else None
    is_row = isinstance(first, list | tuple | dict) and not isinstance(first, Dataset)
    return [sources] if is_row else sources
