"""The tables of notification channels, server uptime, scheduled reports and event totals."""

from sqlalchemy import BigInteger, Column, Double, Integer, Table, Text

from tilldawn.db.tables import claim_columns, metadata, required

channels = Table(
    "channels",
    metadata,
    Column("digest", Text, primary_key=True),
    required("cursor", BigInteger),
    *claim_columns(),
    Column("error", Text),
    Column("sent_at", Double),
)

pulses = Table(
    "pulses",
    metadata,
    Column("server", Text, primary_key=True),
    required("at", Double),
)

bookmarks = Table(
    "bookmarks",
    metadata,
    Column("name", Text, primary_key=True),
    required("at", Double),
)

# These two keep the totals of events that retention has deleted.
tallies = Table(
    "tallies",
    metadata,
    Column("card", BigInteger, primary_key=True, autoincrement=False),
    Column("project", Text),
    Column("state", Text),
    required("starts", Integer),
    required("failures", Integer),
    required("trips", Integer),
    required("resets", Integer),
    required("streak", Integer),
    Column("reset_by", Text),
)

event_counts = Table(
    "event_counts",
    metadata,
    Column("project", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    required("count", BigInteger),
)
