"""Models, versions and aliases."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _model_column(table: str, *, primary_key: bool = True) -> sa.Column[str]:
    parent = sa.ForeignKey("models.name", name=f"fk_{table}_model")
    return sa.Column("model", sa.String(128), parent, primary_key=primary_key, nullable=False)


def upgrade() -> None:
    op.create_table(
        "models",
        sa.Column("name", sa.String(128)),
        sa.Column("last_number", sa.Integer, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_models"),
    )
    op.create_table(
        "versions",
        _model_column("versions"),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("file", sa.String(200), nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("job_id", sa.String(24)),
        sa.Column("datasets", sa.JSON, nullable=False),
        sa.Column("card", sa.JSON, nullable=False),
        sa.Column("tags", sa.JSON, nullable=False),
        sa.Column("description", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("model", "number", name="pk_versions"),
        sa.UniqueConstraint("job_id", name="uq_versions_job_id"),
    )
    op.create_table(
        "aliases",
        _model_column("aliases"),
        sa.Column("name", sa.String(64), primary_key=True),
        sa.Column("number", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("model", "name", name="pk_aliases"),
        sa.ForeignKeyConstraint(
            ["model", "number"],
            ["versions.model", "versions.number"],
            name="fk_aliases_model_number",
        ),
    )
    op.create_table(
        "alias_moves",
        sa.Column("id", sa.Integer),
        _model_column("alias_moves", primary_key=False),
        sa.Column("alias", sa.String(64), nullable=False),
        sa.Column("previous", sa.Integer),
        sa.Column("version", sa.Integer),
        sa.Column("is_rollback", sa.Boolean, nullable=False),
        sa.Column("moved_by", sa.Text, nullable=False),
        sa.Column("moved_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_alias_moves"),
    )
    op.create_index("ix_alias_moves_model_alias", "alias_moves", ["model", "alias"])
    op.create_table(
        "shadow_counts",
        _model_column("shadow_counts"),
        sa.Column("production", sa.Integer, primary_key=True),
        sa.Column("shadow", sa.Integer, primary_key=True),
        sa.Column("compared", sa.BigInteger, nullable=False),
        sa.Column("disagreed", sa.BigInteger, nullable=False),
        sa.Column("dropped", sa.BigInteger, nullable=False),
        sa.Column("failed", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("model", "production", "shadow", name="pk_shadow_counts"),
    )
