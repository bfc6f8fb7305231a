"""Store webhooks, and how a baseline was read"""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_table(
        "webhooks",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("template", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("projects", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("token_digest", sa.Text(), nullable=True),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("last_card", sa.BigInteger(), nullable=True),
        sa.Column("secret", sa.Text(), nullable=False),
        sa.Column("events", sa.JSON(), nullable=False),
        sa.Column("require", sa.Text(), nullable=True),
        sa.Column("due_at", sa.Double(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("reported_at", sa.Double(), nullable=True),
        sa.Column("reports_that_day", sa.Integer(), nullable=False),
        sa.CheckConstraint("state IN ('active', 'paused', 'ended')", name=op.f("webhooks_known_state")),
        sa.PrimaryKeyConstraint("id", name=op.f("webhooks_pk")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "webhook_deliveries",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("webhook", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=True),
        sa.Column("event", sa.Text(), nullable=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.Column("card", sa.BigInteger(), nullable=True),
        sa.Column("payload", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["webhook"], ["webhooks.id"], name=op.f("webhook_deliveries_webhook_fk")),
        sa.PrimaryKeyConstraint("id", name=op.f("webhook_deliveries_pk")),
        sa.UniqueConstraint("webhook", "digest", name=op.f("webhook_deliveries_webhook_digest_unique")),
        sa.UniqueConstraint("webhook", "key", name=op.f("webhook_deliveries_webhook_key_unique")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("webhook_deliveries_by_at"), "webhook_deliveries", ["at"])
    op.create_index(
        op.f("webhook_deliveries_by_webhook_status_id"), "webhook_deliveries", ["webhook", "status", "id"]
    )
    op.add_column("baselines", sa.Column("selector", sa.JSON(none_as_null=True), nullable=True))
    _note_how_baselines_were_read()


def _note_how_baselines_were_read() -> None:
    """More of a page is read from now on. That text must not count as a change."""
    watches = sa.table(
        "watches",
        sa.column("id"),
        sa.column("select"),
        sa.column("links", sa.Boolean),
        sa.column("ignore", sa.JSON),
    )
    baselines = sa.table("baselines", sa.column("watch"), sa.column("selector", sa.JSON))
    db = op.get_bind()
    for watch, select, links, ignore in db.execute(sa.select(watches)).all():
        selector = {"select": select, "links": links, "ignore": ignore, "plain_html": True}
        db.execute(baselines.update().where(baselines.c.watch == watch).values(selector=selector))
