from sqlalchemy import JSON, BigInteger, Column, Double, Index, Table, Text

from tilldawn.db.tables import metadata, required, serial

events = Table(
    "events",
    metadata,
    serial(),
    required("at", Double),
    required("kind", Text),
    required("actor", Text),
    Column("project", Text),
    Column("card", BigInteger),
    required("data", JSON),
    Index(None, "card", "id"),
    Index(None, "kind", "at"),
    # An id is a cursor, so it must not be used again when old events are removed.
    sqlite_autoincrement=True,
)
