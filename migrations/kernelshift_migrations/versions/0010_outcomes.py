"""Monitors' logs, outcomes and retrainings; kept evaluations; derived versions."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def _of_monitor(table: str) -> list[sa.schema.SchemaItem]:
    return [
        sa.Column("id", sa.String(24), primary_key=True),
        sa.Column("monitor_id", sa.String(24), nullable=False),
        sa.ForeignKeyConstraint(
            ["monitor_id"], ["monitors.id"], f"fk_{table}_monitor_id", ondelete="CASCADE"
        ),
        sa.Index(f"ix_{table}_monitor_id", "monitor_id"),
    ]


def upgrade() -> None:
    op.add_column("versions", sa.Column("derived_from", sa.Integer))
    op.add_column("versions", sa.Column("training", sa.JSON))
    op.create_table(
        "evaluations",
        sa.Column("id", sa.String(24), primary_key=True),
        sa.Column("model", sa.String(128), nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("dataset", sa.String(24), nullable=False),
        sa.Column("dataset_name", sa.Text, nullable=False),
        sa.Column("by_column", sa.Text),
        sa.Column("result", sa.JSON, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.ForeignKeyConstraint(
            ["model", "number"],
            ["versions.model", "versions.number"],
            "fk_evaluations_model_number",
            ondelete="CASCADE",
        ),
        sa.Index("ix_evaluations_model_number", "model", "number"),
    )

    for name in ("identifier", "answer", "probability"):
        op.add_column("monitors", sa.Column(name, sa.Text))
    for name in ("skipped", "unidentified", "log_revision", "judged_revision", "judged_from"):
        op.add_column(
            "monitors", sa.Column(name, sa.BigInteger, nullable=False, server_default="0")
        )
    op.add_column("monitors", sa.Column("performance", sa.JSON))
    op.add_column("monitors", sa.Column("fall_id", sa.String(24)))
    with op.batch_alter_table("monitor_alarms") as alarms:
        alarms.alter_column("mmd2", nullable=True)
        alarms.alter_column("threshold", nullable=True)
        alarms.add_column(sa.Column("kind", sa.String(16), nullable=False, server_default="shift"))
        alarms.add_column(sa.Column("since", sa.BigInteger, nullable=False, server_default="0"))
        alarms.add_column(sa.Column("matters", sa.Boolean))
        alarms.add_column(sa.Column("performance", sa.JSON))
    op.create_table(
        "monitor_segments",
        *_of_monitor("monitor_segments"),
        sa.Column("kind", sa.String(16), nullable=False),
        sa.Column("version", sa.Integer),
        sa.Column("metric", sa.String(16), nullable=False),
        sa.Column("has_inputs", sa.Boolean, nullable=False),
        sa.Column("file", sa.String(200), nullable=False),
        sa.Column("row_count", sa.BigInteger, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("expected_loss", sa.Double, nullable=False),
        sa.Column("first_at", sa.BigInteger, nullable=False),
        sa.Column("last_at", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "monitor_retrainings",
        *_of_monitor("monitor_retrainings"),
        sa.Column("alarm_id", sa.String(24)),
        sa.Column("job", sa.String(24), nullable=False),
        sa.Column("against", sa.Integer, nullable=False),
        sa.Column("held_out", sa.String(24)),
        sa.Column("result", sa.JSON),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("webhook", sa.String(16)),
        sa.Column("webhook_attempts", sa.Integer, nullable=False),
        sa.Column("webhook_due", sa.DateTime),
        sa.Index("ix_monitor_retrainings_webhook_due", "webhook_due"),
    )
