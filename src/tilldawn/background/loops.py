"""Background loops with heartbeats, which beat even when there is no work."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from tilldawn.core.clock import Clock, backoff
from tilldawn.core.errors import UserError

log = logging.getLogger(__name__)

RECHECK_AFTER = 5.0
"""The delay before rechecking a stale loop. After a process was suspended, all loops look stale at first."""

Wake = Callable[[], None]
"""Makes a loop's next pass start at once."""
Step = Callable[[], Awaitable[float | None]]
"""One pass of a loop. It may return the seconds until it next has work."""


@dataclass(frozen=True)
class Crash:
    """When a loop's pass last raised an error, and which."""

    at: float
    error: str


@dataclass
class Loop:
    """Calls `step` repeatedly, records a heartbeat after each pass, and backs off after errors."""

    name: str
    step: Step
    every: float
    """The longest delay between two passes."""
    timeout: float
    """How long a pass may take before the loop counts as stale."""
    clock: Clock
    last_beat: float | None = None
    crashes: int = 0
    error: str | None = None
    """The error of the latest pass, if it failed."""
    last_crash: Crash | None = None
    _beat_awake: float = field(init=False)
    _woken: asyncio.Event = field(default_factory=asyncio.Event)

    def __post_init__(self) -> None:
        self._beat_awake = self.clock.awake()

    @property
    def stale(self) -> bool:
        """Computed from the last heartbeat, so a dead loop cannot appear healthy."""
        return self.clock.awake() - self._beat_awake > self.every + self.timeout

    @property
    def is_woken(self) -> bool:
        return self._woken.is_set()

    def wake(self, *_: object) -> None:
        self._woken.set()

    def beat(self) -> None:
        self.last_beat, self._beat_awake = self.clock.now(), self.clock.awake()

    async def once(self) -> float:
        """Makes one pass, and returns the seconds until the next."""
        self._woken.clear()
        try:
            due = await self.step()
        except Exception as error:
            self.crashes, self.error = self.crashes + 1, f"{type(error).__name__}: {error}"
            self.last_crash = Crash(self.clock.now(), self.error)
            raise
        self.beat()
        self.error = None
        return self.every if due is None else max(0, min(due, self.every))

    async def run(self) -> None:
        failures = 0
        while True:
            try:
                delay, failures = await self.once(), 0
            except Exception as error:
                failures += 1
                log.error(
                    "The %s loop failed: %s", self.name, error, exc_info=not isinstance(error, UserError)
                )
                await asyncio.sleep(backoff(failures, 0.25, 10))
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout(delay):
                    await self._woken.wait()


class Loops:
    """Runs all the loops of one process, and reports their health."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.all: dict[str, Loop] = {}
        self._group: asyncio.TaskGroup | None = None
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def add(self, name: str, step: Step, every: float, timeout: float = 30) -> Loop:
        if name in self.all:
            raise ValueError(f"Two loops are named {name}.")
        self.all[name] = Loop(name, step, every, timeout, self._clock)
        self._start(self.all[name])
        return self.all[name]

    def waker(self, name: str) -> Wake:
        """Wakes the named loop. It can be passed to a constructor before that loop is added."""
        return lambda: self.all[name].wake() if name in self.all else None

    def remove(self, name: str) -> None:
        del self.all[name]
        if task := self._tasks.pop(name, None):
            task.cancel()

    def _start(self, loop: Loop) -> None:
        if self._group:
            self._tasks[loop.name] = self._group.create_task(loop.run(), name=loop.name)

    @property
    def healthy(self) -> bool:
        return not any(loop.stale for loop in self.all.values())

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as self._group:
                for loop in self.all.values():
                    self._start(loop)
        finally:
            self._group = None
