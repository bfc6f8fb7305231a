"""Several servers on one PostgreSQL."""

import asyncio
from contextlib import AsyncExitStack, aclosing

import pytest

from tests.support import eventually
from tilldawn.background.loops import Loop
from tilldawn.client import ApiError
from tilldawn.config import Settings
from tilldawn.core.clock import Clock
from tilldawn.core.errors import Unavailable
from tilldawn.core.principal import OWNER
from tilldawn.db import Database
from tilldawn.journal import Journal
from tilldawn.journal.feed import Feed
from tilldawn.journal.hints import Hints

pytestmark = [pytest.mark.anyio, pytest.mark.postgres]


class Side:
    """One server's journal and hints."""

    def __init__(self, journal):
        self.journal, self.heard, self.woken = journal, [], asyncio.Event()
        self.hints = Hints(journal, 0, self.wake)
        self.loop = Loop("hints", self.hints.exchange, 3600, 30, Clock())

    def wake(self):
        self.woken.set()
        self.loop.wake()

    async def emit(self, *kinds):
        await self.journal.write(lambda tx: [tx.emit(kind) for kind in kinds])

    async def hear(self):
        """Only what comes as a hint."""
        count = len(self.heard)
        async with asyncio.timeout(60):
            while len(self.heard) == count:
                await self.woken.wait()
                self.woken.clear()
                await self.hints.exchange()
        return self.heard[count:]


@pytest.fixture
async def sides(db_url):
    async with AsyncExitStack() as stack:
        sides = []
        for _ in range(2):
            journal = Journal(Database(db_url), Clock(), Settings())
            side = Side(journal)
            stack.callback(journal.database.close)
            stack.push_async_callback(side.hints.close)
            stack.enter_context(journal.listening(side.hints.on_commit))
            stack.enter_context(journal.listening(side.heard.append))
            await side.hints.exchange()
            sides.append(side)
        yield sides


@pytest.mark.contract
async def test_a_hint_carries_the_kinds_and_is_not_echoed(sides):
    a, b = sides
    await a.emit("one")
    await a.emit("two")
    await a.hints.exchange()
    assert await b.hear() == [{"one", "two"}]

    await b.emit("three")
    await b.hints.exchange()
    assert await a.hear() == [{"three"}]
    assert a.heard == [{"one"}, {"two"}, {"three"}]


@pytest.mark.contract
async def test_the_poll_finds_commits_without_a_hint(sides):
    a, b = sides
    await a.emit("unsent")
    await b.hints.poll()
    await b.hints.poll()
    assert b.heard == [{"unsent"}]


@pytest.mark.contract
async def test_after_a_restart_it_listens_again_and_catches_up(sides, postgres):
    a, b = sides
    postgres.kill()
    try:
        for side in sides:
            with pytest.raises(Unavailable):
                await side.hear()
    finally:
        postgres.start()
    await a.emit("meanwhile")
    await a.hints.exchange()

    await b.hints.exchange()
    assert b.heard == [{"meanwhile"}]
    await a.emit("later")
    await a.hints.exchange()
    assert await b.hear() == [{"later"}]


@pytest.mark.contract
async def test_hints_alone_carry_a_reader_through_writes_on_both_servers(sides):
    async def write(side):
        for _ in range(100):
            await side.emit("tick")

    ids = []
    async with asyncio.timeout(120), asyncio.TaskGroup() as tasks:
        running = [tasks.create_task(side.loop.run()) for side in sides]
        for side in (sides[0], sides[0], sides[1]):
            tasks.create_task(write(side))
        async with aclosing(Feed(sides[1].journal).follow(OWNER, 0)) as feed:
            while len(ids) < 300:
                ids += [event.id for event in await anext(feed)]
        for task in running:
            task.cancel()
    assert ids == list(range(1, 301))


@pytest.mark.contract
def test_a_stream_on_one_server_misses_nothing_written_through_another(db_url, new_server, postgres):
    writing, reading = (new_server().start("--db", db_url, "--slots", 0) for _ in range(2))
    stream = reading.api.stream(after=0)
    seen = []

    def add_and_follow():
        last = [writing.add(run="true", draft=True) for _ in range(20)][-1]
        while not seen or seen[-1]["card"] != last:
            seen.extend(filter(None, [next(stream)]))

    def answers(server):
        try:
            return server.api.get("/api/cards")
        except ApiError:
            return None

    add_and_follow()
    postgres.kill()
    postgres.start()
    eventually(lambda: answers(writing) and answers(reading))
    add_and_follow()

    assert sum(event["kind"] == "card.added" for event in seen) == 40
    assert seen == list(writing.api.each("/api/events"))[: len(seen)]
    assert {"hints", "hints_poll"} <= reading.api.get("/api/status")["loops"].keys()
