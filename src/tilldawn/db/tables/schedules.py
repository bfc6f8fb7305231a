"""The table of schedules. `triggers/schedules/records.py` says what the columns mean."""

from sqlalchemy import JSON, CheckConstraint, Column, Double, Table, Text

from tilldawn.db.tables import metadata, reference, required
from tilldawn.db.tables.triggers import trigger_columns

schedules = Table(
    "schedules",
    metadata,
    *trigger_columns(
        # A recurring shift has neither a project nor a card template.
        Column("project", Text),
        Column("template", JSON(none_as_null=True)),
        required("state", Text, server_default="active"),
        reference("last_card", "cards", nullable=True),
    ),
    required("cron", Text),
    required("zone", Text),
    Column("next_at", Double),
    Column("not_before", Double),
    Column("last_at", Double),
    Column("last_result", Text),
    Column("last_detail", Text),
    Column("shift", JSON(none_as_null=True)),
    CheckConstraint("(template IS NULL) <> (shift IS NULL)", name="card_or_shift"),
    # Ids are never reused: events, alerts and cards refer to a schedule after it is removed.
    sqlite_autoincrement=True,
)
