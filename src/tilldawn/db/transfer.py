"""Copies a whole board from one database to another, and checks the copy before it commits."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import JSON, Column, Connection, Row, Table, Text, cast, column, inspect, select, table, text
from sqlalchemy.exc import DBAPIError

from tilldawn.core.errors import Conflict, Unavailable
from tilldawn.db.dialects import Dialect
from tilldawn.db.schema import require_current, upgrade
from tilldawn.db.tables import whole_schema

ROWS_AT_ONCE = 200


def transfer(source: Dialect, target: Dialect) -> dict[str, int]:
    """Returns how many rows each table has. The source may be in use; the target must be empty."""
    tables = whole_schema().sorted_tables
    try:
        with source.reader.connect() as old:
            old.exec_driver_sql(source.begin_read)
            require_current(old)
            _require_only(old, tables)
            upgrade(target)
            with target.writer.begin() as new:
                new.exec_driver_sql(target.begin_write)
                if used := [each.name for each in tables if new.execute(select(each).limit(1)).first()]:
                    raise Conflict(
                        "target_in_use",
                        f"{target.address} already has rows in {', '.join(used)}. Name an empty database.",
                    )
                return {each.name: _copy(old, new, each) for each in tables}
    except DBAPIError as error:
        raise Unavailable("copy_failed", f"Nothing was copied: {error.orig}") from None


def _require_only(db: Connection, tables: list[Table]) -> None:
    known = {"alembic_version", *(each.name for each in tables)}
    if unknown := sorted(set(inspect(db).get_table_names()) - known):
        raise Conflict(
            "unknown_tables", f"These tables are not tilldawn's, and would be left out: {', '.join(unknown)}."
        )


def _copy(old: Connection, new: Connection, each: Table) -> int:
    # Without types, so that JSON is written as the text that was read.
    insert = table(each.name, *(column(c.name) for c in each.columns)).insert()
    count = 0
    for rows in _batches(old, each):
        new.execute(insert, [row._asdict() for row in rows])
        count += len(rows)
    if (key := each.autoincrement_column) is not None and (last := _last_id(old, key)):
        _set_last_id(new, key, last)
    if _fingerprint(new, each) != _fingerprint(old, each):
        raise Conflict("copy_differs", f"Nothing was copied: the copy of {each.name} differed from it.")
    return count


def _batches(db: Connection, each: Table) -> Iterator[Sequence[Row[Any]]]:
    """JSON comes as text, which keeps its null apart from SQL's."""
    columns = [cast(c, Text).label(c.name) if isinstance(c.type, JSON) else c for c in each.columns]
    query = select(*columns).order_by(*each.primary_key).execution_options(yield_per=ROWS_AT_ONCE)
    with db.execute(query) as result:
        yield from result.partitions()


def _fingerprint(db: Connection, each: Table) -> int:
    """A sum, since the two databases sort text differently."""
    rows = (row for batch in _batches(db, each) for row in batch)
    return sum(int.from_bytes(hashlib.sha256(ascii(tuple(row)).encode()).digest()) for row in rows)


def _last_id(db: Connection, key: Column[int]) -> int:
    """The highest ever given, which may belong to a row that is gone."""
    if db.dialect.name == "sqlite":
        counter = "SELECT seq FROM sqlite_sequence WHERE name = :table"
    else:
        counter = "SELECT pg_sequence_last_value(pg_get_serial_sequence(:table, :key))"
    given = db.scalar(text(counter), {"table": key.table.name, "key": key.name})
    return int(max(given or 0, db.scalar(select(key).order_by(key.desc()).limit(1)) or 0))


def _set_last_id(db: Connection, key: Column[int], last: int) -> None:
    values = {"table": key.table.name, "key": key.name, "last": last}
    if db.dialect.name != "sqlite":
        db.execute(text("SELECT setval(pg_get_serial_sequence(:table, :key), :last)"), values)
    elif key.table.dialect_options["sqlite"]["autoincrement"]:
        db.execute(text("DELETE FROM sqlite_sequence WHERE name = :table"), values)
        db.execute(text("INSERT INTO sqlite_sequence VALUES (:table, :last)"), values)
