"""A transaction on PostgreSQL that sends several statements in each round trip.

Whatever returns nothing waits for the next statement that does. The driver quotes the values, since
a message with several statements cannot have parameters.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

import psycopg
from sqlalchemy import Connection, Engine, event
from sqlalchemy.engine.default import DefaultExecutionContext

from tilldawn.db.postgres import WatchedConnection
from tilldawn.db.transaction import TIMING, WRITE_LOCK, Mode, NeedsWriteError, Timing, Transaction

STATEMENT_TIMEOUT = 120
LOCK_TIMEOUT = 10
LOCK_HOLDER_TIMEOUT = 5
"""A server that goes silent with the write lock loses it before the others give up waiting."""
IDLE_TIMEOUT = 30
_LOCK_UNTIL_COMMIT = f"SELECT pg_advisory_xact_lock({WRITE_LOCK + 1})"
_OPEN: dict[WatchedConnection, "Pipeline"] = {}


def _begin(mode: Mode) -> list[str]:
    """Limits are set for each transaction, since poolers refuse or share those of a connection."""
    silence = LOCK_HOLDER_TIMEOUT if mode is Mode.WRITE else IDLE_TIMEOUT
    limits = {
        "statement_timeout": STATEMENT_TIMEOUT,
        "lock_timeout": LOCK_TIMEOUT,
        "idle_in_transaction_session_timeout": silence,
        "tcp_user_timeout": silence,
    }
    return [
        "BEGIN ISOLATION LEVEL " + ("REPEATABLE READ, READ ONLY" if mode is Mode.READ else "READ COMMITTED"),
        *(f"SET LOCAL {name} = '{seconds}s'" for name, seconds in limits.items()),
        *([f"SELECT pg_advisory_xact_lock({WRITE_LOCK})"] if mode is Mode.WRITE else []),
    ]


@dataclass
class _StoredResult:
    """Stands in for a cursor."""

    description: Any
    rows: list[Any]
    rowcount: int = -1

    def fetchall(self) -> list[Any]:
        return self.fetchmany(len(self.rows))

    def fetchmany(self, size: int = 1) -> list[Any]:
        taken, self.rows = self.rows[:size], self.rows[size:]
        return taken

    def fetchone(self) -> Any:
        return next(iter(self.fetchmany()), None)

    def close(self) -> None:
        pass


class Pipeline(Transaction):
    """Takes over the statements of one connection, from its begin to its commit."""

    def __init__(self, db: Connection, mode: Mode) -> None:
        super().__init__(db, mode)
        self._driver = cast(WatchedConnection, db.connection.driver_connection)
        self._driver.autocommit, self._driver.limit = True, STATEMENT_TIMEOUT + LOCK_TIMEOUT
        self._quoter = psycopg.ClientCursor(self._driver)
        self._unsent = _begin(mode)
        self._at_commit: list[tuple[str, str]] = []
        """Each with the name of its table."""
        self._ahead: dict[str, _StoredResult | None] = {}
        """By query; None until it has been sent."""
        self._round_trips = self._savepoints = 0
        self._has_unsent_change = False
        _OPEN[self._driver] = self

    @staticmethod
    def install(engine: Engine) -> None:
        event.listen(engine, "do_execute", lambda cursor, sql, one, at: _intercept(cursor, sql, [one], at))
        event.listen(engine, "do_executemany", _intercept)

    def commit(self) -> None:
        self._release_held_back()
        self.db.exec_driver_sql("COMMIT")
        self.db.commit()

    def close(self) -> None:
        del _OPEN[self._driver]
        with suppress(psycopg.Error):  # the pool drops a broken connection
            self._driver.rollback()
            self._driver.autocommit, self._driver.limit = False, None

    def execute(self, cursor: psycopg.Cursor[Any], sql: list[str], context: DefaultExecutionContext) -> None:
        timing = context.execution_options.get(TIMING)
        if context.is_crud:
            statement: Any = context.invoked_statement
            self._note_change(statement.table.name)
            if timing is Timing.AT_COMMIT:
                self._at_commit += [(statement.table.name, each) for each in sql]
                return
        elif context.is_text or not getattr(context.invoked_statement, "is_select", False):
            self._ahead.clear()
        elif stored := self._ahead.get(sql[0]):
            context.cursor = cast(Any, _StoredResult(stored.description, stored.rows))
            return
        if any(table in context.statement for table in {table for table, _ in self._at_commit}):
            self._release_held_back()
        if timing is Timing.AHEAD:
            self._unsent += [] if sql[0] in self._ahead else sql
            self._ahead[sql[0]] = None
            return
        if not (sql[0] in self._ahead and self._unsent[-1:] == sql):
            self._unsent += sql
        returns_rows = getattr(context.compiled, "effective_returning", None)
        if (context.isinsert or timing is Timing.DEFERRED) and not returns_rows:
            self._has_unsent_change = True
        else:
            self._send(cursor)

    def quote(self, statement: str, values: Any) -> str:
        return self._quoter.mogrify(statement, values)

    def _note_change(self, table: str) -> None:
        if self._mode is Mode.READ:
            raise NeedsWriteError
        self._ahead = {query: result for query, result in self._ahead.items() if table not in query}

    def _release_held_back(self) -> None:
        if self._at_commit:
            self._unsent += [_LOCK_UNTIL_COMMIT, *(sql for _, sql in self._at_commit)]
            self._at_commit = []

    def _send(self, cursor: psycopg.Cursor[Any]) -> None:
        """Leaves the cursor at the start of the last statement's result."""
        sending, self._unsent, self._has_unsent_change = self._unsent, [], False
        self._round_trips += 1
        cursor.execute(";\n".join(sending).encode(self._driver.info.encoding))
        for index, sql in enumerate(sending):
            if sql in self._ahead:
                self._ahead[sql] = _StoredResult(cursor.set_result(index).description, cursor.fetchall())
        cursor.set_result(-1)

    def _save(self) -> None:
        self._savepoints += 1
        self._saved = self._round_trips, list(self._unsent), list(self._at_commit)
        self._unsent.append(f"SAVEPOINT job_{self._savepoints}")

    def _keep(self) -> None:
        """Sends the job's changes now, so that an error in them is not blamed on the next job."""
        if self._has_unsent_change:
            self.db.exec_driver_sql(f"RELEASE SAVEPOINT job_{self._savepoints}")

    def _undo(self) -> None:
        round_trips, self._unsent, self._at_commit = self._saved
        self._ahead, self._has_unsent_change = {}, False
        if round_trips != self._round_trips:
            self._unsent = []
            self.db.exec_driver_sql(f"ROLLBACK TO SAVEPOINT job_{self._savepoints}")


def _intercept(cursor: Any, statement: str, values: list[Any], context: DefaultExecutionContext) -> bool:
    """Returns whether the statement belongs to a `Pipeline`. If not, SQLAlchemy runs it as usual."""
    if pipeline := _OPEN.get(cursor.connection):
        pipeline.execute(cursor, [pipeline.quote(statement, each) for each in values], context)
    return pipeline is not None
