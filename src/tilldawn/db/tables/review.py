"""The tables of merges, pull requests and clean-up. Their records say what the columns mean."""

from sqlalchemy import BigInteger, Column, Double, Integer, Table, Text, UniqueConstraint

from tilldawn.db.tables import claim_columns, metadata, reference, required, serial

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
    Column("candidate", Text),
    Column("job", BigInteger),
    *claim_columns(),
    UniqueConstraint("card"),
    sqlite_autoincrement=True,
)

pull_requests = Table(
    "pull_requests",
    metadata,
    reference("card", "cards", primary_key=True),
    required("wanted", Text),
    Column("published", Text),
    Column("url", Text),
    Column("state", Text),
    *claim_columns(),
)

removals = Table(
    "removals",
    metadata,
    reference("card", "cards", primary_key=True),
    required("at", Double),
    Column("kept", Text),
    Column("saved_as", Text),
)
