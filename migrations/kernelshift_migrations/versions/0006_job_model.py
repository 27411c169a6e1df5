"""A job's model in a column of its own."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("model", sa.Text))
    op.create_index("ix_jobs_model_id", "jobs", ["model", "id"])

    jobs = sa.table("jobs", sa.column("kind"), sa.column("model"), sa.column("spec", sa.JSON))
    model = jobs.c.spec["model"].as_string()
    op.execute(jobs.update().where(jobs.c.kind == "training").values(model=model))
