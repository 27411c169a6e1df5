"""Alarms and ended retrainings go to the operator's one webhook, at least once.

Their rows are the outbox. A signature follows the Standard Webhooks specification.
"""

import base64
import hmac
import logging
import threading
import time
from contextlib import suppress
from datetime import timedelta
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import orjson
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from kernelshift_server.monitors.reading import retraining_read
from kernelshift_server.monitors.schemas import AlarmRead
from kernelshift_server.monitors.tables import Alarm, Monitor, Notice, Retraining
from kernelshift_server.platform.db import Database, after_commit, now
from kernelshift_server.settings import DAY, Settings

INTERVAL_SECONDS = 0.5
TIMEOUT_SECONDS = 5
CLAIM_SECONDS = 30
FIRST_RETRY_SECONDS = 1
MAX_ATTEMPTS = 17  # The pauses double, so the last attempt is after about 18 hours.
OUTBOXES = (Alarm, Retraining)

logger = logging.getLogger(__name__)
logging.getLogger("httpx").setLevel(logging.WARNING)  # It logs each URL, and ours is a secret.

scheduled = threading.Event()


class Failure(NamedTuple):
    cause: str
    retry_after: float = 0.0


def schedule(db: Session, settings: Settings, notice: Notice) -> None:
    if settings.webhook_url:
        notice.webhook, notice.webhook_due = "pending", now()
        after_commit(db, scheduled.set)


def deliver_next(database: Database, settings: Settings) -> None:
    with database.transaction() as db:
        if (notice := next(filter(None, (_claim(db, table) for table in OUTBOXES)), None)) is None:
            return
        body = orjson.dumps(_payload(db, notice))
    failure, table = _post(settings, notice.id, body), type(notice)
    outcome: dict[str, Any] = {"webhook": "delivered", "webhook_due": None}
    with database.transaction() as db:
        if failure:
            logger.warning(
                "The webhook failed (%s) on attempt %d", failure.cause, notice.webhook_attempts
            )
            pause = max(
                FIRST_RETRY_SECONDS * 2 ** (notice.webhook_attempts - 1), failure.retry_after
            )
            outcome = {"webhook_due": now() + timedelta(seconds=pause)}
            if notice.webhook_attempts >= MAX_ATTEMPTS:
                outcome = {"webhook": "failed", "webhook_due": None}
            # The receiver has asked for a pause, and so the other events wait too.
            resumed = now() + timedelta(seconds=failure.retry_after)
            for each in OUTBOXES if failure.retry_after else ():
                db.execute(
                    update(each).where(each.webhook_due < resumed).values(webhook_due=resumed)
                )
        db.execute(update(table).where(table.id == notice.id).values(outcome))
    scheduled.set()  # More may be waiting.


def _claim(db: Session, table: Any) -> Alarm | Retraining | None:
    """Put off the next attempt, so that no other process makes it meanwhile."""
    is_due = table.webhook_due <= now()
    id = db.scalar(select(table.id).where(is_due).order_by(table.webhook_due).limit(1))
    if id is None:
        return None
    claim = update(table).where(table.id == id, is_due).returning(table)
    later = now() + timedelta(seconds=CLAIM_SECONDS)
    return db.scalar(claim.values(webhook_due=later, webhook_attempts=table.webhook_attempts + 1))


def _payload(db: Session, notice: Alarm | Retraining) -> dict[str, Any]:
    """Chat services show `text`. Column names stay out of it, as they could hold markup."""
    monitor = db.get_one(Monitor, notice.monitor_id)
    if isinstance(notice, Alarm):
        later = {"job", "retraining", "dataset", "note", "webhook"}
        event = "alarm"
        fields = AlarmRead.model_validate(notice).model_dump(mode="json", exclude=later)
        text = f"the data that monitor {monitor.name} watches has shifted."
        if notice.kind == "performance":
            text = f"the model that monitor {monitor.name} watches does worse than it should."
        elif notice.matters is False:
            text += " The model hardly uses those columns."
    else:
        read = retraining_read(db, notice.job, notice.alarm_id, notice)
        # A job's error can quote labels.
        fields = {"id": notice.id} | read.model_dump(mode="json", exclude={"error"})
        event = "candidate" if read.version else "retraining_failed"
        text = f"the retraining for monitor {monitor.name} left no version."
        if read.version:
            text = f"{monitor.model_name}:{read.version} is ready as a candidate."
        if found := read.comparison:
            text += (
                f" On {found.rows:,} outcomes that it was not trained on, its {found.metric} is "
                f"{found.ours:.3g}, and that of version {found.against} is {found.theirs:.3g}."
            )
    return {
        "event": event,
        "text": f"kernelshift: {text}",
        "monitor": monitor.name,
        "model": monitor.model,
        **fields,
    }


def _post(settings: Settings, id: str, body: bytes) -> Failure | None:
    """Redirects are not followed, and the reply is not read."""
    import httpx  # It would slow the service's start.

    assert settings.webhook_url
    headers = {
        "content-type": "application/json",
        "webhook-id": id,
        "webhook-timestamp": str(int(time.time())),
    }
    if key := settings.webhook_key:
        digest = hmac.digest(key, f"{id}.{headers['webhook-timestamp']}.".encode() + body, "sha256")
        headers["webhook-signature"] = f"v1,{base64.b64encode(digest).decode()}"
    try:
        url = settings.webhook_url.get_secret_value()
        with httpx.stream(
            "POST", url, content=body, headers=headers, timeout=TIMEOUT_SECONDS
        ) as reply:
            wait = _seconds(reply.headers.get("retry-after", ""))
            return None if reply.is_success else Failure(f"status {reply.status_code}", wait)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return Failure(type(error).__name__)


def _seconds(retry_after: str) -> float:
    """The header is a count of seconds or a date. More than a day counts as a day."""
    with suppress(ValueError, TypeError):
        if retry_after.isdigit():
            return min(float(retry_after), DAY)
        return min(max((parsedate_to_datetime(retry_after) - now()).total_seconds(), 0), DAY)
    return 0.0
