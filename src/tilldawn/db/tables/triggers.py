"""The columns that every trigger's table has. `triggers/trigger.py` says what they mean."""

from typing import Any

from sqlalchemy import JSON, BigInteger, CheckConstraint, Column, Double, Integer, Text

from tilldawn.db.tables import required, serial


def trigger_columns(*overrides: Column[Any]) -> list[Column[Any] | CheckConstraint]:
    """Each of `overrides` replaces the standard column of the same name."""
    standard = [
        serial(),
        required("name", Text),
        required("project", Text),
        required("state", Text),
        required("template", JSON),
        required("created_at", Double),
        required("created_by", Text),
        Column("projects", JSON(none_as_null=True)),
        Column("token_digest", Text),
        required("failures", Integer),
        Column("last_card", BigInteger),
    ]
    columns = {column.name: column for column in (*standard, *overrides)}
    return [*columns.values(), CheckConstraint("state IN ('active', 'paused', 'ended')", name="known_state")]
