"""How a pool's runner leaves: when it has been idle, or when it is told to stop."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress

from tilldawn.core.clock import Clock, format_duration
from tilldawn.core.errors import Unavailable
from tilldawn.core.fields import Model
from tilldawn.core.text import counted, named
from tilldawn.protocol.messages import Stop
from tilldawn.runner.remote.server_connection import ServerConnection
from tilldawn.runner.runner import Runner

POLL_EVERY = 0.25
ASK_AGAIN_AFTER = 10.0
HAND_IN_TIMEOUT = 80.0
"""Less than the 90 s after which systemd kills a service."""
GOODBYE_TIMEOUT = 5.0


class HeldWork(Model):
    """What keeps a runner in its pool. False if nothing does."""

    jobs: int
    scratch_folders: list[int]
    """The open cards without a repository whose files exist only on that runner."""
    waits_out_hold: bool = False
    """Cards wait for an agent that is held on it. Its successor would only be refused in the same way."""

    def __bool__(self) -> bool:
        return bool(self.jobs or self.scratch_folders or self.waits_out_hold)


class Departure:
    """Decides when this runner leaves its pool, and hands in its work first."""

    def __init__(
        self, runner: Runner, connection: ServerConnection, clock: Clock, say: Callable[[str], None]
    ) -> None:
        self._runner, self._connection, self._clock, self._say = runner, connection, clock, say
        self._busy_at = clock.awake()
        self.stopping = asyncio.Event()

    def note_job(self) -> None:
        self._busy_at = self._clock.awake()

    async def wait(self, max_idle: float | None) -> None:
        """Returns once the runner may exit."""
        async with asyncio.TaskGroup() as tasks:
            idle = tasks.create_task(self._leave_when_idle(max_idle or math.inf))
            stopping = tasks.create_task(self.stopping.wait())
            await asyncio.wait([idle, stopping], return_when=asyncio.FIRST_COMPLETED)
            has_left = idle.done()
            idle.cancel()
            stopping.cancel()
        if not has_left:
            await self._leave_now()

    async def _leave_when_idle(self, limit: float) -> None:
        while True:
            await asyncio.sleep(min(limit / 4, ASK_AGAIN_AFTER))
            # Without a server it cannot know whether work is waiting.
            if self._runner.held or not self._connection.has_lease:
                self.note_job()
            elif self._clock.awake() - self._busy_at >= limit and not await self._ask():
                self._say(f"The runner was idle for {format_duration(limit)}, and has left its pool.")
                return

    async def _leave_now(self) -> None:
        self._runner.machine.settings.slots = 0
        self._runner.refresh()
        if self._runner.held:
            self._say(f"Stopping {counted(len(self._runner.held), 'job')}, to hand in the work.")
        held = None
        with suppress(TimeoutError):
            async with asyncio.timeout(HAND_IN_TIMEOUT):
                while held is None or held.jobs:  # one may have been on its way
                    await self._stop_jobs()
                    held = await asyncio.wait_for(self._ask(), GOODBYE_TIMEOUT)
        if self._runner.held:
            hint = "Start this runner again, with the same home, to hand it in."
            raise Unavailable("not_handed_in", f"No server took the work in time. {hint}")
        if held and held.scratch_folders:
            self._say(
                f"The runner stays in its pool, since it holds the files of {named(held.scratch_folders)}."
            )
        elif held is None or held:
            self._say("No server answered. The runner is removed from its pool when its lease ends.")
        else:
            self._say("The runner has left its pool.")

    async def _stop_jobs(self) -> None:
        """Returns once a server has acknowledged each ending, which it does after the commits and the log."""
        stopped = set[int]()
        while True:
            for run in self._runner.held.keys() - stopped:
                self._runner.receive(Stop(run=run))
                stopped.add(run)
            await asyncio.sleep(POLL_EVERY)
            if not self._runner.held:
                return

    async def _ask(self) -> HeldWork:
        """The server removes this runner, unless it holds work."""
        return HeldWork.model_validate_json(await self._connection.ask("leave", Model()))
