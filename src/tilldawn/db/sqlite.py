"""Transactions on SQLite, whose one writer remembers the small tables that almost every write reads."""

import sqlite3
from collections.abc import Callable, Sequence
from typing import Any, cast

from sqlalchemy import URL, Connection, Engine, Executable, Table, create_engine, event
from sqlalchemy.engine.default import DefaultExecutionContext
from sqlalchemy.exc import DBAPIError

from tilldawn.db.transaction import Mode, Transaction

Rows = list[dict[str, Any]]


class _Connection(sqlite3.Connection):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.remembered: dict[Table, dict[Executable, Rows]] = {}
        self.is_writing = False
        self.data_version = 0


def engine(url: URL, connections: int, *pragmas: str) -> Engine:
    # Without an isolation level, the driver begins no transactions of its own.
    arguments = {"isolation_level": None, "timeout": 10, "factory": _Connection}
    made = create_engine(
        url, pool_size=connections, max_overflow=0, hide_parameters=True, connect_args=arguments
    )

    @event.listens_for(made, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        for pragma in pragmas:
            connection.execute(f"PRAGMA {pragma}")

    for name in ("do_execute", "do_executemany"):
        event.listen(made, name, _forget_changed)
    return made


def remembered(db: Connection, table: Table, query: Executable, read: Callable[[], Rows]) -> Rows:
    """The rows of a query without parameters on one table, which `read` gets if the table has changed."""
    driver = db.connection.driver_connection
    if not (isinstance(driver, _Connection) and driver.is_writing):
        return read()
    if query not in (known := driver.remembered.setdefault(table, {})):
        known[query] = read()
    return known[query]


def execute(
    db: Connection, sql: str, values: Sequence[Any] = (), changed: Table | None = None
) -> tuple[list[Any], int]:
    """Goes straight to the driver, and raises what SQLAlchemy would. Returns the rows and the last new id."""
    driver = cast(_Connection, db.connection.dbapi_connection)
    if changed is not None:
        driver.remembered.pop(changed, None)
    try:
        cursor = driver.execute(sql, values)
        return cursor.fetchall(), cursor.lastrowid or 0
    except sqlite3.Error as error:
        raise DBAPIError.instance(sql, None, error, sqlite3.Error) from error


def _forget_changed(cursor: Any, _sql: str, _values: object, context: DefaultExecutionContext) -> None:
    statement: Any = context.invoked_statement
    if context.is_crud:
        cursor.connection.remembered.pop(statement.table, None)
    elif not getattr(statement, "is_select", False):
        cursor.connection.remembered.clear()


class SqliteTransaction(Transaction):
    """Sends its own statements straight to the driver, since they need nothing of SQLAlchemy."""

    def __init__(self, db: Connection, mode: Mode) -> None:
        super().__init__(db, mode)
        self._driver = driver = cast(_Connection, db.connection.driver_connection)
        db.begin()
        execute(db, "BEGIN" if mode is Mode.READ else "BEGIN IMMEDIATE")
        if mode is not Mode.READ:
            [[version]], _ = execute(db, "PRAGMA data_version")  # changes if another program has written
            if version != driver.data_version:
                driver.remembered.clear()
            driver.data_version, driver.is_writing = version, True

    def commit(self) -> None:
        self.db.commit()
        self._driver.is_writing = False

    def close(self) -> None:
        if self._driver.is_writing:
            self._driver.remembered.clear()
            self._driver.is_writing = False

    def _save(self) -> None:
        execute(self.db, "SAVEPOINT job")

    def _keep(self) -> None:
        """Its changes are made already."""

    def _undo(self) -> None:
        self._driver.remembered.clear()
        execute(self.db, "ROLLBACK TO SAVEPOINT job")
