"""The tables of webhooks. `triggers/webhooks/records.py` says what the columns mean."""

from sqlalchemy import JSON, BigInteger, Column, Double, Index, Integer, Table, Text, UniqueConstraint

from tilldawn.db.tables import metadata, reference, required, serial
from tilldawn.db.tables.triggers import trigger_columns

webhooks = Table(
    "webhooks",
    metadata,
    *trigger_columns(),
    required("secret", Text),
    required("events", JSON),
    Column("require", Text),
    Column("due_at", Double),
    Column("error", Text),
    Column("reported_at", Double),
    required("reports_that_day", Integer),
    # Ids are never reused, so a removed webhook's URL never belongs to another.
    sqlite_autoincrement=True,
)

webhook_deliveries = Table(
    "webhook_deliveries",
    metadata,
    serial(),
    reference("webhook", "webhooks"),
    required("at", Double, index=True),
    required("key", Text),
    Column("digest", Text),
    Column("event", Text),
    required("status", Text),
    Column("detail", Text),
    Column("card", BigInteger),
    Column("payload", Text),
    UniqueConstraint("webhook", "key"),
    UniqueConstraint("webhook", "digest"),
    Index(None, "webhook", "status", "id"),
    sqlite_autoincrement=True,
)
