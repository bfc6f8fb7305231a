"""One transaction, and the hints by which its statements can share round trips to PostgreSQL."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, TypeVar

from sqlalchemy import Connection, Executable
from sqlalchemy.exc import InterfaceError, InternalError, OperationalError

T = TypeVar("T")
S = TypeVar("S", bound=Executable)

OUTAGES = (OperationalError, InterfaceError, InternalError)
WRITE_LOCK = int.from_bytes(b"tilldawn")
TIMING = "tilldawn_timing"
"""The execution option that holds a statement's `Timing`."""


class Mode(Enum):
    """What a transaction may do, and whom it waits for."""

    READ = auto()
    WRITE = auto()
    """Waits until no other such transaction is open, on this server or any other."""
    APPEND = auto()
    """Only inserts rows that conflict with no write, so on PostgreSQL it waits for none."""


class Timing(Enum):
    """When a statement goes to PostgreSQL, if not at once. SQLite runs each as it comes."""

    AHEAD = auto()
    DEFERRED = auto()
    AT_COMMIT = auto()


class NeedsWriteError(Exception):
    """A job that ran as a read tried to change something."""


def deferred(statement: S) -> S:
    """For a change whose row count nobody reads. It is sent with the next statement, as inserts are."""
    return statement.execution_options(**{TIMING: Timing.DEFERRED})


def at_commit(statement: S) -> S:
    """For inserts whose ids must commit in order. They are sent with the commit, under a lock."""
    return statement.execution_options(**{TIMING: Timing.AT_COMMIT})


def read_ahead(db: Connection, *queries: Executable, **values: Any) -> None:
    """Names queries that will follow, so that they need no round trips of their own.

    It changes no result: a write to one of a query's tables drops what was read for it.
    """
    if db.dialect.name != "sqlite":
        for query in queries:
            db.execute(query, values, execution_options={TIMING: Timing.AHEAD})


class Transaction(ABC):
    """Begins when it is made. Each database has its own kind."""

    def __init__(self, db: Connection, mode: Mode) -> None:
        self.db, self._mode = db, mode

    def attempt(self, job: Callable[[Connection], T]) -> tuple[T | None, Exception | None]:
        """Runs one of several jobs. If it fails, its changes are undone and its error is returned."""
        self._save()
        try:
            result = job(self.db)
            self._keep()
            return result, None
        except OUTAGES:
            raise
        except Exception as error:
            self._undo()
            return None, error

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Comes last, whatever has happened. What was not committed is undone."""

    @abstractmethod
    def _save(self) -> None:
        """Sets a savepoint before a job."""

    @abstractmethod
    def _keep(self) -> None:
        """Follows a job that has returned."""

    @abstractmethod
    def _undo(self) -> None:
        """Goes back to the savepoint."""
