"""Runs the statements that every card needs. On SQLite, SQLAlchemy's own work would be most of their cost."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from sqlalchemy import Connection, Dialect, Executable

from tilldawn.db import sqlite

S = TypeVar("S", bound=Executable)
Values = Mapping[str, Any]
_Processor = Callable[[Any], Any] | None
_PREPARED = "tilldawn_prepared"


def prepared(statement: S) -> S:
    """For a statement that is built once and has no `IN` list. It matters only to the functions here."""
    return statement.execution_options(**{_PREPARED: True})


def rows(db: Connection, query: Executable, values: Values | None = None) -> sqlite.Rows:
    if compiled := _compiled(db, query, ()):
        return [*map(compiled.row, sqlite.execute(db, compiled.sql, compiled.parameters(values or {}))[0])]
    result = db.execute(query, values)
    names = _names(result.keys())
    return [dict(zip(names, row, strict=True)) for row in result.all()]


def change(db: Connection, statement: Executable, *values: Values) -> None:
    """Runs an insert, update or delete once for each of the `values`, which all have the same keys."""
    if compiled := _compiled(db, statement, tuple(values[0])):
        for each in values:
            sqlite.execute(db, compiled.sql, compiled.parameters(each), compiled.table)
    else:
        db.execute(statement, values)


def insert(db: Connection, statement: Executable, values: Values) -> int:
    """Returns the new row's id."""
    if compiled := _compiled(db, statement, tuple(values)):
        return sqlite.execute(db, compiled.sql, compiled.parameters(values), compiled.table)[1]
    key = db.execute(statement, values).inserted_primary_key
    assert key
    return int(key[0])


class _Compiled:
    """A statement's SQL, with SQLAlchemy's conversions for its parameters and columns."""

    def __init__(self, dialect: Dialect, statement: Any, keys: tuple[str, ...]) -> None:
        compiled = statement.compile(dialect=dialect, column_keys=list(keys))
        assert not compiled.post_compile_params
        self.sql, self.table = compiled.string, getattr(statement, "table", None)
        binds = [(name, compiled.binds[name]) for name in _names(compiled.positiontup)]
        self._constants = {name: bind.effective_value for name, bind in binds if not bind.required}
        self._binds: list[tuple[str, _Processor]] = [
            (name, bind.type.dialect_impl(dialect).bind_processor(dialect)) for name, bind in binds
        ]
        columns = getattr(statement, "selected_columns", {})
        self._names = _names(columns.keys())
        self._conversions = [
            (name, convert)
            for name, column in zip(self._names, columns, strict=True)
            if (convert := column.type.dialect_impl(dialect).result_processor(dialect, None))
        ]

    def parameters(self, values: Values) -> list[Any]:
        known = {**self._constants, **values} if self._constants else values
        return [convert(known[name]) if convert else known[name] for name, convert in self._binds]

    def row(self, stored: Sequence[Any]) -> dict[str, Any]:
        row = dict(zip(self._names, stored, strict=True))
        for name, convert in self._conversions:
            row[name] = convert(row[name])
        return row


_compile = lru_cache(500)(_Compiled)


def _names(keys: Iterable[str]) -> list[str]:
    # As keyword arguments, SQLAlchemy's own strings would each be compared with every parameter's name.
    return [sys.intern(str(key)) for key in keys]


def _compiled(db: Connection, statement: Executable, keys: tuple[str, ...]) -> _Compiled | None:
    is_direct = db.dialect.name == "sqlite" and _PREPARED in statement.get_execution_options()
    return _compile(db.dialect, statement, keys) if is_direct else None
