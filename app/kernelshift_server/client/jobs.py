"""Following and cancelling jobs."""

import time
from collections.abc import Callable, Iterator

from kernelshift_server.client.connection import RETRY_SECONDS, path_of
from kernelshift_server.client.errors import JobFailed, Unreachable
from kernelshift_server.client.replies import Job
from kernelshift_server.client.session import Session

POLL_SECONDS = 0.25
RESTART_SECONDS = 30
"""Jobs outlive a restart of the service, so a wait does too, if it is this short."""

OnProgress = Callable[[Job], None]


class JobCalls(Session):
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

    def jobs(self, state: str | None = None, model: str | None = None) -> Iterator[Job]:
        """Newest first."""
        return map(Job.from_json, self._pages("/v1/jobs", state=state, model=model))

    def job(self, id: str) -> Job:
        return Job.from_json(self._call("GET", path_of("jobs", id)))

    def cancel(self, id: str) -> Job:
        return Job.from_json(self._call("POST", path_of("jobs", id, "cancel")))
