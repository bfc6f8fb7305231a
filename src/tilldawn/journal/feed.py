"""The live feed: the journal's events from a cursor, mixed with notices that are not stored."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass, field

from sqlalchemy import Connection

from tilldawn.core.errors import Unavailable
from tilldawn.core.principal import OWNER, Principal
from tilldawn.journal.events import Event, last_event_id, read_events
from tilldawn.journal.journal import Journal

PAGE = 500
MAX_BACKLOG = 1000
GATHER_SECONDS = 0.02


@dataclass(frozen=True)
class Notice:
    """A stream message that is not stored, such as a snapshot. A client can ask for it again."""

    kind: str
    project: str | None
    json: str


@dataclass(eq=False)
class _Reader:
    principal: Principal
    notices: deque[Notice] = field(default_factory=deque)
    wakeup: asyncio.Event = field(default_factory=asyncio.Event)


class Feed:
    """Streams events and notices to connected clients."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._readers: set[_Reader] = set()
        self.dropped = 0

    def publish(self, notice: Notice) -> None:
        for reader in [reader for reader in self._readers if reader.principal.sees(notice.project)]:
            reader.notices.append(notice)
            reader.wakeup.set()
            if len(reader.notices) > MAX_BACKLOG:
                self._readers.remove(reader)
                self.dropped += 1

    def close(self) -> None:
        while self._readers:
            self._readers.pop().wakeup.set()

    async def follow(self, principal: Principal, after: int) -> AsyncGenerator[Event | Notice]:
        """Ends when the reader falls behind or the database fails; it can come back with its last id."""
        reader = _Reader(principal)

        def next_page(db: Connection) -> tuple[list[Event], int]:
            page = read_events(db, principal, after, PAGE)
            return page, page[-1].id if len(page) == PAGE else max(after, last_event_id(db))

        def on_commit(kinds: frozenset[str]) -> None:
            reader.wakeup.set()
            if "token.revoked" in kinds and principal != OWNER:
                self._readers.discard(reader)  # coming back, it has to show its token again

        self._readers.add(reader)
        try:
            with self._journal.listening(on_commit), suppress(Unavailable):
                while reader in self._readers:
                    reader.wakeup.clear()
                    page, after = await self._journal.read(next_page)
                    for event in page:
                        yield event
                    while reader.notices and reader in self._readers:
                        yield reader.notices.popleft()
                    if len(page) < PAGE:
                        # A busy board then costs each reader one query per burst, not one per commit.
                        await asyncio.sleep(GATHER_SECONDS)
                        await reader.wakeup.wait()
        finally:
            self._readers.discard(reader)
