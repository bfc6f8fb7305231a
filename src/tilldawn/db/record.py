"""Rows as objects, for rules that read and change many columns."""

from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar, Self

from sqlalchemy import Connection, Executable, Table, bindparam

from tilldawn.db.prepared import change, insert, prepared, rows
from tilldawn.db.sqlite import remembered
from tilldawn.db.transaction import deferred


class Record:
    """A dataclass whose fields are the columns of `table`. Replace a JSON value; never change it in place."""

    table: ClassVar[Table]
    _stored: Mapping[str, Any] | None = None

    @classmethod
    def get(cls, db: Connection, *key: object) -> Self | None:
        found = cls.fetch(db, _statements(cls.table)["get"], _key(key))
        return found[0] if found else None

    @classmethod
    def fetch(cls, db: Connection, query: Executable, values: Mapping[str, Any] | None = None) -> list[Self]:
        return [*map(cls._from_row, rows(db, query, values))]

    @classmethod
    def fetch_remembered(cls, db: Connection, query: Executable) -> list[Self]:
        """For a constant query that reads only this table, which is small and seldom changes."""
        return [*map(cls._from_row, remembered(db, cls.table, query, lambda: rows(db, query)))]

    @classmethod
    def _from_row(cls, stored: dict[str, Any]) -> Self:
        record = cls(**stored)
        record._stored = stored
        return record

    def save(self, db: Connection) -> None:
        """Inserts a new record, or updates the columns that differ. An `id` of 0 is given a number."""
        statements = _statements(self.table)
        values = {name: value for name, value in vars(self).items() if name[0] != "_"}
        if (stored := self._stored) is None:
            if values.get("id") == 0:
                del values["id"]
                values["id"] = vars(self)["id"] = insert(db, statements["insert"], values)
            else:
                change(db, statements["insert"], values)
        elif changes := {name: value for name, value in values.items() if value != stored[name]}:
            change(db, statements["update"], changes | self._primary_key())
        self._stored = values

    def delete(self, db: Connection) -> None:
        change(db, _statements(self.table)["delete"], self._primary_key())

    @property
    def row_key(self) -> tuple[object, ...]:
        return tuple(getattr(self, column.name) for column in self.table.primary_key)

    def _primary_key(self) -> dict[str, object]:
        return _key(self.row_key)


def _key(values: tuple[object, ...]) -> dict[str, object]:
    return {f"key_{index}": value for index, value in enumerate(values)}


@cache
def _statements(table: Table) -> dict[str, Executable]:
    # Building a statement costs more than running it.
    this_row = [column == bindparam(f"key_{index}") for index, column in enumerate(table.primary_key)]
    return {
        "get": prepared(table.select().where(*this_row)),
        "insert": prepared(table.insert()),
        "update": prepared(deferred(table.update().where(*this_row))),
        "delete": prepared(deferred(table.delete().where(*this_row))),
    }
