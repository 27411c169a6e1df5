"""Whether a dataset's labels are too many numbers to be classes."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    column = sa.Column("is_numeric", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("datasets", column)
