"""Store hosts"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    for name in ("default_commands", "blocked_hosts"):
        op.add_column("cards", sa.Column(name, sa.JSON()))
        op.execute(f"UPDATE cards SET {name} = '[]'")
    op.create_table(
        "project_hosts",
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("project", "host", name="project_hosts_pk"),
    )
