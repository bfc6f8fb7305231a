import asyncio
from contextlib import closing

import pytest

from tilldawn.core.clock import HOUR
from tilldawn.db import Database
from tilldawn.journal import Journal
from tilldawn.triggers.schedules.scheduler import Scheduler


@pytest.mark.postgres
def test_two_servers_that_both_find_a_time_due_fire_it_once(night, db_url):
    night.post("/api/schedules", {"cron": "@hourly", "zone": "UTC", "card": {"prompt": "Tidy up"}})
    night.clock.advance(HOUR)
    both_have_read = asyncio.Barrier(2)

    class SlowValidator:
        async def prepare(self, principal, cards):
            await both_have_read.wait()
            return await night.server.core.validator.prepare(principal, cards)

    async def race(*journals):
        await asyncio.gather(*(Scheduler(journal, SlowValidator()).step() for journal in journals))

    with closing(Database(db_url)) as other:
        night.do(race(night.journal, Journal(other, night.clock, night.settings)))

    kinds = [event["kind"] for event in night.events() if event["actor"] == "schedule Tidy up"]
    assert kinds == ["card.added", "schedule.made"]
