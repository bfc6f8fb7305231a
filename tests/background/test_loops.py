import asyncio

import pytest

from tests.support.night import SimulatedClock
from tilldawn.background.loops import Loops

pytestmark = pytest.mark.anyio


async def idle():
    return None


async def test_a_loop_is_stale_after_its_interval_and_its_timeout_but_not_after_sleep():
    loops = Loops(clock := SimulatedClock())
    loop = loops.add("idle", idle, every=10, timeout=5)
    clock.advance(15)
    clock.sleep(3600)
    assert loops.healthy
    clock.advance(1)
    assert not loops.healthy
    await loop.once()
    assert loops.healthy and loop.last_beat == clock.now()


async def test_a_loop_that_crashes_is_started_again():
    errors, recovered = [ValueError("once")], asyncio.Event()

    async def step():
        if errors:
            raise errors.pop()
        recovered.set()

    loops = Loops(SimulatedClock())
    loop = loops.add("shaky", step, every=10)
    running = asyncio.create_task(loops.run())
    await recovered.wait()
    running.cancel()
    assert (loop.crashes, loop.error, loop.last_crash.error) == (1, None, "ValueError: once")


def test_one_loop_cannot_take_the_place_of_another():
    loops = Loops(SimulatedClock())
    first = loops.add("idle", idle, every=10)
    with pytest.raises(ValueError, match="Two loops are named idle"):
        loops.add("idle", idle, every=10)
    assert loops.all == {"idle": first}
