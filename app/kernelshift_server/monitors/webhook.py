"""Alarms go to the operator's one webhook, at least once. The alarm's row is the outbox."""

import logging
import threading
from datetime import timedelta
from typing import Any

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from kernelshift_server.monitors.schemas import AlarmRead
from kernelshift_server.monitors.tables import Alarm, Monitor
from kernelshift_server.platform.db import Database, after_commit, now
from kernelshift_server.settings import Settings

INTERVAL_SECONDS = 0.5
TIMEOUT_SECONDS = 5
CLAIM_SECONDS = 30
FIRST_RETRY_SECONDS = 1
MAX_ATTEMPTS = 17  # The pauses double, so the last attempt is after about 18 hours.

logger = logging.getLogger(__name__)
logging.getLogger("httpx").setLevel(logging.WARNING)  # It logs each URL, and ours is a secret.

alarm_raised = threading.Event()


def schedule(db: Session, settings: Settings, alarm: Alarm) -> None:
    if settings.webhook_url:
        alarm.webhook, alarm.webhook_due = "pending", now()
        after_commit(db, alarm_raised.set)


def deliver_next(database: Database, url: str) -> None:
    with database.transaction() as db:
        claimed = _claim(db)
    if claimed is None:
        return
    alarm, payload = claimed
    failure = _post(url, payload)
    outcome: dict[str, Any] = {"webhook": "delivered", "webhook_due": None}
    if failure:
        logger.warning("The webhook failed (%s) on attempt %d", failure, alarm.webhook_attempts)
        pause = timedelta(seconds=FIRST_RETRY_SECONDS * 2 ** (alarm.webhook_attempts - 1))
        outcome = {"webhook_due": now() + pause}
        if alarm.webhook_attempts >= MAX_ATTEMPTS:
            outcome = {"webhook": "failed", "webhook_due": None}
    with database.transaction() as db:
        db.execute(update(Alarm).where(Alarm.id == alarm.id).values(outcome))
    alarm_raised.set()  # More may be waiting.


def _claim(db: Session) -> tuple[Alarm, dict[str, Any]] | None:
    """Put off the next attempt, so that no other process makes it meanwhile."""
    is_due = Alarm.webhook_due <= now()
    id = db.scalar(select(Alarm.id).where(is_due).order_by(Alarm.webhook_due).limit(1))
    if id is None:
        return None
    claim = update(Alarm).where(Alarm.id == id, is_due).returning(Alarm)
    later = now() + timedelta(seconds=CLAIM_SECONDS)
    alarm = db.scalar(claim.values(webhook_due=later, webhook_attempts=Alarm.webhook_attempts + 1))
    if alarm is None:
        return None
    monitor = db.get_one(Monitor, alarm.monitor_id)
    return alarm, {
        "event": "alarm",
        # Chat services show `text`. Column names stay out of it, as they could hold markup.
        "text": f"kernelshift: the data that monitor {monitor.name} watches has shifted.",
        "monitor": monitor.name,
        "model": monitor.model,
        **AlarmRead.model_validate(alarm).model_dump(
            mode="json", exclude={"job", "dataset", "note", "webhook"}
        ),
    }


def _post(url: str, payload: dict[str, Any]) -> str | None:
    """What went wrong, if anything. Redirects are not followed, and the reply is not read."""
    import httpx  # It would slow the service's start.

    try:
        with httpx.stream("POST", url, json=payload, timeout=TIMEOUT_SECONDS) as reply:
            return None if reply.is_success else f"status {reply.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return type(error).__name__
