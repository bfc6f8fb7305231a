"""Tasks for the claims that a server holds. They run beside their loop, whose heartbeat goes on."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Generic, TypeVar

T = TypeVar("T")


class Crew(Generic[T]):
    def __init__(self, work: Callable[[T], Awaitable[None]]) -> None:
        self._work = work
        self._tasks: dict[int, asyncio.Future[None]] = {}
        self._stopped: set[int] = set()
        self.wake: Callable[[], None] = lambda: None
        """Wakes the loop when a task has ended."""

    @property
    def is_busy(self) -> bool:
        return bool(self._tasks)

    async def muster(self, claim: Callable[[], Awaitable[Mapping[int, T]]]) -> None:
        """Starts a task for each claim that has none, and stops those whose claim is gone."""
        # Before claiming: a task that ends meanwhile may have settled a claim that is still listed.
        for key in [key for key, task in self._tasks.items() if task.done()]:
            self._stopped.discard(key)
            if not (task := self._tasks.pop(key)).cancelled():
                task.result()
        held = await claim()
        for key in self._tasks.keys() - held.keys():
            self._stop(key)
        for key in held.keys() - self._tasks.keys():
            self._tasks[key] = asyncio.ensure_future(self._work(held[key]))
            self._tasks[key].add_done_callback(lambda _: self.wake())

    async def close(self) -> None:
        for key in self._tasks:
            self._stop(key)
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def _stop(self, key: int) -> None:
        """Only once, as a second time would cut its cleaning up short."""
        if key not in self._stopped:
            self._stopped.add(key)
            self._tasks[key].cancel()
