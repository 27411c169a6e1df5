"""A typed client of the HTTP API. It loads neither the service nor, for files, numpy."""

from kernelshift_server.client.api import Client
from kernelshift_server.client.errors import ApiError, ClientError, JobFailed, Unreachable

__all__ = ["ApiError", "Client", "ClientError", "JobFailed", "Unreachable"]
