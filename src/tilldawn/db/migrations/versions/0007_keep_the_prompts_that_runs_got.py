"""Keep the prompts that runs got"""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "earlier_prompts",
        sa.Column("card", sa.BigInteger(), nullable=False),
        sa.Column("last_run", sa.BigInteger(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["card"], ["cards.id"], name=op.f("earlier_prompts_card_fk")),
        sa.PrimaryKeyConstraint("card", "last_run", name=op.f("earlier_prompts_pk")),
    )
