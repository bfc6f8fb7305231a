"""Transactions that record events, and listeners for their commits."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import Connection

from tilldawn.config import Settings
from tilldawn.core.clock import Clock
from tilldawn.core.principal import SYSTEM, Principal
from tilldawn.db import Database
from tilldawn.db.prepared import change, prepared
from tilldawn.db.tables.journal import events
from tilldawn.db.transaction import Mode, at_commit
from tilldawn.journal.server_log import log_events

T = TypeVar("T")
Listener = Callable[[frozenset[str]], None]

_APPEND = prepared(at_commit(events.insert().inline()))


@dataclass
class Tx:
    """One write: who makes it, when, and the events that commit with it."""

    db: Connection
    now: float
    principal: Principal
    settings: Settings
    events: list[dict[str, Any]] = field(default_factory=list)

    def acting_as(self, principal: Principal) -> "Tx":
        return replace(self, principal=principal)

    def emit(
        self, kind: str, project: str | None = None, card: int | None = None, /, **data: object
    ) -> dict[str, object]:
        """Returns the event's data, which can still be added to.

        An event without a project is shown only to tokens that see every project.
        """
        who = {"actor": self.principal.actor, "project": project, "card": card}
        self.events.append({"at": self.now, "kind": kind, "data": data, **who})
        return data


class Journal:
    """Commits each write together with its events, and then notifies listeners."""

    def __init__(self, database: Database, clock: Clock, settings: Settings) -> None:
        self.settings = settings
        self.database = database
        self.clock = clock
        self.read = database.read
        self._listeners: list[Listener] = []
        self.is_hint = False
        """For listeners: what they are being told may have been committed by another server."""

    def write(
        self,
        job: Callable[[Tx], T],
        principal: Principal = SYSTEM,
        *,
        mode: Mode = Mode.WRITE,
        known_to: Listener | None = None,
    ) -> asyncio.Future[T]:
        """Queues `job`, which runs in the writing thread and must not wait for anything but the database.

        The listener `known_to` is not told of the commit.
        """
        written: list[dict[str, Any]] = []

        def committed(future: asyncio.Future[T]) -> None:
            if not future.exception() and written:
                log_events(written)
                self.announce(frozenset(event["kind"] for event in written), known_to=known_to)

        future = self.database.write(partial(self._record, job, principal, written), mode)
        future.add_done_callback(committed)
        # Listeners must be notified of the commit even if the caller has stopped waiting.
        return asyncio.shield(future)

    async def write_if_needed(self, job: Callable[[Tx], T]) -> T:
        """For a job that seldom changes anything, and that may be begun twice.

        On a shared database it first runs as a read, so that a server with nothing to do delays no other.
        """
        unchanged = await self.database.try_as_read(partial(self._record, job, SYSTEM, []))
        return unchanged[0] if unchanged else await self.write(job)

    def _record(
        self, job: Callable[[Tx], T], principal: Principal, written: list[dict[str, Any]], db: Connection
    ) -> T:
        tx = Tx(db, self.clock.now(), principal, self.settings)
        result = job(tx)
        if tx.events:
            change(db, _APPEND, *tx.events)
            written.extend(tx.events)
        return result

    def announce(
        self, kinds: frozenset[str], *, is_hint: bool = False, known_to: Listener | None = None
    ) -> None:
        self.is_hint = is_hint
        for listener in tuple(self._listeners):
            if listener != known_to:
                listener(kinds)

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        """Calls `listener` with the kinds of event in each commit. It is a hint to go and read."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    async def until(self, holds: Callable[[Connection], object], timeout: float) -> bool:
        """Waits for commits until `holds`; False if the time ran out first."""
        changed = asyncio.Event()
        with self.listening(lambda _: changed.set()), suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not await self.read(holds):
                    await changed.wait()
                    changed.clear()
                return True
        return False
