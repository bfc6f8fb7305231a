import asyncio
import sqlite3
import threading
from contextlib import closing

import pytest
from sqlalchemy import event, select, text
from sqlalchemy.exc import IntegrityError

from tilldawn.board.records import Halt
from tilldawn.core.errors import Conflict, Invalid, Unavailable
from tilldawn.db import Database
from tilldawn.db.dialects import dialect_for
from tilldawn.db.tables.board import halts

pytestmark = pytest.mark.anyio
ALL_HALTS = select(halts)


@pytest.fixture
def database(db_url):
    with closing(Database(db_url)) as database:
        yield database


def add(*names, then=lambda: None):
    def job(db):
        for name in names:
            db.execute(halts.insert(), {"name": name, "reason": ""})
        then()
        return names

    return job


def stored(db):
    return set(db.scalars(select(halts.c.name)))


def refuse():
    raise Conflict("no", "No.")


async def in_one_commit(database, *jobs):
    """They queue up while the writing thread is busy."""
    busy, go, commits = threading.Event(), threading.Event(), []
    event.listen(database.dialect.writer, "commit", commits.append)
    first = database.write(lambda db: (busy.set(), go.wait()))
    busy.wait()
    writes = [database.write(job) for job in jobs]
    go.set()
    results = await asyncio.gather(first, *writes, return_exceptions=True)
    assert len(commits) == 2
    return results[1:]


@pytest.mark.contract
async def test_a_failing_write_does_not_touch_its_neighbours(database):
    a, refused, b, doubled, c = await in_one_commit(
        database, add("a"), add("x", then=refuse), add("b"), add("y", "a"), add("c")
    )

    assert (a, b, c) == (("a",), ("b",), ("c",))
    assert isinstance(refused, Conflict) and isinstance(doubled, IntegrityError)
    assert await database.read(stored) == {"a", "b", "c"}


@pytest.mark.contract
async def test_a_failing_write_on_its_own_changes_nothing(database):
    with pytest.raises(Conflict):
        await database.write(add("x", then=refuse))
    assert await database.read(stored) == set()


@pytest.mark.contract
async def test_a_read_sees_one_moment(database):
    looked, written = threading.Event(), threading.Event()

    def twice(db):
        before = stored(db)
        looked.set()
        written.wait()
        return before, stored(db)

    reading = asyncio.ensure_future(database.read(twice))
    await asyncio.to_thread(looked.wait)
    await database.write(add("a"))
    written.set()
    assert await reading == (set(), set())


@pytest.mark.postgres
async def test_it_recovers_after_a_database_restart(database, postgres):
    await database.write(add("before"))
    assert await database.read(stored) == {"before"}
    try:
        with pytest.raises(Unavailable):
            await database.write(add("cut off", then=postgres.kill))
        with pytest.raises(Unavailable):
            await database.write(add("while down"))
        with pytest.raises(Unavailable):
            await database.read(stored)
    finally:
        postgres.start()

    await database.write(add("after"))
    assert await database.read(stored) == {"before", "after"}


@pytest.mark.parametrize("url", ["mysql://me:hunter2@localhost/x", "sqlite://", "hunter2"])
def test_other_urls_are_refused_without_being_repeated(url):
    with pytest.raises(Invalid) as refusal:
        dialect_for(url)
    assert "hunter2" not in refusal.value.detail


def test_an_address_holds_no_password():
    url = "postgres://me:hunter2@localhost:1/board?password=hunter2"
    assert dialect_for(url).address == "postgresql://me@localhost:1/board"


def remembered(db):
    return {halt.name for halt in Halt.fetch_remembered(db, ALL_HALTS)}


async def test_a_small_table_is_read_again_only_after_it_has_changed(database):
    queries = []
    event.listen(database.dialect.writer, "before_cursor_execute", lambda *call: queries.append(call[2]))
    assert [await database.write(remembered) for _ in range(3)] == [set()] * 3
    assert len(queries) == 1
    await database.write(add("a"))
    assert await database.write(remembered) == {"a"}
    await database.write(lambda db: db.execute(text("UPDATE halts SET name = 'b'")))
    assert await database.write(remembered) == {"b"}
    with closing(sqlite3.connect(database.dialect.file)) as other, other:
        other.execute("DELETE FROM halts")
    assert await database.write(remembered) == set()


@pytest.mark.contract
async def test_what_was_undone_is_not_remembered(database):
    def fail(db):
        add("undone")(db)
        assert remembered(db) == {"undone"}
        refuse()

    with pytest.raises(Conflict):
        await database.write(fail)
    before, refused, after = await in_one_commit(database, remembered, fail, remembered)
    assert (before, type(refused), after) == (set(), Conflict, set())
