"""The merge queue on the simulated clock."""

import asyncio

from tilldawn.board.review import merges


def run_for(night, seconds):
    """Git works in real time, so each step of simulated time waits for it."""
    for _ in range(seconds):
        night.pass_time(1)
        while night.read(merges.queued) and not _is_at_rest(night):
            night.do(asyncio.sleep(0.005))
            night.call(lambda: None)
        night.call(lambda: None)


def _is_at_rest(night):
    """A turn releases its claim a moment before its task ends and wakes the loop for the next."""
    worker = night.server.core.loops.all["merges"]
    is_held = any(merge.holder for merge in night.read(merges.queued))
    return not (is_held or worker.is_woken or night.steps["merges"].__self__.tasks)
