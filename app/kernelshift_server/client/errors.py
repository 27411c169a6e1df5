from kernelshift_server.client.replies import Job


class ClientError(Exception):
    """An error whose message names the cause, and never holds the key."""


class Unreachable(ClientError):
    """The service gave no answer."""


class ApiError(ClientError):
    """The service refused a request. `status` is the HTTP status."""

    def __init__(self, detail: str, status: int) -> None:
        super().__init__(detail, status)
        self.detail, self.status = detail, status

    def __str__(self) -> str:
        return self.detail


class JobFailed(ClientError):
    """A job that was waited for failed or was cancelled."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.job = job

    def __str__(self) -> str:
        if self.job.state == "cancelled":
            return f"Job {self.job.id} was cancelled."
        return f"Job {self.job.id} failed: {self.job.error}"
