from sqlalchemy import JSON, Boolean, Column, Double, Table, Text

from tilldawn.db.tables import metadata, required, serial

tokens = Table(
    "tokens",
    metadata,
    serial(),
    required("name", Text, unique=True),
    required("digest", Text, unique=True),
    Column("projects", JSON(none_as_null=True)),
    required("read_only", Boolean),
    required("created_at", Double),
)
