"""The watches' tables. `watches/records.py` says what the columns mean."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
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

_NOT_ENDED = text("state <> 'ended'")

watches = Table(
    "watches",
    metadata,
    serial(),
    required("project", Text),
    required("name", Text),
    required("state", Text),
    required("limited", Boolean),
    required("created_at", Double),
    required("created_by", Text),
    Column("token_digest", Text),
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
    Column("claim", Text),
    required("claimed_until", Double),
    Column("polled_at", Double),
    Column("status", Text),
    required("failures", Integer),
    Column("digest", Text),
    Column("validated_url", Text),
    Column("etag", Text),
    Column("last_modified", Text),
    required("fetched_at", Double),
    required("not_modified", Integer),
    Column("reported_at", Double),
    required("reports_that_day", Integer),
    Column("last_card", BigInteger),
    required("ignore", JSON),
    required("headers", JSON),
    required("card", JSON),
    Index(None, "state", "due_at", "host"),
    Index(
        "watches_one_name",
        "project",
        "name",
        unique=True,
        sqlite_where=_NOT_ENDED,
        postgresql_where=_NOT_ENDED,
    ),
    CheckConstraint("state IN ('active', 'paused', 'ended')", name="known_state"),
    sqlite_autoincrement=True,
)

baselines = Table(
    "baselines",
    metadata,
    reference("watch", "watches", primary_key=True, autoincrement=False),
    required("document", LargeBinary),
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

resting_hosts = Table(
    "resting_hosts",
    metadata,
    Column("host", Text, primary_key=True),
    required("until", Double, index=True),
)
