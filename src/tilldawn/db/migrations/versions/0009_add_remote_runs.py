"""Add remote runs"""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("runners", sa.Column("kind", sa.Text(), nullable=True))
    op.add_column("runners", sa.Column("server", sa.Text(), nullable=True))
    op.add_column("runners", sa.Column("lease_until", sa.Double(), nullable=True))
    op.create_table(
        "log_parts",
        sa.Column("run", sa.BigInteger(), nullable=False),
        sa.Column("until", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("since", sa.BigInteger(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["run"], ["runs.id"], name=op.f("log_parts_run_fk")),
        sa.PrimaryKeyConstraint("run", "until", name=op.f("log_parts_pk")),
    )
