import re
import shutil
from contextlib import closing

import pytest
from sqlalchemy import JSON, CheckConstraint, MetaData, null, text

from tilldawn.core.errors import Conflict, Unavailable
from tilldawn.db.dialects import dialect_for
from tilldawn.db.tables import whole_schema
from tilldawn.db.tables.journal import events
from tilldawn.db.transfer import transfer

SAMPLES = {int: 1, float: 1898899200.1234567, bool: True, str: "Ünï\t'🌙\\ %s :x", bytes: b"\0\xff"}
CHECKED = {"schedules": {"shift": None}}
"""Values that a table's checks insist on."""
EVENT = {"at": 1, "kind": "test", "actor": "test", "data": {}}


def sample(column):
    for check in column.table.constraints:
        if isinstance(check, CheckConstraint) and (
            listed := re.match(rf"{column.name} IN \('(\w+)'", str(check.sqltext))
        ):
            return listed[1]
    return {"a": ["\0", 1e300, None]} if isinstance(column.type, JSON) else SAMPLES[column.type.python_type]


@pytest.fixture
def board(empty_sqlite, tmp_path):
    """Has a row in every table, with a value in every column."""
    with closing(dialect_for(f"sqlite:///{shutil.copy(empty_sqlite, tmp_path / 'old.db')}")) as board:
        with board.writer.begin() as db:
            for table in whole_schema().sorted_tables:
                db.execute(table.insert(), {c.name: sample(c) for c in table.c} | CHECKED.get(table.name, {}))
        yield board


@pytest.fixture
def target(postgres):
    url = postgres.new_database()
    with closing(dialect_for(url)) as target:
        yield target
    postgres.drop_database(url)


def contents(dialect):
    """Of the tables that the database really has, whatever the program knows of."""
    with dialect.reader.connect() as db:
        found = MetaData()
        found.reflect(db)
        return {name: sorted(db.execute(t.select()), key=repr) for name, t in found.tables.items()}


def execute(dialect, statement, values=None):
    with dialect.writer.begin() as db:
        result = db.execute(text(statement) if isinstance(statement, str) else statement, values)
        return result.scalar() if result.returns_rows else None


def test_every_table_goes_to_postgres_and_back(board, target, tmp_path):
    before = contents(board)
    assert all(before.values())

    rows = transfer(board, target)

    assert rows == dict.fromkeys(before.keys() - {"alembic_version"}, 1)
    assert contents(target) == before
    for table in whole_schema().sorted_tables:
        if (key := table.autoincrement_column) is not None:
            assert execute(target, f"SELECT nextval(pg_get_serial_sequence('{table}', '{key.name}'))") == 2
    with closing(dialect_for(f"sqlite:///{tmp_path}/back.db")) as back:
        transfer(target, back)
        assert contents(back) == before


def test_ids_of_removed_events_are_not_given_again(board, target, tmp_path):
    execute(board, events.insert(), [EVENT] * 500)
    execute(board, events.delete().where(events.c.id > 450))

    assert transfer(board, target)["events"] == 450
    with closing(dialect_for(f"sqlite:///{tmp_path}/back.db")) as back:
        transfer(target, back)
        for copy in (target, back):
            assert execute(copy, events.insert().returning(events.c.id), EVENT) == 502


def test_both_kinds_of_null_stay_what_they_are(board, target):
    execute(board, events.update().values(data=JSON.NULL, project=null()))
    transfer(board, target)
    assert execute(target, "SELECT data::text FROM events WHERE project IS NULL") == "null"
    assert execute(target, "SELECT shift IS NULL FROM schedules")


def test_a_table_that_would_be_left_out_stops_the_copy(board, target):
    execute(board, "CREATE TABLE notes (line TEXT)")
    with pytest.raises(Conflict, match="left out: notes"):
        transfer(board, target)


def test_a_target_in_use_is_left_alone(board, target):
    execute(target, events.insert(), EVENT)
    before = contents(target)
    with pytest.raises(Conflict, match="already has rows in events"):
        transfer(board, target)
    assert contents(target) == before


def test_a_copy_that_differs_is_not_kept(board, target):
    empty = contents(target)
    execute(target, "ALTER TABLE runs ALTER started_at TYPE real")
    with pytest.raises(Conflict, match="the copy of runs differed"):
        transfer(board, target)
    assert contents(target) == empty


def test_a_value_that_postgres_refuses_leaves_the_target_empty(board, target):
    empty = contents(target)
    execute(board, "UPDATE runs SET error = 'a' || char(0)")
    with pytest.raises(Unavailable, match="Nothing was copied.*NUL"):
        transfer(board, target)
    assert contents(target) == empty
