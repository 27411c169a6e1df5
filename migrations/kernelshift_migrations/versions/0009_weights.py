"""The weights of sentence models, which versions share."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "weights",
        sa.Column("sha256", sa.String(64), primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("file", sa.String(200), nullable=False),
    )
    op.add_column("versions", sa.Column("weights", sa.String(200)))
    op.add_column("versions", sa.Column("sha256", sa.String(64)))
