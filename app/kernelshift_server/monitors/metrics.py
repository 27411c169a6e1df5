"""Read from the monitors' tables at each scrape, so every process reports the same."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from kernelshift_server.monitors.service import problem_of
from kernelshift_server.monitors.tables import Alarm, Monitor, Retraining

_BY_MONITOR = (
    (
        GaugeMetricFamily,
        "alarm",
        "1 while an alarm stands.",
        Monitor.alarm_id.is_not(None) | Monitor.fall_id.is_not(None),
    ),
    (GaugeMetricFamily, "fall", "1 while one on performance does.", Monitor.fall_id.is_not(None)),
    (GaugeMetricFamily, "mmd2", "The latest window's MMD^2.", Monitor.mmd2),
    (GaugeMetricFamily, "threshold", "The MMD^2 that raises an alarm.", Monitor.threshold),
    (CounterMetricFamily, "alarms", "Alarms raised.", Monitor.alarm_count),
    (CounterMetricFamily, "seen_rows", "Rows watched.", Monitor.seen),
    (CounterMetricFamily, "dropped_rows", "Predicted rows not watched.", Monitor.dropped),
    (CounterMetricFamily, "skipped_answers", "Answers not logged.", Monitor.skipped),
)


def collect(db: Session) -> Iterator[Metric]:
    rows = db.execute(select(Monitor.name, *(column for *_, column in _BY_MONITOR))).all()
    for index, (kind, name, description, _) in enumerate(_BY_MONITOR, 1):
        family = kind(f"kernelshift_monitor_{name}", description, labels=["monitor"])
        for row in rows:
            if row[index] is not None:
                family.add_metric([row.name], row[index])
        yield family
    blind = GaugeMetricFamily(
        "kernelshift_monitor_blind", "1 while no rows can be watched.", labels=["monitor"]
    )
    for monitor in db.scalars(select(Monitor)).all():
        blind.add_metric([monitor.name], problem_of(db, monitor) is not None)
    yield blind
    yield GaugeMetricFamily(
        "kernelshift_webhooks_pending",
        "Events that the webhook has not accepted yet.",
        value=sum(
            db.scalar(select(func.count(each.webhook_due))) or 0 for each in (Alarm, Retraining)
        ),
    )
