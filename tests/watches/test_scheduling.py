"""Who is polled when, and that no watch holds up another."""

import asyncio
import signal
from datetime import datetime

import psutil
import pytest

from tests.support.night import EVENING
from tests.watches.site import Reply
from tilldawn.core.clock import HOUR
from tilldawn.db.tables.watches import watches
from tilldawn.triggers.watches import due, poller
from tilldawn.triggers.watches.failure import PollFailure
from tilldawn.triggers.watches.parsing import pool
from tilldawn.triggers.watches.parsing.content import ResponseBody, Selector


def times(watching, watch):
    """Of its polls, in seconds since the evening began."""
    return [round(datetime.fromisoformat(poll["at"]).timestamp() - EVENING) for poll in watching.polls(watch)]


def add_many(watching, count, **fields):
    added = watching.night.post("/api/watches", [watching.body(**fields)] * count)
    return [watch["id"] for watch in added]


@pytest.mark.contract
def test_requests_to_one_host_are_spaced_and_others_do_not_wait(begin_watching, new_site):
    watching = begin_watching(host_gap=1)
    crowd = add_many(watching, 60)
    lone = watching.add(url=new_site().url())
    watching.wait(3.5)

    assert [times(watching, watch) for watch in [lone, *crowd[:5]]] == [[0], [0], [1], [2], [3], []]
    figures = watching.night.get("/api/watches/metrics")
    assert (figures["due"], figures["longest_overdue"]) == (56, pytest.approx(3.5))


@pytest.mark.contract
def test_retry_after_delays_that_host_only_and_survives_a_restart(watching, new_site):
    other = new_site()
    other["/"] = "b"
    neighbour, elsewhere = watching.add("a", every=60), watching.add(url=other.url(), every=60)
    throttled = watching.add(Reply(status=429, headers={"Retry-After": 150}), "/busy", every=60)
    watching.night.restart(after=30)
    watching.site["/busy"] = "c"
    for _ in range(5):
        watching.wait(30)

    assert times(watching, neighbour) == times(watching, throttled) == [0, 150]
    assert times(watching, elsewhere) == [0, 60, 120, 180]


@pytest.mark.contract
def test_claims_come_in_batches_never_overlap_and_expire(watching):
    night = watching.night
    night.frozen.add("watches")
    watching.site["/"] = "a"
    ids = add_many(watching, 70)

    batches = [night.write(lambda tx: due.claim_batch(tx, "vanished", 100, 0)) for _ in range(3)]

    assert [len(batch) for batch in batches] == [50, 20, 0]
    assert sorted(watch.id for batch in batches for watch in batch) == ids
    night.frozen.clear()
    watching.wait(due.MAX_POLL_TIME - 1)
    assert watching.site.requests == []
    watching.wait(61)
    if not night.journal.database.dialect.file:
        # Only this server's clock has moved. Claims expire by PostgreSQL's.
        assert watching.site.requests == []
        aged = watches.update().values(held_until=watches.c.held_until - due.MAX_POLL_TIME)
        night.write(lambda tx: tx.db.execute(aged).close())
        watching.wait(61)
    assert len(watching.site.requests) == 70


def test_a_pass_ends_with_its_budget_and_the_rest_stay_due(watching, monkeypatch):
    monkeypatch.setattr(poller, "STALLED_AFTER", HOUR)  # or a busy machine would make room for the rest
    night, site = watching.night, watching.site
    night.frozen.add("watches")
    add_many(watching, 150)

    first = iter([True])

    def slow(_):
        if next(first, False):
            night.clock.advance(121)
        return "a"

    site["/"] = slow
    assert night.do(night.server.core.loops.all["watches"].once()) == 0
    assert night.get("/api/watches/metrics")["due"] >= 50

    night.frozen.clear()
    watching.wait(1)
    figures = night.get("/api/watches/metrics")
    assert (figures["due"], figures["polls_24h"]["baseline"], len(site.requests)) == (0, 150, 150)


def test_a_poll_is_dropped_if_its_watch_was_edited_meanwhile(watching):
    night, site = watching.night, watching.site
    watch = watching.add("a")
    site["/new"] = "elsewhere"
    night.frozen.add("watches")

    def edit_before_answering(_):
        edit = night._http.patch(
            f"/api/watches/{watch}",
            json={"url": site.url("/new")},
            headers={"Authorization": f"Bearer {night.server.token}"},
        )
        asyncio.run_coroutine_threadsafe(edit, night._events).result()
        return "b"

    assert watching.poll(watch, edit_before_answering)["status"] == "baseline"
    watching.wait(HOUR)
    assert (watching.statuses(watch), watching.cards()) == (["baseline"] * 2, [])


class TestParserPool:
    ENDLESS = ResponseBody(f'["{"a" * 80}!"]'.encode(), None, ""), Selector('$[?match(@, "(a|aa)+")]'), None
    PLAIN = ResponseBody(b"text", None, ""), Selector(), None

    @pytest.fixture
    async def begin(self):
        made = []
        yield lambda budget: made.append(pool.ParserPool(budget)) or made[-1]
        for each in made:
            await each.close()

    @pytest.mark.anyio
    async def test_a_job_that_never_ends_is_killed(self, begin):
        pool = begin(0.5)
        with pytest.raises(PollFailure, match="Parsing took over 0.5s"):
            await pool.read(*self.ENDLESS)
        assert (await pool.read(*self.PLAIN)).baseline

    @pytest.mark.anyio
    async def test_others_pass_a_slow_job_and_a_crash_fails_only_its_own(self, begin, monkeypatch):
        monkeypatch.setattr("tilldawn.triggers.watches.parsing.pool.SLOW_JOB", 0.01)
        pool, before = begin(600), set(psutil.Process().children())
        await pool.read(*self.PLAIN)
        [process] = set(psutil.Process().children()) - before
        endless = asyncio.create_task(pool.read(*self.ENDLESS))
        await asyncio.sleep(0)

        assert (await pool.read(*self.PLAIN)).baseline
        assert not endless.done()
        process.send_signal(signal.SIGKILL)
        with pytest.raises(PollFailure, match="ended with status -9"):
            await endless

    @pytest.mark.anyio
    async def test_very_deep_nesting_is_too_large(self, begin):
        with pytest.raises(PollFailure, match="too deeply nested"):
            await begin(60).read(ResponseBody(b"[" * 1_000_000, None, ""), Selector(), None)
