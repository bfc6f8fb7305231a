"""Limits how many git processes run at once."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from enum import Enum

from tilldawn.core.clock import Clock

WIDTH = 8
AGES_AFTER = 2.0


class Urgency(Enum):
    """Whether a request is waiting for the command."""

    WAITED_FOR = "waited_for"
    BACKGROUND = "background"


@dataclass(eq=False)
class _Job:
    urgency: Urgency
    queued_at: float
    turn: asyncio.Future[None]


class ProcessPool:
    """Hands out process slots. Work that someone waits for goes first, and one slot is reserved for it.

    Background work that has waited long goes first too, but only one such job runs at a time.
    """

    def __init__(self, width: int = WIDTH, clock: Clock | None = None) -> None:
        self._width, self._clock = width, clock or Clock()
        self._waiting: dict[Urgency, deque[_Job]] = {urgency: deque() for urgency in Urgency}
        self._running: set[_Job] = set()
        self._aged: _Job | None = None

    @asynccontextmanager
    async def slot(self, urgency: Urgency) -> AsyncIterator[None]:
        job = _Job(urgency, self._clock.awake(), asyncio.get_running_loop().create_future())
        self._waiting[urgency].append(job)
        self._admit()
        try:
            await job.turn
            yield
        finally:
            self._running.discard(job)
            self._admit()

    def _admit(self) -> None:
        while len(self._running) < self._width and (job := self._next()):
            if not job.turn.cancelled():
                self._running.add(job)
                job.turn.set_result(None)

    def _next(self) -> _Job | None:
        urgent, background = self._waiting[Urgency.WAITED_FOR], self._waiting[Urgency.BACKGROUND]
        if background and self._has_aged(background[0]):
            self._aged = background.popleft()
            return self._aged
        if urgent:
            return urgent.popleft()
        return background.popleft() if background and len(self._running) < self._width - 1 else None

    def _has_aged(self, job: _Job) -> bool:
        in_background = sum(each.urgency is Urgency.BACKGROUND for each in self._running)
        may_go = self._aged not in self._running and in_background < self._width - 1
        return may_go and self._clock.awake() - job.queued_at >= AGES_AFTER
