"""Monitors, and the details of shift tests that ran as jobs."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def _of_monitor(table: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(
        ["monitor_id"], ["monitors.id"], name=f"fk_{table}_monitor_id", ondelete="CASCADE"
    )


def upgrade() -> None:
    op.create_table(
        "diagnostic_details",
        sa.Column("job_id", sa.String(24), nullable=False),
        sa.Column("details", sa.JSON, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("job_id", name="pk_diagnostic_details"),
    )
    op.create_table(
        "monitors",
        sa.Column("id", sa.String(24), nullable=False),
        sa.Column("name", sa.String(128), nullable=False),
        sa.Column("model", sa.Text),
        sa.Column("dataset", sa.String(24)),
        sa.Column("window_rows", sa.Integer, nullable=False),
        sa.Column("expected_run_length", sa.Integer, nullable=False),
        sa.Column("ignore", sa.JSON, nullable=False),
        sa.Column("retrain", sa.Boolean, nullable=False),
        sa.Column("retrain_rows", sa.Integer, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("version", sa.Integer),
        sa.Column("memory", sa.LargeBinary),
        sa.Column("observed_at", sa.DateTime),
        sa.Column("alarm_id", sa.String(24)),
        sa.Column("collected", sa.Integer),
        sa.Column("problem", sa.Text),
        sa.Column("seen", sa.BigInteger, nullable=False),
        sa.Column("dropped", sa.BigInteger, nullable=False),
        sa.Column("alarm_count", sa.Integer, nullable=False),
        sa.Column("mmd2", sa.Double),
        sa.Column("threshold", sa.Double),
        sa.PrimaryKeyConstraint("id", name="pk_monitors"),
        sa.UniqueConstraint("name", name="uq_monitors_name"),
    )
    op.create_table(
        "monitor_points",
        sa.Column("monitor_id", sa.String(24), nullable=False),
        sa.Column("seen", sa.BigInteger, nullable=False),
        sa.Column("seen_at", sa.DateTime, nullable=False),
        sa.Column("version", sa.Integer),
        sa.Column("mmd2", sa.Double, nullable=False),
        sa.Column("threshold", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("monitor_id", "seen", name="pk_monitor_points"),
        _of_monitor("monitor_points"),
    )
    op.create_table(
        "monitor_alarms",
        sa.Column("id", sa.String(24), nullable=False),
        sa.Column("monitor_id", sa.String(24), nullable=False),
        sa.Column("raised_at", sa.DateTime, nullable=False),
        sa.Column("seen", sa.BigInteger, nullable=False),
        sa.Column("version", sa.Integer),
        sa.Column("mmd2", sa.Double, nullable=False),
        sa.Column("threshold", sa.Double, nullable=False),
        sa.Column("features", sa.JSON, nullable=False),
        sa.Column("job", sa.String(24)),
        sa.Column("dataset", sa.String(24)),
        sa.Column("note", sa.Text),
        sa.Column("webhook", sa.String(16)),
        sa.Column("webhook_attempts", sa.Integer, nullable=False),
        sa.Column("webhook_due", sa.DateTime),
        sa.PrimaryKeyConstraint("id", name="pk_monitor_alarms"),
        _of_monitor("monitor_alarms"),
    )
    op.create_index("ix_monitor_alarms_monitor_id", "monitor_alarms", ["monitor_id"])
    op.create_index("ix_monitor_alarms_webhook_due", "monitor_alarms", ["webhook_due"])
    op.create_table(
        "monitor_rows",
        sa.Column("id", sa.String(24), nullable=False),
        sa.Column("monitor_id", sa.String(24), nullable=False),
        sa.Column("collected_at", sa.DateTime, nullable=False),
        sa.Column("row_count", sa.Integer, nullable=False),
        sa.Column("parquet", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_monitor_rows"),
        _of_monitor("monitor_rows"),
    )
    op.create_index("ix_monitor_rows_monitor_id", "monitor_rows", ["monitor_id"])
    op.create_table(
        "monitor_datasets",
        sa.Column("dataset_id", sa.String(24), nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("dataset_id", name="pk_monitor_datasets"),
        sa.ForeignKeyConstraint(
            ["dataset_id"],
            ["datasets.id"],
            name="fk_monitor_datasets_dataset_id",
            ondelete="CASCADE",
        ),
    )
