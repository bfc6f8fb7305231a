"""The tables of watches. `triggers/watches/records.py` says what the columns mean."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    text,
)

from tilldawn.db.tables import metadata, reference, required, serial
from tilldawn.db.tables.triggers import trigger_columns

_NOT_ENDED = text("state <> 'ended'")

watches = Table(
    "watches",
    metadata,
    *trigger_columns(),
    Column("ended_at", Double),
    required("url", Text),
    required("host", Text),
    required("every", Double),
    required("fetch_timeout", Double),
    Column("select", Text),
    required("links", Boolean),
    Column("require", Text),
    required("follow_up", Boolean),
    required("due_at", Double),
    Column("holder", Text),
    required("held_until", Double),
    Column("polled_at", Double),
    Column("status", Text),
    Column("digest", Text),
    Column("validated_url", Text),
    Column("etag", Text),
    Column("last_modified", Text),
    required("fetched_at", Double),
    required("not_modified", Integer),
    Column("reported_at", Double),
    required("reports_that_day", Integer),
    required("ignore", JSON),
    required("headers", JSON),
    Index(None, "state", "due_at", "host"),
    Index(
        "watches_one_name",
        "project",
        "name",
        unique=True,
        sqlite_where=_NOT_ENDED,
        postgresql_where=_NOT_ENDED,
    ),
    sqlite_autoincrement=True,
)

baselines = Table(
    "baselines",
    metadata,
    reference("watch", "watches", primary_key=True, autoincrement=False),
    required("document", LargeBinary),
    Column("selector", JSON(none_as_null=True)),
)

polls = Table(
    "polls",
    metadata,
    serial(),
    reference("watch", "watches"),
    required("at", Double),
    required("status", Text),
    Column("reason", Text),
    Column("detail", Text),
    Column("card", BigInteger),
    Column("diff", Text),
    Index(None, "watch", "id"),
    Index(None, "at"),
    sqlite_autoincrement=True,
)

host_delays = Table(
    "host_delays",
    metadata,
    Column("host", Text, primary_key=True),
    required("until", Double, index=True),
)
