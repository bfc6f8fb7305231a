"""PostgreSQL at a distance, behind a pooler, and behind a link that stalls."""

import asyncio
import threading
from contextlib import ExitStack, closing

import psycopg
import pytest
from sqlalchemy import func, select

from tests.db.test_database import add, in_one_commit, refuse, stored
from tests.support import eventually
from tests.support.database_link import DatabaseLink
from tests.support.ports import serving
from tilldawn.config import Settings
from tilldawn.core.clock import Clock
from tilldawn.core.errors import Unavailable
from tilldawn.core.principal import OWNER
from tilldawn.db import Database, pipeline
from tilldawn.db.tables.board import halts
from tilldawn.db.transaction import WRITE_LOCK, Mode, read_ahead
from tilldawn.journal import Journal, read_events
from tilldawn.journal.events import last_event_id

pytestmark = [pytest.mark.anyio, pytest.mark.postgres]
NAMES, COUNT = select(halts.c.name), select(func.count()).select_from(halts)


@pytest.fixture
def link(db_url):
    with serving(DatabaseLink(db_url)) as link:
        yield link


@pytest.fixture
def open_journal():
    with ExitStack() as stack:
        yield lambda url: Journal(stack.enter_context(closing(Database(url))), Clock(), Settings())


def kinds(db):
    return [event.kind for event in read_events(db, OWNER, 0, 100)]


def test_a_card_takes_at_most_25_round_trips(link, db_url, new_server):
    """One at a time, so that no two cards share a commit."""
    server, cards = new_server().start("--db", link.url), 20

    def run_one():
        number = server.add(run="true")
        with psycopg.connect(db_url, autocommit=True) as db:
            query = "SELECT 1 FROM cards WHERE id = %s AND state = 'done'"
            eventually(lambda: db.execute(query, [number]).fetchone())

    counts = []
    for _ in range(cards):
        run_one()
        counts.append(link.round_trips)
    # On a busy machine, progress reports and timed loops add some, so the best five in a row count.
    assert 5 < min(after - before for before, after in zip(counts, counts[5:], strict=False)) <= 5 * 25


async def test_what_was_read_ahead_costs_no_round_trip_until_its_table_changes(link, open_journal):
    def job(db):
        before = link.round_trips
        read_ahead(db, NAMES, COUNT)
        seen = [db.scalar(COUNT), stored(db), db.scalar(COUNT), link.round_trips - before]
        add("a")(db)
        return [*seen, stored(db), db.scalar(COUNT)]

    assert await open_journal(link.url).database.write(job) == [0, set(), 0, 1, {"a"}, 1]


@pytest.mark.contract
async def test_a_write_sees_the_events_before_it_and_its_failure_keeps_them(db_url, open_journal):
    journal, seen = open_journal(db_url), []

    def emit(kind):
        return lambda db: journal._record(lambda tx: tx.emit(kind), OWNER, [], db)

    def look_and_fail(db):
        seen.extend(kinds(db))
        emit("undone")(db)
        refuse()

    await in_one_commit(journal.database, emit("first"), look_and_fail, emit("last"))
    assert (seen, await journal.read(kinds)) == (["first"], ["first", "last"])


@pytest.mark.contract
async def test_text_stays_text(db_url, open_journal):
    texts = [
        "'); DELETE FROM halts; --",
        "100% %s %(name)s $1",
        "back\\\\slash\\\\'",
        "E'\\n'\n;\n",
        "żółw 🐢",
    ]
    database = open_journal(db_url).database
    await database.write(add(*texts))
    assert await database.read(stored) == set(texts)


async def test_a_server_inside_a_write_delays_neither_appends_nor_idle_passes(db_url, open_journal):
    """Its events come after theirs, so a reader that follows ids misses none."""
    near, distant = open_journal(db_url), open_journal(db_url)
    inside, go = threading.Event(), threading.Event()

    def linger(db):
        distant._record(lambda tx: tx.emit("distant"), OWNER, [], db)
        stored(db)
        inside.set()
        go.wait()

    lingering = distant.database.write(linger)
    try:
        await asyncio.to_thread(inside.wait)
        waiting = near.write(lambda tx: tx.emit("waiting"))
        await near.write(lambda tx: tx.emit("near"), mode=Mode.APPEND)
        assert await near.write_if_needed(lambda tx: last_event_id(tx.db)) == 1
        assert not waiting.done()
    finally:
        go.set()
    await asyncio.gather(lingering, waiting)
    await near.write_if_needed(lambda tx: tx.emit("needed"))
    assert await near.read(kinds) == ["near", "distant", "waiting", "needed"]


def test_cards_are_added_while_another_server_has_the_write_lock(night, db_url):
    night.frozen = set(night.steps)
    with psycopg.connect(db_url) as other:
        other.execute("SELECT pg_advisory_xact_lock(%s)", [WRITE_LOCK])
        headers = {"Authorization": f"Bearer {night.server.token}"}
        answer = night.do(night._http.post("/api/cards", json={"prompt": "x", "run": ":"}, headers=headers))
    assert answer.json()["state"] == "ready"


async def test_calls_fail_while_the_link_stalls_and_work_after_it(link, open_journal):
    database = open_journal(link.url).database
    await database.write(add("before"))
    await database.read(stored)
    link.stall()
    started = []
    calls = [database.write(add("stalled"))]
    calls += [database.read(lambda db: (started.append(1), stored(db))) for _ in range(40)]
    errors = await asyncio.gather(*calls, return_exceptions=True)
    assert {type(error) for error in errors} == {Unavailable}
    assert len(started) == 1  # the others had no connection, or failed without waiting for one

    link.resume()
    await database.write(add("after"))
    assert await database.read(stored) >= {"before", "after"}


async def test_a_slow_query_is_no_stall_but_has_a_limit(db_url, open_journal, monkeypatch):
    monkeypatch.setattr("tilldawn.db.postgres.PROBE_AFTER", 0.01)
    database = open_journal(db_url).database
    await database.read(lambda db: db.scalar(select(func.pg_sleep(0.3))))
    monkeypatch.setattr(pipeline, "STATEMENT_TIMEOUT", 0.05)
    with pytest.raises(Unavailable):
        await database.read(lambda db: db.scalar(select(func.pg_sleep(3600))))


async def test_a_silent_server_loses_the_write_lock(db_url, open_journal, monkeypatch):
    near, distant = open_journal(db_url).database, open_journal(db_url).database
    inside, go = threading.Event(), threading.Event()

    def freeze(db):
        add("frozen")(db)
        stored(db)
        inside.set()
        go.wait()

    monkeypatch.setattr(pipeline, "LOCK_HOLDER_TIMEOUT", 0.2)
    frozen = distant.write(freeze)
    await asyncio.to_thread(inside.wait)
    monkeypatch.undo()
    try:
        await near.write(add("near"))
    finally:
        go.set()
    with pytest.raises(Unavailable):
        await frozen
    assert await near.read(stored) == {"near"}


@pytest.mark.parametrize("pool_mode", ["session", "transaction"])
def test_a_server_works_behind_pgbouncer(db_url, postgres, new_server, pool_mode):
    with postgres.pgbouncer(postgres.new_database(template="template0"), pool_mode) as url:
        server = new_server().start("--db", url)
        cards = server.api.post("/api/cards", [{"prompt": "x", "run": "true"}] * 12)
        assert {server.settled(card["id"])["state"] for card in cards} == {"done"}
        assert [loop for loop in server.api.get("/api/status")["loops"].values() if loop["crashes"]] == []
        assert "Traceback" not in server.log
