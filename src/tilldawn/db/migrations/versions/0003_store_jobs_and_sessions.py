"""Store jobs and sessions"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_OPEN = sa.text("ended_at IS NULL")
_RENAMED = {
    "cards": {
        "recipe": "stored_options",
        "said": "follow_ups_sent",
        "heard": "follow_ups_answered",
        "absorb": "pending_merge",
    },
    "runs": {"said": "follow_ups_given"},
    "pull_requests": {"failures": "old_failures"},
}


def upgrade() -> None:
    for table, names in _RENAMED.items():
        for old, new in names.items():
            op.execute(f"ALTER TABLE {table} RENAME COLUMN {old} TO {new}")
    op.add_column("cards", sa.Column("origin", sa.Text()))
    op.add_column("runs", sa.Column("kind", sa.Text(), nullable=False, server_default="run"))
    op.drop_index("runs_one_open", "runs")
    op.create_index(
        "runs_one_open", "runs", ["card", "kind"], unique=True, sqlite_where=_OPEN, postgresql_where=_OPEN
    )
    op.add_column("merges", sa.Column("candidate", sa.Text()))
    op.add_column("merges", sa.Column("job", sa.BigInteger()))
    for table in ("merges", "pull_requests"):
        op.add_column(table, sa.Column("failures", sa.Integer(), nullable=False, server_default="0"))

    op.add_column("pull_requests", sa.Column("url", sa.Text()))
    op.add_column("pull_requests", sa.Column("state", sa.Text()))
    op.execute(
        "UPDATE pull_requests SET failures = old_failures, "
        "url = (SELECT pr_url FROM cards WHERE id = card), "
        "state = (SELECT pr_state FROM cards WHERE id = card)"
    )
    op.execute("ALTER TABLE pull_requests DROP COLUMN old_failures")

    op.create_table(
        "sessions",
        sa.Column("card", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("session", sa.Text(), nullable=False),
        sa.Column("tokens", sa.BigInteger(), nullable=False),
        sa.Column("cost_usd", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["card"], ["cards.id"], name="sessions_card_fk"),
        sa.PrimaryKeyConstraint("card", name="sessions_pk"),
    )
    op.execute(
        "INSERT INTO sessions SELECT id, conversation, conversation_tokens, conversation_cost "
        "FROM cards WHERE conversation IS NOT NULL"
    )
    for column in ("pr_url", "pr_state", "conversation", "conversation_tokens", "conversation_cost"):
        op.execute(f"ALTER TABLE cards DROP COLUMN {column}")
