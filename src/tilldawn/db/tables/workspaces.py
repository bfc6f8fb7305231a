from sqlalchemy import BigInteger, Column, Table, Text, UniqueConstraint

from tilldawn.db.tables import metadata, required, serial

workspaces = Table(
    "workspaces",
    metadata,
    serial(),
    required("project", Text),
    required("runner", Text),
    required("path", Text),
    required("git_dir", Text),
    Column("base", Text),
    Column("card", BigInteger, unique=True),
    UniqueConstraint("runner", "path"),
    sqlite_autoincrement=True,
)
