"""What a job can be. Each kind names a function `run(work, spec)` that returns the job's result."""

from dataclasses import dataclass

from sqlalchemy.orm import Session

from kernelshift_server.platform.db import Database
from kernelshift_server.platform.storage import Storage
from kernelshift_server.settings import Settings

# The functions are named, so that only the training process imports them.
KINDS = {
    "training": "kernelshift_server.jobs.training:run",
    "mmd": "kernelshift_server.diagnostics.jobs:run_test",
    "mmd_matrix": "kernelshift_server.diagnostics.jobs:run_matrix",
}


@dataclass(frozen=True)
class Work:
    """What a job's function works with. It may run again after a fault."""

    job_id: str
    settings: Settings
    storage: Storage
    database: Database
    """The database to read from, in short transactions."""
    outcome: Session
    """The session to write to, last of all. It commits with the job's success, or not at all."""
