"""Store fallbacks and urgent follow-ups"""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("runs", sa.Column("urgent_follow_ups", sa.Integer(), server_default="0", nullable=False))
    op.add_column("sessions", sa.Column("agent", sa.Text(), nullable=True))
    op.execute("UPDATE sessions SET agent = (SELECT agent FROM cards WHERE cards.id = sessions.card)")
