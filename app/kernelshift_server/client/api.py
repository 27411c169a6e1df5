"""The client, which has a method for each thing that the service does."""

from kernelshift_server.client.monitors import MonitorCalls
from kernelshift_server.client.scoring import ScoringCalls
from kernelshift_server.client.shift import ShiftCalls
from kernelshift_server.client.training import TrainingCalls


class Client(TrainingCalls, ScoringCalls, ShiftCalls, MonitorCalls):
    """A kernelshift service. The defaults are KERNELSHIFT_URL and KERNELSHIFT_API_KEY.

    Wherever a method takes data, that is a `Dataset` of the service, a path, an open binary file,
    a data frame (pandas, polars, Arrow), a dict of columns, a list of rows, or a dense or sparse
    matrix. A string is always a path. `timeout` is the longest silence, in seconds.
    """
