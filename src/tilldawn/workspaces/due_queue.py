"""A priority queue of items by due time, which stays fast with thousands of them."""

import heapq
import itertools
import math
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")


class Due(NamedTuple):
    """When an item is due, and its priority once it is."""

    due: float
    rank: float
    """Of those that are due, the lowest goes first."""


class DueQueue(Generic[T]):
    """Finds the next item that is due. Call `plan` when one becomes due sooner; a delay needs no call."""

    def __init__(self, turn_of: Callable[[T], Due]) -> None:
        self._turn_of = turn_of
        self._numbers = itertools.count()
        self._planned: dict[T, tuple[int, Due]] = {}
        # An entry whose number is no longer its subject's is passed over.
        self._waiting: list[tuple[float, int, T]] = []
        self._ready: list[tuple[float, int, T]] = []

    def plan(self, subject: T) -> None:
        turn, known = self._turn_of(subject), self._planned.get(subject)
        if turn.due == math.inf or (known and known[1].due <= turn.due and known[1].rank <= turn.rank):
            return
        number = next(self._numbers)
        self._planned[subject] = number, turn
        heapq.heappush(self._waiting, (turn.due, number, subject))

    def drop(self, subject: T) -> None:
        self._planned.pop(subject, None)

    def first(self, now: float) -> T | None:
        """Of those that are due. It stays first until it is dropped."""
        while True:
            while self._waiting and self._waiting[0][0] <= now:
                _, number, subject = heapq.heappop(self._waiting)
                if self._is_current(number, subject):
                    heapq.heappush(self._ready, (self._planned[subject][1].rank, number, subject))
            if not self._ready:
                return None
            _, number, subject = self._ready[0]
            if self._is_current(number, subject):
                if self._turn_of(subject).due <= now:
                    return subject
                self.drop(subject)
                self.plan(subject)
            heapq.heappop(self._ready)

    @property
    def next_due(self) -> float:
        """Of those that were not due at the last call of `first`; possibly too early."""
        return self._waiting[0][0] if self._waiting else math.inf

    def _is_current(self, number: int, subject: T) -> bool:
        return subject in self._planned and self._planned[subject][0] == number
