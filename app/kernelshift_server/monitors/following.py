"""Follows each retraining to its end, and compares its candidate on held-out outcomes."""

from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from kernelshift.errors import InvalidInput
from kernelshift_server.errors import NotFound
from kernelshift_server.evaluations.schemas import EvaluationRequest
from kernelshift_server.evaluations.service import evaluate
from kernelshift_server.jobs.tables import UNFINISHED, Job
from kernelshift_server.monitors import webhook
from kernelshift_server.monitors.schemas import Comparison
from kernelshift_server.monitors.tables import Retraining
from kernelshift_server.platform.db import Database, lock
from kernelshift_server.platform.storage import Storage
from kernelshift_server.registry.tables import Version
from kernelshift_server.serving.cache import ModelCache
from kernelshift_server.settings import Settings

INTERVAL_SECONDS = 0.5


def follow(settings: Settings, database: Database, storage: Storage, models: ModelCache) -> None:
    ended = select(Retraining, Job).join(Job, Job.id == Retraining.job)
    with database.transaction() as db:
        found = db.execute(
            ended.where(Retraining.result.is_(None), Job.state.not_in(UNFINISHED))
        ).all()
    for retraining, job in found:
        with database.transaction() as db:
            result: dict[str, Any] = {"state": job.state, "error": job.error}
            if version := db.scalar(select(Version).filter_by(job_id=job.id)):
                result |= {
                    "version": version.number,
                    "verdict": version.card["report"].get("verdict"),
                }
                comparison = _compared(db, storage, models, version, retraining)
                result["comparison"] = comparison and comparison.model_dump()
            if (locked := lock(db, Retraining, retraining.id)) and locked.result is None:
                locked.result = result
                webhook.schedule(db, settings, locked)


def _compared(
    db: Session, storage: Storage, models: ModelCache, version: Version, retraining: Retraining
) -> Comparison | None:
    if retraining.held_out is None:
        return None
    request = EvaluationRequest(
        dataset=retraining.held_out, against=f"{version.model}:{retraining.against}"
    )
    try:
        result: Any = evaluate(db, storage, models, version.ref, request)
    except (InvalidInput, NotFound):  # A version or the rows are gone, or no row is left.
        return None
    metric = result.difference.metric
    ours, theirs = (getattr(each, metric) for each in (result, result.against))
    return Comparison(
        against=retraining.against,
        rows=result.rows,
        metric=metric,
        ours=ours,
        theirs=theirs,
        difference=result.difference,
    )
