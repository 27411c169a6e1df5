"""Tests of whether samples differ."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Unpack

from kernelshift_server.client import payloads
from kernelshift_server.client.connection import path_of
from kernelshift_server.client.datasets import DatasetCalls, with_kinds
from kernelshift_server.client.jobs import JobCalls, OnProgress
from kernelshift_server.client.payloads import Data, ReadOptions
from kernelshift_server.client.replies import Distances, Job, Shift, Version


class ShiftCalls(DatasetCalls, JobCalls):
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
        with self._samples([a, b], options) as (first, second):
            request = {
                "a": first,
                "b": second,
                "alpha": alpha,
                "permutations": permutations,
                "features": features,
                "ignore": payloads.as_names(ignore),
                "kernel": kernel,
                "gamma": gamma,
                "extreme_rows": extreme_rows,
                "projection": projection,
                "histograms": histograms,
                "seed": seed,
            }
            reply = self._call("POST", "/v1/mmd", json=request)
            if job := self._finished_job(reply, on_progress):
                reply = self._call("GET", path_of("mmd", "jobs", job.id))
        return Shift.from_json(reply)

    def distances(
        self,
        samples: Sequence[Data],
        *,
        ignore: Sequence[str] = (),
        seed: int = 0,
        on_progress: OnProgress | None = None,
        **options: Unpack[ReadOptions],
    ) -> Distances:
        """The MMD^2 between every two samples, to choose the sources nearest to a target."""
        with self._samples(samples, options) as sent:
            request = {"samples": sent, "ignore": payloads.as_names(ignore), "seed": seed}
            reply = self._call("POST", "/v1/mmd/matrix", json=request)
            job = self._finished_job(reply, on_progress)
        return Distances.from_json(job["result"] if job else reply)

    @contextmanager
    def _samples(
        self, samples: Sequence[Data], options: ReadOptions
    ) -> Iterator[list[dict[str, Any]]]:
        """The samples as a request names them. Their uploads last as long as the block."""
        payloads.check_options(options)
        version = next((data for data in samples if isinstance(data, Version)), None)
        reading = with_kinds(version, options) if version else options
        with ExitStack() as uploads:

            def sample(data: Data) -> dict[str, Any]:
                if isinstance(data, Version):
                    return {"model": data.ref}
                if payloads.is_rows(data) and not options:
                    return {"rows": data}
                return {"dataset": uploads.enter_context(self._stored(data, None, reading)).id}

            yield list(map(sample, samples))

    def _finished_job(self, reply: dict[str, Any], on_progress: OnProgress | None) -> Job | None:
        """Work that is too long for a request is answered with a job, which this waits for."""
        if "state" not in reply:
            return None
        try:
            return self.wait(reply["id"], on_progress=on_progress)
        except KeyboardInterrupt:
            self.cancel(reply["id"])  # Or its datasets could not be deleted.
            raise
