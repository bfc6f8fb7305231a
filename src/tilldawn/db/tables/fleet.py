from sqlalchemy import JSON, CheckConstraint, Column, Double, Integer, Table, Text

from tilldawn.db.tables import metadata, required

network = Table(
    "network",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    required("seed", Text),
    CheckConstraint("id = 1", name="is_one"),
)

members = Table(
    "members",
    metadata,
    Column("name", Text, primary_key=True),
    required("labels", JSON),
    required("invite_key", Text),
    required("expires_at", Double),
    Column("key", Text),
)

relays = Table(
    "relays",
    metadata,
    Column("server", Text, primary_key=True),
    required("addresses", JSON),
    required("seen_at", Double),
)
