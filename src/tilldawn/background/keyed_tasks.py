"""Tasks that a loop starts and does not wait for."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")


class KeyedTasks(Generic[T]):
    """Runs at most one task per key, and keeps a crash for the loop to raise so that `status` shows it."""

    def __init__(self, on_end: Callable[[T], None]) -> None:
        self._on_end = on_end
        self._tasks: dict[T, asyncio.Task[None]] = {}
        self.crash: BaseException | None = None

    def __len__(self) -> int:
        return len(self._tasks)

    def __iter__(self) -> Iterator[T]:
        return iter(self._tasks)

    def __contains__(self, key: T) -> bool:
        return key in self._tasks

    def start(self, key: T, run: Callable[[T], Coroutine[None, None, None]]) -> None:
        self._tasks[key] = asyncio.create_task(run(key))
        self._tasks[key].add_done_callback(lambda _: self._ended(key))

    def cancel(self, key: T) -> None:
        """Cancels only once: a second cancellation would interrupt the task's cleanup."""
        if (task := self._tasks.get(key)) and not task.cancelling():
            task.cancel()

    def raise_crash(self) -> None:
        crash, self.crash = self.crash, None
        if crash:
            raise crash

    async def close(self) -> None:
        for key in self:
            self.cancel(key)
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def _ended(self, key: T) -> None:
        task = self._tasks.pop(key)
        if not task.cancelled():
            self.crash = self.crash or task.exception()
        self._on_end(key)
