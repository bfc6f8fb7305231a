"""The tables of merges, pull requests and clean-up. Their records say what the columns mean."""

from typing import Any

from sqlalchemy import Column, Double, Integer, Table, Text, UniqueConstraint

from tilldawn.db.tables import metadata, reference, required, serial


def _claimable() -> list[Column[Any]]:
    return [Column("due_at", Double, index=True), Column("holder", Text), required("held_until", Double)]


merges = Table(
    "merges",
    metadata,
    serial(),
    reference("card", "cards"),
    required("starts", Integer),
    required("repository", Text),
    required("target", Text),
    required("commit", Text),
    required("taken", Text),
    Column("onto", Text),
    Column("tested", Text),
    *_claimable(),
    UniqueConstraint("card"),
    sqlite_autoincrement=True,
)

pull_requests = Table(
    "pull_requests",
    metadata,
    reference("card", "cards", primary_key=True),
    required("wanted", Text),
    Column("published", Text),
    required("failures", Integer),
    *_claimable(),
)

removals = Table(
    "removals",
    metadata,
    reference("card", "cards", primary_key=True),
    required("at", Double),
    Column("kept", Text),
    Column("saved_as", Text),
)
