"""The tables of issue triggers. `triggers/issues/records.py` says what the columns mean."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, Table, Text, UniqueConstraint

from tilldawn.db.tables import claim_columns, metadata, reference, required, serial
from tilldawn.db.tables.triggers import trigger_columns

issue_triggers = Table(
    "issue_triggers",
    metadata,
    *trigger_columns(*claim_columns()),
    required("address", Text),
    required("label", Text),
    required("every", Double),
    Column("polled_at", Double),
    Column("error", Text),
    UniqueConstraint("address", "label"),
    sqlite_autoincrement=True,
)

tracked_issues = Table(
    "tracked_issues",
    metadata,
    serial(),
    required("trigger", BigInteger, index=True),
    required("address", Text),
    required("label", Text),
    required("number", BigInteger),
    required("url", Text),
    required("title", Text),
    Column("seen_at", Double),
    required("reads", Integer),
    Column("labelling", BigInteger),
    Column("ignored", Text),
    reference("card", "cards", nullable=True, index=True),
    required("is_followed", Boolean),
    required("is_resolved", Boolean),
    required("marker", Text),
    Column("comment", BigInteger),
    Column("comment_text", Text),
    Column("commented_at", Double),
    Column("posting_at", Double),
    required("last_reply", BigInteger),
    UniqueConstraint("address", "label", "number"),
    sqlite_autoincrement=True,
)
