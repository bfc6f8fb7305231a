"""Storage, and all that differs between SQLite and PostgreSQL."""

from tilldawn.db.database import Database
from tilldawn.db.record import Record

__all__ = ["Database", "Record"]
