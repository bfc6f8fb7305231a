"""The schedules' table. `schedules/records.py` says what the columns mean."""

from sqlalchemy import JSON, CheckConstraint, Column, Double, Integer, Table, Text

from tilldawn.db.tables import metadata, reference, required, serial

schedules = Table(
    "schedules",
    metadata,
    serial(),
    required("name", Text),
    Column("project", Text),
    required("cron", Text),
    required("zone", Text),
    required("created_at", Double),
    required("created_by", Text),
    Column("projects", JSON(none_as_null=True)),
    Column("token_digest", Text),
    Column("next_at", Double),
    Column("not_before", Double),
    required("failures", Integer),
    Column("last_at", Double),
    Column("last_result", Text),
    Column("last_detail", Text),
    reference("last_card", "cards", nullable=True),
    Column("shift", JSON(none_as_null=True)),
    Column("template", JSON(none_as_null=True)),
    CheckConstraint("(template IS NULL) <> (shift IS NULL)", name="card_or_shift"),
    # Events and alerts name a schedule by its id, also after it is removed.
    sqlite_autoincrement=True,
)
