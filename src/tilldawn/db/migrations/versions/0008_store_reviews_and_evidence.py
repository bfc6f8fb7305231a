"""Store reviews and evidence"""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "evidence",
        sa.Column("card", sa.BigInteger(), nullable=False),
        sa.Column("commit", sa.Text(), nullable=False),
        sa.Column("findings", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["card"], ["cards.id"], name="evidence_card_fk"),
        sa.PrimaryKeyConstraint("card", "commit", name="evidence_pk"),
    )
    op.create_table(
        "reviews",
        sa.Column("card", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("inputs", sa.JSON(), nullable=False),
        sa.Column("earlier_inputs", sa.JSON(), nullable=False),
        sa.Column("rebased", sa.Text(), nullable=True),
        sa.Column("conflicts", sa.JSON(), nullable=False),
        sa.Column("scored_after", sa.BigInteger(), nullable=False),
        sa.Column("commit_message", sa.Text(), nullable=True),
        sa.Column("reviewed", sa.Text(), nullable=True),
        sa.Column("sent_back", sa.Integer(), nullable=False),
        sa.Column("told", sa.JSON(), nullable=False),
        sa.Column("accepted", sa.JSON(), nullable=False),
        sa.Column("merge_failure", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("resolution", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("landed", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("auto_merges", sa.Integer(), nullable=False),
        sa.Column("auto_merge_due", sa.Text(), nullable=True),
        sa.Column("refs_expire_at", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["card"], ["cards.id"], name="reviews_card_fk"),
        sa.PrimaryKeyConstraint("card", name="reviews_pk"),
    )
    op.create_index("reviews_by_auto_merge_due", "reviews", ["auto_merge_due"], unique=False)
    op.create_index("reviews_by_refs_expire_at", "reviews", ["refs_expire_at"], unique=False)
    op.create_table(
        "shared_checks",
        sa.Column("card", sa.BigInteger(), nullable=False),
        sa.Column("run", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["card"], ["cards.id"], name="shared_checks_card_fk"),
        sa.ForeignKeyConstraint(["run"], ["runs.id"], name="shared_checks_run_fk"),
        sa.PrimaryKeyConstraint("card", "run", name="shared_checks_pk"),
    )
    op.add_column("cards", sa.Column("author", sa.Text(), nullable=True))
    op.add_column("merges", sa.Column("head", sa.Text(), nullable=True))
    op.add_column("merges", sa.Column("message", sa.Text(), nullable=True))
    op.add_column("merges", sa.Column("final_message", sa.Text(), nullable=True))
    op.add_column("merges", sa.Column("hook", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("merges", sa.Column("landing", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("merges", sa.Column("sent_back_at", sa.Double(), nullable=True))
    op.add_column("merges", sa.Column("follow_ups", sa.Integer(), server_default="0", nullable=False))
    op.add_column("merges", sa.Column("failed_checks", sa.Integer(), server_default="0", nullable=False))
    op.add_column("merges", sa.Column("rounds", sa.Integer(), server_default="0", nullable=False))
    op.add_column("merges", sa.Column("is_suspect", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("merges", sa.Column("skips_hook", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("runs", sa.Column("reviewer_digest", sa.Text(), nullable=True))
    op.add_column("runs", sa.Column("verdict", sa.JSON(none_as_null=True), nullable=True))
    # A commit that was built for a queued merge holds the card's whole history, so it is built again.
    op.execute("UPDATE merges SET onto = NULL, tested = NULL, candidate = NULL, job = NULL")
