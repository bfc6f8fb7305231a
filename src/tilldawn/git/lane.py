"""The lane: the bounded queue of git processes."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from enum import Enum

WIDTH = 8


class Urgency(Enum):
    WAITED_FOR = "waited_for"
    BACKGROUND = "background"


class Lane:
    """Work that someone waits for goes first, and one slot is kept for it."""

    def __init__(self, width: int = WIDTH) -> None:
        self._width = width
        self._running = dict.fromkeys(Urgency, 0)
        self._waiting: dict[Urgency, deque[asyncio.Future[None]]] = {urgency: deque() for urgency in Urgency}

    @asynccontextmanager
    async def slot(self, urgency: Urgency) -> AsyncIterator[None]:
        turn = asyncio.get_running_loop().create_future()
        self._waiting[urgency].append(turn)
        self._admit()
        try:
            await turn
            yield
        finally:
            if not turn.cancelled():
                self._running[urgency] -= 1
                self._admit()

    def _admit(self) -> None:
        for urgency, width in ((Urgency.WAITED_FOR, self._width), (Urgency.BACKGROUND, self._width - 1)):
            waiting = self._waiting[urgency]
            while waiting and sum(self._running.values()) < width:
                if not (turn := waiting.popleft()).cancelled():
                    self._running[urgency] += 1
                    turn.set_result(None)
