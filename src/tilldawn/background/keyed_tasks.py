"""Tasks that a loop starts and does not wait for."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")


class KeyedTasks(Generic[T]):
    """At most one for each subject. A crash is kept for the loop to raise, so that it shows in its health."""

    def __init__(self, on_end: Callable[[T], None]) -> None:
        self._on_end = on_end
        self._tasks: dict[T, asyncio.Task[None]] = {}
        self.crash: BaseException | None = None

    def __len__(self) -> int:
        return len(self._tasks)

    def __iter__(self) -> Iterator[T]:
        return iter(self._tasks)

    def __contains__(self, subject: T) -> bool:
        return subject in self._tasks

    def start(self, subject: T, chore: Callable[[T], Coroutine[None, None, None]]) -> None:
        self._tasks[subject] = asyncio.create_task(chore(subject))
        self._tasks[subject].add_done_callback(lambda _: self._ended(subject))

    def cancel(self, subject: T) -> None:
        """Only once, as a second time would cut its cleaning up short."""
        if (task := self._tasks.get(subject)) and not task.cancelling():
            task.cancel()

    def raise_crash(self) -> None:
        crash, self.crash = self.crash, None
        if crash:
            raise crash

    async def close(self) -> None:
        for subject in self:
            self.cancel(subject)
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def _ended(self, subject: T) -> None:
        task = self._tasks.pop(subject)
        if not task.cancelled():
            self.crash = self.crash or task.exception()
        self._on_end(subject)
