"""The one clock that all servers of a database share."""

from sqlalchemy import Connection, func, select

_NOW = select(func.extract("epoch", func.clock_timestamp()))


def database_time(db: Connection, now: float) -> float:
    """SQLite has a single server, whose clock says `now`."""
    return now if db.dialect.name == "sqlite" else float(db.execute(_NOW).scalar_one())
