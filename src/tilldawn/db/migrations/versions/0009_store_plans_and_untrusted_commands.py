"""Store plans and untrusted commands"""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("cards", sa.Column("untrusted_commands", sa.JSON()))
    op.execute("UPDATE cards SET untrusted_commands = '[]'")
    op.add_column("cards", sa.Column("plan", sa.BigInteger()))
    op.create_index("cards_by_plan", "cards", ["plan"])
