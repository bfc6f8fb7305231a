"""Add watches"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "resting_hosts",
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("until", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("host", name=op.f("resting_hosts_pk")),
    )
    op.create_index(op.f("resting_hosts_by_until"), "resting_hosts", ["until"], unique=False)
    op.create_table(
        "watches",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("limited", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("token_digest", sa.Text(), nullable=True),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("every", sa.Double(), nullable=False),
        sa.Column("fetch_timeout", sa.Double(), nullable=False),
        sa.Column("select", sa.Text(), nullable=True),
        sa.Column("links", sa.Boolean(), nullable=False),
        sa.Column("require", sa.Text(), nullable=True),
        sa.Column("follow_up", sa.Boolean(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("claim", sa.Text(), nullable=True),
        sa.Column("claimed_until", sa.Double(), nullable=False),
        sa.Column("polled_at", sa.Double(), nullable=True),
        sa.Column("status", sa.Text(), nullable=True),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=True),
        sa.Column("validated_url", sa.Text(), nullable=True),
        sa.Column("etag", sa.Text(), nullable=True),
        sa.Column("last_modified", sa.Text(), nullable=True),
        sa.Column("fetched_at", sa.Double(), nullable=False),
        sa.Column("not_modified", sa.Integer(), nullable=False),
        sa.Column("reported_at", sa.Double(), nullable=True),
        sa.Column("reports_that_day", sa.Integer(), nullable=False),
        sa.Column("last_card", sa.BigInteger(), nullable=True),
        sa.Column("ignore", sa.JSON(), nullable=False),
        sa.Column("headers", sa.JSON(), nullable=False),
        sa.Column("card", sa.JSON(), nullable=False),
        sa.CheckConstraint("state IN ('active', 'paused', 'ended')", name=op.f("watches_known_state")),
        sa.PrimaryKeyConstraint("id", name=op.f("watches_pk")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        op.f("watches_by_state_due_at_host"), "watches", ["state", "due_at", "host"], unique=False
    )
    op.create_index(
        "watches_one_name",
        "watches",
        ["project", "name"],
        unique=True,
        sqlite_where=sa.text("state <> 'ended'"),
        postgresql_where=sa.text("state <> 'ended'"),
    )
    op.create_table(
        "baselines",
        sa.Column("watch", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("document", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["watch"], ["watches.id"], name=op.f("baselines_watch_fk")),
        sa.PrimaryKeyConstraint("watch", name=op.f("baselines_pk")),
    )
    op.create_table(
        "polls",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("watch", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.Column("card", sa.BigInteger(), nullable=True),
        sa.Column("diff", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["watch"], ["watches.id"], name=op.f("polls_watch_fk")),
        sa.PrimaryKeyConstraint("id", name=op.f("polls_pk")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("polls_by_at"), "polls", ["at"], unique=False)
    op.create_index(op.f("polls_by_watch_id"), "polls", ["watch", "id"], unique=False)
