"""Rank scores"""

import hashlib

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    rankings = op.create_table(
        "rankings",
        sa.Column("ranking", sa.Text(), nullable=False),
        sa.Column("card", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("distance", sa.Double(), nullable=False),
        sa.Column("score", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["card"], ["cards.id"], name=op.f("rankings_card_fk")),
        sa.ForeignKeyConstraint(["score"], ["scores.id"], name=op.f("rankings_score_fk")),
        sa.PrimaryKeyConstraint("ranking", "card", name=op.f("rankings_pk")),
    )
    op.create_index(op.f("rankings_by_ranking_distance_score"), "rankings", ["ranking", "distance", "score"])
    scored = sa.text(
        "SELECT scores.id, card, project, command, value FROM scores JOIN cards ON cards.id = card "
        "WHERE scores.run IS NOT NULL AND value IS NOT NULL"
    )
    best: dict[tuple[str, int], tuple[float, int]] = {}
    for score, card, project, command, value in op.get_bind().execute(scored):
        for lower_is_better, distance in ((True, value), (False, -value)):
            key = hashlib.sha256(ascii([project, command, lower_is_better]).encode()).hexdigest(), card
            best[key] = min(best.get(key, (distance, score)), (distance, score))
    names = ("ranking", "card", "distance", "score")
    op.bulk_insert(rankings, [dict(zip(names, (*key, *top), strict=True)) for key, top in best.items()])
