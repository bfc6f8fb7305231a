"""The tables for remote runners: the network's key, its members, pools and relays, and copied logs."""

from sqlalchemy import JSON, BigInteger, CheckConstraint, Column, Double, Integer, LargeBinary, Table, Text

from tilldawn.db.tables import metadata, reference, required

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
    Column("pool", Text),
)

pools = Table(
    "pools",
    metadata,
    Column("name", Text, primary_key=True),
    required("labels", JSON),
    required("invite_key", Text),
    required("revoked", JSON),
    required("agents", JSON),
)

relays = Table(
    "relays",
    metadata,
    Column("server", Text, primary_key=True),
    required("addresses", JSON),
    required("seen_at", Double),
)

log_parts = Table(
    "log_parts",
    metadata,
    reference("run", "runs", primary_key=True),
    Column("until", BigInteger, primary_key=True, autoincrement=False),
    required("since", BigInteger),
    required("data", LargeBinary),
)
