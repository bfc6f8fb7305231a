"""Store pools"""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "pools",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("labels", sa.JSON(), nullable=False),
        sa.Column("invite_key", sa.Text(), nullable=False),
        sa.Column("revoked", sa.JSON(), nullable=False),
        sa.Column("agents", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pools_pk")),
    )
    op.add_column("members", sa.Column("pool", sa.Text(), nullable=True))
