"""Brings a database to the newest schema."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, inspect, text
from sqlalchemy.exc import DBAPIError

from tilldawn.core.errors import Conflict, Unavailable
from tilldawn.db.dialects import Dialect
from tilldawn.db.sqlite_copy import copy_sqlite
from tilldawn.db.tables import whole_schema

if TYPE_CHECKING:
    from alembic.config import Config

log = logging.getLogger(__name__)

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
    """All migrations take effect or none does. A SQLite file is copied first."""
    try:
        with dialect.writer.begin() as connection:
            connection.exec_driver_sql(dialect.begin_write)
            stored = _stored_revisions(connection)
            if _is_current(stored):
                return
            if not stored:
                _create(connection)
                return
            if dialect.file:
                copy = dialect.file.with_name(f"{dialect.file.name}.schema-{max(stored)}")
                copy_sqlite(dialect.file, copy)
                log.warning("Upgrading the database. Its state before that is kept in %s", copy)
            from alembic import command

            command.upgrade(alembic_config(connection), "head")
    except DBAPIError as error:
        raise Unavailable("database_unavailable", f"The database cannot be opened: {error.orig}") from None


def _create(connection: Connection) -> None:
    """A new database needs no migrations, nor the memory that Alembic takes. A test shows that both agree."""
    whole_schema().create_all(connection, checkfirst=False)
    connection.exec_driver_sql(
        "CREATE TABLE IF NOT EXISTS alembic_version "
        "(version_num VARCHAR(32) NOT NULL, CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num))"
    )
    connection.execute(text("INSERT INTO alembic_version VALUES (:newest)"), {"newest": revisions()[-1]})


def require_current(connection: Connection) -> None:
    if not (stored := _stored_revisions(connection)):
        raise Conflict("no_board", "That database holds no board.")
    if not _is_current(stored):
        raise Conflict(
            "older_database",
            "The database was written by an older version of tilldawn. Back it up with that version "
            "or with the database's own tools; `tilldawn up` then upgrades it.",
        )


def _is_current(stored: set[str]) -> bool:
    known = revisions()
    if unknown := stored - set(known):
        raise Conflict(
            "newer_database",
            f"The database was written by a newer version of tilldawn (schema {max(unknown)}; "
            f"this version knows up to {known[-1]}). Upgrade tilldawn to open it.",
        )
    return stored == {known[-1]}


def _stored_revisions(connection: Connection) -> set[str]:
    if not inspect(connection).has_table("alembic_version"):
        return set()
    return set(connection.scalars(text("SELECT version_num FROM alembic_version")))
