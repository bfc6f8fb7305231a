"""Add schedules"""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "schedules",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("project", sa.Text(), nullable=True),
        sa.Column("cron", sa.Text(), nullable=False),
        sa.Column("zone", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("projects", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("token_digest", sa.Text(), nullable=True),
        sa.Column("next_at", sa.Double(), nullable=True),
        sa.Column("not_before", sa.Double(), nullable=True),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("last_at", sa.Double(), nullable=True),
        sa.Column("last_result", sa.Text(), nullable=True),
        sa.Column("last_detail", sa.Text(), nullable=True),
        sa.Column("last_card", sa.BigInteger(), nullable=True),
        sa.Column("shift", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("template", sa.JSON(none_as_null=True), nullable=True),
        sa.CheckConstraint("(template IS NULL) <> (shift IS NULL)", name=op.f("schedules_card_or_shift")),
        sa.ForeignKeyConstraint(["last_card"], ["cards.id"], name=op.f("schedules_last_card_fk")),
        sa.PrimaryKeyConstraint("id", name=op.f("schedules_pk")),
        sqlite_autoincrement=True,
    )
