"""Tells a server's listeners of what other servers on the same database commit."""

from collections.abc import Callable

from sqlalchemy import Connection, func, select

from tilldawn.db.channel import NotifyChannel
from tilldawn.db.tables.journal import events
from tilldawn.journal.journal import Journal


class Hints:
    """Sends and receives PostgreSQL notifications. They can be lost, so a slow poll backs them up."""

    def __init__(self, journal: Journal, cursor: int, wake: Callable[[], None]) -> None:
        """`wake` wakes the loop that calls `exchange`."""
        self._journal, self._cursor, self._wake = journal, cursor, wake
        self._channel = NotifyChannel(journal.database.dialect.writer)
        self._unsent: set[str] = set()

    def on_commit(self, kinds: frozenset[str]) -> None:
        """The hint goes out later, since a NOTIFY inside a write would slow every commit."""
        if not self._journal.is_hint:
            self._unsent |= kinds
            self._wake()

    async def exchange(self) -> None:
        was_open = self._channel.is_open
        sending, self._unsent = self._unsent, set()
        hints = await self._channel.exchange(" ".join(sending), self._wake)
        self._announce(frozenset(kind for hint in hints for kind in hint.split()))
        if not was_open:
            await self.poll()  # after LISTEN, so that no commit is missed

    async def poll(self) -> None:
        def newest_by_kind(db: Connection) -> dict[str, int]:
            query = select(events.c.kind, func.max(events.c.id)).where(events.c.id > self._cursor)
            return dict(db.execute(query.group_by(events.c.kind)).all())

        found = await self._journal.read(newest_by_kind)
        self._cursor = max([self._cursor, *found.values()])
        self._announce(frozenset(found))

    async def close(self) -> None:
        await self._channel.close()

    def _announce(self, kinds: frozenset[str]) -> None:
        if kinds:
            self._journal.announce(kinds, is_hint=True)
