"""Read from the job table at each scrape, so every process reports the same."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from kernelshift_server.jobs.tables import Job, State
from kernelshift_server.platform.db import now


def collect(db: Session) -> Iterator[Metric]:
    counts = {
        row[0]: row[1] for row in db.execute(select(Job.state, func.count()).group_by(Job.state))
    }
    jobs = GaugeMetricFamily("kernelshift_jobs", "Jobs in each state.", labels=["state"])
    for state in State:
        jobs.add_metric([state.value], counts.get(state, 0))
    yield jobs

    oldest = db.scalar(select(func.min(Job.created_at)).where(Job.state == State.queued))
    yield GaugeMetricFamily(
        "kernelshift_job_queue_age_seconds",
        "Time since the oldest queued job was submitted.",
        value=(now() - oldest).total_seconds() if oldest else 0,
    )
