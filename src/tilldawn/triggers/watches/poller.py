"""The loop that polls due watches, many at a time, and records them in batches.

It is not a `Worker`, which would spend one commit on each poll.
"""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from tilldawn.background.loops import Wake
from tilldawn.config.watches import WatchesSettings
from tilldawn.core.errors import Unavailable, UserError
from tilldawn.core.principal import SYSTEM, Principal
from tilldawn.journal import Journal, Tx
from tilldawn.triggers.watches import due, polls, views
from tilldawn.triggers.watches.check import WatchChecker, card_failure
from tilldawn.triggers.watches.polls import PollResult
from tilldawn.triggers.watches.records import Watch

T = TypeVar("T")

MAX_ACTIVE = 100
STALLED_AFTER = 1.0
"""A poll with no response for this long only holds a socket, so it stops counting toward `MAX_ACTIVE`."""
MAX_SOCKETS = 500
MAX_IN_FLIGHT = min(MAX_SOCKETS, os.sysconf("SC_OPEN_MAX") // 2)
BATCH_WINDOW = 0.2
"""How long a finished poll waits for others to share its commit."""
CLAIM_RETRY = 0.1


class Poller:
    """Claims due watches, polls them concurrently and commits the results."""

    def __init__(
        self, journal: Journal, checker: WatchChecker, settings: WatchesSettings, server: str, wake: Wake
    ) -> None:
        self._journal, self._checker, self._settings, self._server = journal, checker, settings, server
        self._clock, self._wake_loop = journal.clock, wake
        self._tasks: set[asyncio.Task[PollResult]] = set()
        self._changed = asyncio.Event()

    async def open(self) -> None:
        await self._write(lambda tx: due.release_all(tx, self._server))

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def wake(self) -> None:
        """A watch may have become due."""
        self._changed.set()
        self._wake_loop()

    async def step(self) -> float | None:
        """One pass. When its budget is spent, polls in progress continue and the rest stay due."""
        deadline = self._clock.awake() + self._settings.pass_budget
        while True:
            self._changed.clear()
            await self._record_finished()
            wait = await self._start_due()
            if not self._tasks:
                return wait
            if (left := deadline - self._clock.awake()) <= 0:
                return 0
            with suppress(TimeoutError):
                async with asyncio.timeout(left if wait is None else min(wait, left)):
                    await self._changed.wait()
                await asyncio.wait(self._tasks, timeout=BATCH_WINDOW)

    async def poll_now(self, principal: Principal, watch_id: int) -> views.PollView:
        """Waits for a poll in progress on any server, then polls. It ignores the host's delay."""
        gap = self._settings.host_gap
        while True:
            watch = await self._write(lambda tx: due.claim_one(tx, self._server, watch_id, gap), principal)
            if watch is None:
                await asyncio.sleep(CLAIM_RETRY)
            elif poll := await self._poll(watch):
                return poll

    async def _poll(self, watch: Watch) -> views.PollView | None:
        task = asyncio.create_task(self._checker.poll(watch))
        try:
            return await self._record_alone(await task)
        except Unavailable:
            self._tasks.add(task)  # the loop records it when the database is back
            raise
        finally:
            self.wake()

    async def _start_due(self) -> float | None:
        """Returns the seconds until more can start, or None if that takes some other event."""
        while (capacity := await self._capacity()) > 0:
            now = self._clock.now()
            next_time = await self._journal.read(lambda db: due.next_time(db, now))  # noqa: B023
            if next_time is None or next_time > now:
                return next_time and next_time - now
            await self._checker.fetcher()  # first, or the time to import it would shorten the hosts' gaps
            gap = self._settings.host_gap
            for watch in await self._write(lambda tx: due.claim_batch(tx, self._server, capacity, gap)):  # noqa: B023
                task = asyncio.create_task(self._checker.poll(watch))
                task.add_done_callback(lambda _: self._changed.set())
                self._tasks.add(task)
        return STALLED_AFTER

    async def _capacity(self) -> int:
        if not self._tasks:
            return min(MAX_ACTIVE, MAX_IN_FLIGHT)
        stalled = (await self._checker.fetcher()).count_stalled(STALLED_AFTER)
        return min(MAX_ACTIVE + stalled, MAX_IN_FLIGHT) - len(self._tasks)

    async def _record_finished(self) -> None:
        finished = {task for task in self._tasks if task.done()}
        self._tasks -= finished
        results = [task.result() for task in finished]
        try:
            if plain := [result for result in results if not result.card]:
                await self._write(lambda tx: polls.record(tx, plain))
            await asyncio.gather(*(self._record_alone(result) for result in results if result.card))
        except Unavailable:
            self._tasks |= finished  # for the next pass; those that were written have no claim left
            raise

    async def _record_alone(self, result: PollResult) -> views.PollView | None:
        """Uses its own commit, so a rejected card rolls back no other poll. None if the claim was lost."""

        def record(tx: Tx) -> views.PollView | None:
            watch = result.watch.id
            return views.last_polls(tx.db, [watch])[watch] if polls.record(tx, [result]) else None

        try:
            return await self._write(record)
        except Unavailable:
            raise
        except UserError as error:
            return await self._record_alone(card_failure(result.watch, error))

    async def _write(self, job: Callable[[Tx], T], principal: Principal = SYSTEM) -> T:
        """A locked database gets a second try."""
        with suppress(Unavailable):
            return await self._journal.write(job, principal)
        return await self._journal.write(job, principal)
