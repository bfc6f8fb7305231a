"""Store issue triggers, and what pull requests have been told of CI and reviews."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "issue_triggers",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("template", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("projects", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("token_digest", sa.Text(), nullable=True),
        sa.Column("failures", sa.Integer(), server_default="0", nullable=False),
        sa.Column("last_card", sa.BigInteger(), nullable=True),
        sa.Column("due_at", sa.Double(), nullable=True),
        sa.Column("holder", sa.Text(), nullable=True),
        sa.Column("held_until", sa.Double(), nullable=False),
        sa.Column("address", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("every", sa.Double(), nullable=False),
        sa.Column("polled_at", sa.Double(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.CheckConstraint("state IN ('active', 'paused', 'ended')", name=op.f("issue_triggers_known_state")),
        sa.PrimaryKeyConstraint("id", name=op.f("issue_triggers_pk")),
        sa.UniqueConstraint("address", "label", name=op.f("issue_triggers_address_label_unique")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("issue_triggers_by_due_at"), "issue_triggers", ["due_at"], unique=False)
    op.create_table(
        "tracked_issues",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("trigger", sa.BigInteger(), nullable=False),
        sa.Column("address", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=True),
        sa.Column("reads", sa.Integer(), nullable=False),
        sa.Column("labelling", sa.BigInteger(), nullable=True),
        sa.Column("ignored", sa.Text(), nullable=True),
        sa.Column("card", sa.BigInteger(), nullable=True),
        sa.Column("is_followed", sa.Boolean(), nullable=False),
        sa.Column("is_resolved", sa.Boolean(), nullable=False),
        sa.Column("marker", sa.Text(), nullable=False),
        sa.Column("comment", sa.BigInteger(), nullable=True),
        sa.Column("comment_text", sa.Text(), nullable=True),
        sa.Column("commented_at", sa.Double(), nullable=True),
        sa.Column("posting_at", sa.Double(), nullable=True),
        sa.Column("last_reply", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["card"], ["cards.id"], name=op.f("tracked_issues_card_fk")),
        sa.PrimaryKeyConstraint("id", name=op.f("tracked_issues_pk")),
        sa.UniqueConstraint(
            "address", "label", "number", name=op.f("tracked_issues_address_label_number_unique")
        ),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("tracked_issues_by_card"), "tracked_issues", ["card"], unique=False)
    op.create_index(op.f("tracked_issues_by_trigger"), "tracked_issues", ["trigger"], unique=False)
    op.add_column("pull_requests", sa.Column("number", sa.BigInteger(), nullable=True))
    op.add_column("pull_requests", sa.Column("is_ready", sa.Boolean(), nullable=True))
    op.add_column("pull_requests", sa.Column("ci", sa.Text(), nullable=True))
    op.add_column("pull_requests", sa.Column("ci_at", sa.Double(), nullable=True))
    op.add_column("pull_requests", sa.Column("handled", sa.JSON()))
    op.execute("UPDATE pull_requests SET handled = '[]'")
    op.add_column("pull_requests", sa.Column("rounds", sa.Integer(), server_default="0", nullable=False))
    op.add_column("pull_requests", sa.Column("follow_ups", sa.Integer(), server_default="0", nullable=False))
