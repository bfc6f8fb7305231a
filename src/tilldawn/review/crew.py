"""Tasks for the claims that a server holds. They run beside their loop, whose heartbeat goes on."""

from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Generic, TypeVar

from tilldawn.health.chores import Chores

T = TypeVar("T")


class Crew(Chores[int], Generic[T]):
    def __init__(self, work: Callable[[T], Coroutine[None, None, None]]) -> None:
        super().__init__(on_end=lambda key: self.wake())
        self._work = work
        self.wake: Callable[[], None] = lambda: None

    async def muster(self, claim: Callable[[], Awaitable[Mapping[int, T]]]) -> None:
        """Starts a task for each claim that has none, and stops those whose claim is gone."""
        self.raise_crash()
        # Before claiming: a task that ends meanwhile may have settled a claim that is still listed.
        busy = set(self)
        held = await claim()
        for key in busy - held.keys():
            self.cancel(key)
        for key in held.keys() - busy:
            self.start(key, lambda key: self._work(held[key]))
