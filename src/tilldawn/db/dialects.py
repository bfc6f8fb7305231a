"""How to connect to each database, and how its transactions begin."""

from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import URL, Engine, make_url
from sqlalchemy.exc import ArgumentError

from tilldawn.core.errors import Invalid
from tilldawn.db import sqlite
from tilldawn.db.transaction import WRITE_LOCK, Transaction

READERS = 4
# Without the timeout, one frozen server would hold the write lock against all the others.
_LIMIT_IDLING = "set_config('idle_in_transaction_session_timeout', '30s', true)"


@dataclass(frozen=True)
class Dialect:
    """The connection pools and transaction statements for one SQLite or PostgreSQL database."""

    reader: Engine
    writer: Engine
    begin_read: str
    begin_write: str
    """Waits until no other transaction is writing, on this server or any other."""
    transaction: type[Transaction]
    """What a server uses. The two statements above are for migrations and copies."""

    @property
    def file(self) -> Path | None:
        """SQLite's; None for PostgreSQL."""
        url = self.writer.url
        return Path(str(url.database)).resolve() if url.get_backend_name() == "sqlite" else None

    @property
    def address(self) -> str:
        """Its URL without a password, safe to show."""
        if self.file:
            return f"sqlite:///{self.file}"
        url = self.writer.url
        place = {name: url.query[name] for name in ("host", "port", "dbname", "service") if name in url.query}
        return str(URL.create("postgresql", url.username, None, url.host, url.port, url.database, place))

    def close(self) -> None:
        self.reader.dispose()
        self.writer.dispose()


def dialect_for(text: str) -> Dialect:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = URL.create("unknown")
    backend = url.get_backend_name()
    if backend in ("postgres", "postgresql"):
        return _postgres(url.set(drivername="postgresql+psycopg"))
    if backend == "sqlite" and url.database not in (None, "", ":memory:"):
        return Dialect(
            reader=sqlite.engine(url, READERS, "query_only = ON"),
            writer=sqlite.engine(url, 1, "journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"),
            begin_read="BEGIN",
            begin_write="BEGIN IMMEDIATE",
            transaction=sqlite.SqliteTransaction,
        )
    raise Invalid("bad_database", "db must look like postgresql://USER@HOST/NAME or sqlite:///PATH.")


def _postgres(url: URL) -> Dialect:
    # A server on SQLite need not load psycopg.
    from tilldawn.db.pipeline import Pipeline
    from tilldawn.db.postgres import engine

    reader, writer = engine(url, READERS), engine(url, 2)  # one writes, and one appends
    for each in (reader, writer):
        Pipeline.install(each)
    begin_read = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
    begin_write = f"SELECT {_LIMIT_IDLING}, pg_advisory_xact_lock({WRITE_LOCK})"
    return Dialect(reader, writer, begin_read, begin_write, Pipeline)
