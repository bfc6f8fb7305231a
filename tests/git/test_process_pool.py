import asyncio

import pytest

from tests.support.night import SimulatedClock
from tilldawn.git.process_pool import AGES_AFTER, ProcessPool, Urgency

pytestmark = pytest.mark.anyio


class Jobs:
    """A job named with a capital is waited for. Each runs until it is ended."""

    def __init__(self, width):
        self.clock, self.running, self._tasks = SimulatedClock(), [], {}
        self._pool = ProcessPool(width, self.clock)

    async def add(self, names):
        self._tasks |= {name: asyncio.create_task(self._run(name)) for name in names}
        return await self.end("")

    async def end(self, names):
        for name in names:
            self._tasks[name].cancel()
        for _ in range(5):
            await asyncio.sleep(0)
        return "".join(self.running)

    async def _run(self, name):
        async with self._pool.slot(Urgency.WAITED_FOR if name.isupper() else Urgency.BACKGROUND):
            self.running.append(name)
            try:
                await asyncio.Future()
            finally:
                self.running.remove(name)


async def test_a_slot_is_kept_for_work_that_is_waited_for():
    jobs = Jobs(3)
    assert await jobs.add("abc") == "ab"
    assert await jobs.add("XY") == "abX"
    assert await jobs.end("a") == "bXY"
    assert await jobs.end("X") == "bY"
    assert await jobs.end("Y") == "bc"


async def test_background_work_ages_upward_one_job_at_a_time():
    jobs = Jobs(3)
    await jobs.add("PQRabcXYZ")
    assert await jobs.end("P") == "QRX"
    jobs.clock.advance(AGES_AFTER)
    assert await jobs.end("QR") == "XaY"
    assert await jobs.end("a") == "XYb"
    assert await jobs.end("X") == "YbZ"


async def test_aged_work_never_takes_the_kept_slot():
    jobs = Jobs(3)
    await jobs.add("abcd")
    jobs.clock.advance(AGES_AFTER)
    assert await jobs.add("e") == "ab"
    assert await jobs.add("X") == "abX"


async def test_a_job_that_gives_up_frees_its_place():
    jobs = Jobs(1)
    await jobs.add("WXYZ")
    assert await jobs.end("X") == "W"
    assert await jobs.end("WY") == "Z"
