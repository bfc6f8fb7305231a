"""The live feed: the journal's events from a cursor, mixed with notices that are not stored.

New events are read and encoded once for all readers. Only a reader that is far behind has queries of its own.
"""

import asyncio
import itertools
import math
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import Connection

from tilldawn.core.errors import TooManyRequests, Unavailable
from tilldawn.core.principal import OWNER, Principal
from tilldawn.db.transaction import read_ahead
from tilldawn.journal.events import LAST_ID, last_event_id, read_events
from tilldawn.journal.journal import Journal

PAGE = 500
RECENT = 4 * PAGE
MAX_BACKLOG = 1000
MAX_READERS = 1000
MAX_READERS_OF_TOKEN = 400
GATHER_SECONDS = 0.02
GATHER_PER_READER = 0.001
"""Each delivery costs a write for each reader, so the more there are, the more events share one."""


@dataclass(frozen=True)
class Notice:
    """A stream message that is not stored, such as a snapshot. A client can ask for it again."""

    kind: str
    project: str | None
    json: str


@dataclass(frozen=True)
class EncodedEvent:
    """An event, ready to be sent."""

    id: int
    project: str | None
    json: str


@dataclass(eq=False)
class _Reader:
    principal: Principal
    notices: list[Notice] = field(default_factory=list)
    wakeup: asyncio.Event = field(default_factory=asyncio.Event)


class Feed:
    """Streams events and notices to connected clients."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._readers: set[_Reader] = set()
        self._following: asyncio.Task[None] | None = None
        self._recent: deque[EncodedEvent] = deque()
        self._recent_after = math.inf
        """`_recent` holds every event after this id that has been read so far."""
        self._has_news = asyncio.Event()
        self._has_commits = False
        self.dropped = 0

    def publish(self, notice: Notice) -> None:
        for reader in [reader for reader in self._readers if reader.principal.sees(notice.project)]:
            reader.notices.append(notice)
            if len(reader.notices) > MAX_BACKLOG // 2:
                reader.wakeup.set()
            if len(reader.notices) > MAX_BACKLOG:
                self._remove(reader)
                self.dropped += 1
        self._has_news.set()

    def close(self) -> None:
        for reader in list(self._readers):
            self._remove(reader)

    def require_room(self, principal: Principal) -> None:
        if not self._has_room(principal):
            limits = f"{MAX_READERS:,} streams, and {MAX_READERS_OF_TOKEN} for one named token"
            raise TooManyRequests("too_many_streams", f"A server serves at most {limits}. Close some.")

    async def follow(self, principal: Principal, after: int) -> AsyncGenerator[list[EncodedEvent | Notice]]:
        """Ends when the reader falls behind or the database fails; it can come back with its last id."""
        if not self._has_room(principal):
            return
        self._readers.add(reader := _Reader(principal))
        self._following = self._following or asyncio.create_task(self._follow_journal())
        try:
            with suppress(Unavailable):
                while reader in self._readers:
                    reader.wakeup.clear()
                    events, after = await self._events_after(principal, after)
                    notices, reader.notices = reader.notices, []
                    if (events or notices) and reader in self._readers:
                        yield [*events, *notices]
                    if len(events) < PAGE:
                        await reader.wakeup.wait()
        finally:
            self._remove(reader)

    def _has_room(self, principal: Principal) -> bool:
        own = (
            0
            if principal == OWNER
            else sum(each.principal.actor == principal.actor for each in self._readers)
        )
        return len(self._readers) < MAX_READERS and own < MAX_READERS_OF_TOKEN

    def _remove(self, reader: _Reader) -> None:
        self._readers.discard(reader)
        reader.wakeup.set()
        if self._following and not self._readers:
            self._following.cancel()
            self._following, self._recent, self._recent_after = None, deque(), math.inf

    async def _events_after(self, principal: Principal, after: int) -> tuple[list[EncodedEvent], int]:
        """Also returns the id to go on after."""
        if after < self._recent_after:
            return await self._journal.read(lambda db: _page(db, principal, after))
        new = list(itertools.takewhile(lambda event: event.id > after, reversed(self._recent)))
        return [event for event in reversed(new) if principal.sees(event.project)], new[
            0
        ].id if new else after

    def _on_commit(self, kinds: frozenset[str]) -> None:
        self._has_commits = True
        self._has_news.set()
        if "token.revoked" in kinds:
            for reader in [reader for reader in self._readers if reader.principal != OWNER]:
                self._remove(reader)  # coming back, it has to show its token again

    async def _follow_journal(self) -> None:
        try:
            with self._journal.listening(self._on_commit), suppress(Unavailable):
                self._recent_after = cursor = await self._journal.read(last_event_id)
                while True:
                    self._has_news.clear()
                    page: list[EncodedEvent] = []
                    if self._has_commits:
                        self._has_commits = False
                        page, cursor = await self._journal.read(partial(_page, principal=OWNER, after=cursor))
                        self._keep(page)
                    for reader in self._readers:
                        reader.wakeup.set()
                    if len(page) == PAGE:
                        self._has_commits = True
                    else:
                        await asyncio.sleep(GATHER_SECONDS + GATHER_PER_READER * len(self._readers))
                        await self._has_news.wait()
        finally:
            if self._following is asyncio.current_task():
                self.close()

    def _keep(self, page: list[EncodedEvent]) -> None:
        self._recent.extend(page)
        while len(self._recent) > RECENT:
            self._recent_after = self._recent.popleft().id


def _page(db: Connection, principal: Principal, after: int) -> tuple[list[EncodedEvent], int]:
    read_ahead(db, LAST_ID)
    found = read_events(db, principal, after, PAGE)
    page = [EncodedEvent(event.id, event.project, event.model_dump_json()) for event in found]
    return page, page[-1].id if len(page) == PAGE else max(after, last_event_id(db))
