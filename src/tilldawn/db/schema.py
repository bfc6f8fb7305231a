"""Brings a database to the newest schema."""

from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, inspect, text
from sqlalchemy.exc import DBAPIError

from tilldawn.db.dialects import Dialect
from tilldawn.errors import Conflict, Unavailable

if TYPE_CHECKING:
    from alembic.config import Config

MIGRATIONS = Path(__file__).parent / "migrations"


def revisions() -> list[str]:
    """Oldest first. Read from the file names, so that a usual start need not import Alembic."""
    return sorted(path.name.partition("_")[0] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def upgrade(dialect: Dialect) -> None:
    try:
        with dialect.writer.begin() as connection:
            connection.exec_driver_sql(dialect.begin_write)
            stored, known = _stored_revisions(connection), revisions()
            if unknown := stored - set(known):
                raise Conflict(
                    "newer_database",
                    f"The database was written by a newer version of tilldawn (schema {max(unknown)}; "
                    f"this version knows up to {known[-1]}). Upgrade tilldawn to open it.",
                )
            if stored != set(known[-1:]):
                from alembic import command

                command.upgrade(alembic_config(connection), "heads")
    except DBAPIError as error:
        raise Unavailable("database_unavailable", f"The database cannot be opened: {error.orig}") from None


def _stored_revisions(connection: Connection) -> set[str]:
    if not inspect(connection).has_table("alembic_version"):
        return set()
    return set(connection.scalars(text("SELECT version_num FROM alembic_version")))
