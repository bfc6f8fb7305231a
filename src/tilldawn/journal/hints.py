"""Tells a server's listeners of what other servers on the same database commit."""

from collections.abc import Callable

from sqlalchemy import Connection, func, select

from tilldawn.db.channel import NotifyChannel
from tilldawn.db.tables.journal import events
from tilldawn.journal.journal import Journal


class Hints:
    """Hints are fast and can be lost; the poll is slow and misses nothing."""

    def __init__(self, journal: Journal, cursor: int) -> None:
        self._journal, self._cursor = journal, cursor
        self._channel = NotifyChannel(journal.database.dialect.writer)
        self._unsent: set[str] = set()
        self._passing_on = False
        self.wake: Callable[[], None] = lambda: None
        """Wakes the loop that calls `exchange`."""

    def on_commit(self, kinds: frozenset[str]) -> None:
        """The hint goes out later, since a NOTIFY inside a write would slow every commit."""
        if not self._passing_on:
            self._unsent |= kinds
            self.wake()

    async def exchange(self) -> None:
        was_open = self._channel.is_open
        sending, self._unsent = self._unsent, set()
        hints = await self._channel.exchange(" ".join(sending), self.wake)
        self._pass_on(frozenset(kind for hint in hints for kind in hint.split()))
        if not was_open:
            await self.poll()  # only now that it listens, so that nothing falls between the two

    async def poll(self) -> None:
        def newest_by_kind(db: Connection) -> dict[str, int]:
            query = select(events.c.kind, func.max(events.c.id)).where(events.c.id > self._cursor)
            return dict(db.execute(query.group_by(events.c.kind)).all())

        found = await self._journal.read(newest_by_kind)
        self._cursor = max([self._cursor, *found.values()])
        self._pass_on(frozenset(found))

    async def close(self) -> None:
        await self._channel.close()

    def _pass_on(self, kinds: frozenset[str]) -> None:
        if kinds:
            self._passing_on = True
            try:
                self._journal.announce(kinds)
            finally:
                self._passing_on = False
