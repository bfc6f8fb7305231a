"""The table of alerts. `journal/alerts.py` says what the columns mean."""

from sqlalchemy import JSON, Column, Double, Index, Table, Text, text

from tilldawn.db.tables import metadata, required, serial

_OPEN = text("resolved_at IS NULL")

alerts = Table(
    "alerts",
    metadata,
    serial(),
    required("kind", Text),
    required("subject", Text),
    Column("project", Text),
    required("message", Text),
    required("cards", JSON),
    required("raised_at", Double),
    Column("resolved_at", Double),
    Index("alerts_one_open", "kind", "subject", unique=True, sqlite_where=_OPEN, postgresql_where=_OPEN),
    sqlite_autoincrement=True,
)
