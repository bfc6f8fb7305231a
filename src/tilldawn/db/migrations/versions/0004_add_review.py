"""Add merges, pull requests and removals"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0001"


def _card(**options: Any) -> sa.Column[int]:
    return sa.Column("card", sa.BigInteger(), sa.ForeignKey("cards.id"), nullable=False, **options)


def _claimable() -> list[sa.Column[Any]]:
    return [
        sa.Column("due_at", sa.Double(), index=True),
        sa.Column("holder", sa.Text()),
        sa.Column("held_until", sa.Double(), nullable=False),
    ]


def upgrade() -> None:
    op.create_table(
        "merges",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        _card(),
        sa.Column("starts", sa.Integer(), nullable=False),
        sa.Column("repository", sa.Text(), nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("commit", sa.Text(), nullable=False),
        sa.Column("taken", sa.Text(), nullable=False),
        sa.Column("onto", sa.Text()),
        sa.Column("tested", sa.Text()),
        *_claimable(),
        sa.UniqueConstraint("card"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "pull_requests",
        _card(primary_key=True),
        sa.Column("wanted", sa.Text(), nullable=False),
        sa.Column("published", sa.Text()),
        sa.Column("failures", sa.Integer(), nullable=False),
        *_claimable(),
    )
    op.create_table(
        "removals",
        _card(primary_key=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("kept", sa.Text()),
        sa.Column("saved_as", sa.Text()),
    )
