"""The loop that polls due watches, many at a time, and records them in batches."""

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
from tilldawn.triggers.watches.check import WatchChecker, unreported
from tilldawn.triggers.watches.polls import PollResult
from tilldawn.triggers.watches.records import Watch

T = TypeVar("T")

MAX_AT_WORK = 100
SILENCE = 1.0
"""A poll whose site has said nothing for this long holds only a socket, and gives its place to another."""
MAX_UNDER_WAY = min(500, os.sysconf("SC_OPEN_MAX") // 2)
GATHERING = 0.2
"""How long a finished poll waits for others to share its commit."""
CLAIM_RETRY = 0.1


class Poller:
    def __init__(
        self, journal: Journal, checker: WatchChecker, settings: WatchesSettings, server: str, wake: Wake
    ) -> None:
        self._journal, self._checker, self._settings, self._server = journal, checker, settings, server
        self._clock, self._wake_loop = journal.clock, wake
        self._under_way: set[asyncio.Task[PollResult]] = set()
        self._stirred = asyncio.Event()

    async def open(self) -> None:
        await self._write(lambda tx: due.release_all(tx, self._server))

    async def close(self) -> None:
        for task in self._under_way:
            task.cancel()
        await asyncio.gather(*self._under_way, return_exceptions=True)

    def wake(self) -> None:
        """A watch may have become due."""
        self._stirred.set()
        self._wake_loop()

    async def step(self) -> float | None:
        """One pass. When its budget is spent, polls under way go on and the rest stay due, for the next."""
        deadline = self._clock.awake() + self._settings.pass_budget
        while True:
            self._stirred.clear()
            await self._record_finished()
            wait = await self._start_due()
            if not self._under_way:
                return wait
            if (left := deadline - self._clock.awake()) <= 0:
                return 0
            with suppress(TimeoutError):
                async with asyncio.timeout(left if wait is None else min(wait, left)):
                    await self._stirred.wait()
                await asyncio.wait(self._under_way, timeout=GATHERING)

    async def poll_now(self, principal: Principal, watch_id: int) -> views.PollView:
        """After any poll under way, here or on another server, and however long its host is resting."""
        gap = self._settings.host_gap
        while True:
            watch = await self._write(lambda tx: due.claim_one(tx, self._server, watch_id, gap), principal)
            if watch is None:
                await asyncio.sleep(CLAIM_RETRY)
            elif poll := await self._poll(watch):
                return poll

    async def _poll(self, watch: Watch) -> views.PollView | None:
        looking = asyncio.create_task(self._checker.look(watch))
        try:
            return await self._record_alone(await looking)
        except Unavailable:
            self._under_way.add(looking)  # the loop records it when the database is back
            raise
        finally:
            self.wake()

    async def _start_due(self) -> float | None:
        """Returns the seconds until more can start, or None if that takes some other event."""
        while (room := await self._room()) > 0:
            now = self._clock.now()
            chance = await self._journal.read(lambda db: due.next_time(db, now))  # noqa: B023
            if chance is None or chance > now:
                return chance and chance - now
            await self._checker.fetcher()  # first, or its import would eat into the hosts' gaps
            gap = self._settings.host_gap
            for watch in await self._write(lambda tx: due.claim_batch(tx, self._server, room, gap)):  # noqa: B023
                task = asyncio.create_task(self._checker.look(watch))
                task.add_done_callback(lambda _: self._stirred.set())
                self._under_way.add(task)
        return SILENCE

    async def _room(self) -> int:
        if not self._under_way:
            return min(MAX_AT_WORK, MAX_UNDER_WAY)
        silent = (await self._checker.fetcher()).unanswered(SILENCE)
        return min(MAX_AT_WORK + silent, MAX_UNDER_WAY) - len(self._under_way)

    async def _record_finished(self) -> None:
        finished = {task for task in self._under_way if task.done()}
        self._under_way -= finished
        looks = [task.result() for task in finished]
        try:
            if plain := [look for look in looks if not look.card]:
                await self._write(lambda tx: polls.record(tx, plain))
            await asyncio.gather(*(self._record_alone(look) for look in looks if look.card))
        except Unavailable:
            self._under_way |= finished  # for the next pass; those that were written have no claim left
            raise

    async def _record_alone(self, look: PollResult) -> views.PollView | None:
        """The board may refuse a card, which must undo no other poll. None if the claim was lost."""

        def record(tx: Tx) -> views.PollView | None:
            return (
                views.last_polls(tx.db, [look.watch.id])[look.watch.id] if polls.record(tx, [look]) else None
            )

        try:
            return await self._write(record)
        except Unavailable:
            raise
        except UserError as refusal:
            return await self._record_alone(unreported(look.watch, refusal))

    async def _write(self, job: Callable[[Tx], T], principal: Principal = SYSTEM) -> T:
        """A locked database gets a second try."""
        with suppress(Unavailable):
            return await self._journal.write(job, principal)
        return await self._journal.write(job, principal)
