"""Transactions, off the event loop.

Writes happen one at a time, on PostgreSQL too. So what a write reads stays true until it commits,
no capacity can be overbooked, and ids commit in order. Writes that arrive together share a commit.
"""

import asyncio
import logging
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import DatabaseError, DBAPIError

from tilldawn.core.errors import Unavailable
from tilldawn.db.dialects import READERS, dialect_for
from tilldawn.db.schema import upgrade
from tilldawn.db.transaction import OUTAGES, Mode, NeedsWriteError, Transaction

T = TypeVar("T")
log = logging.getLogger(__name__)

MAX_BATCH = 64
STALL = 2.0
"""A call that fails after this long fails those that queued behind it, or each would wait as long again."""


@dataclass
class _Write:
    job: Callable[[Connection], Any]
    future: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None
    queued_at: float = field(default_factory=time.monotonic)


class Database:
    """Runs reads in a thread pool, and writes one at a time in a single thread."""

    def __init__(self, url: str) -> None:
        """Connects, and brings the schema up to date."""
        self.dialect = dialect_for(url)
        upgrade(self.dialect)
        self.is_shared = self.dialect.file is None
        """Whether other servers may use it too."""
        self._stalled_at = dict.fromkeys(Mode, 0.0)
        self._readers = ThreadPoolExecutor(READERS, "db-read")
        modes = [Mode.WRITE, Mode.APPEND] if self.is_shared else [Mode.WRITE]
        self._queues = {mode: queue.SimpleQueue[_Write | None]() for mode in modes}
        self._writers = [
            threading.Thread(target=self._write_until_closed, args=[mode], name="db-write", daemon=True)
            for mode in modes
        ]
        for writer in self._writers:
            writer.start()

    def close(self) -> None:
        for writes in self._queues.values():
            writes.put(None)
        for writer in self._writers:
            writer.join()
        self._readers.shutdown()
        self.dialect.close()

    async def read(self, job: Callable[[Connection], T]) -> T:
        """Runs `job` on one consistent view of the database."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._readers, self._read, job, time.monotonic())

    def write(self, job: Callable[[Connection], T], mode: Mode = Mode.WRITE) -> asyncio.Future[T]:
        """Queues `job` at once, so writes keep their order. If it raises, it has changed nothing."""
        write = _Write(job, asyncio.get_running_loop().create_future())
        self._queues[mode if self.is_shared else Mode.WRITE].put(write)
        return write.future

    async def try_as_read(self, job: Callable[[Connection], T]) -> list[T]:
        """The result of a write that turns out to change nothing, without the write lock; else no result."""
        with suppress(NeedsWriteError):
            return [await self.read(job)] if self.is_shared else []
        return []

    def _read(self, job: Callable[[Connection], T], queued_at: float) -> T:
        with self._transaction(Mode.READ, queued_at) as transaction:
            return job(transaction.db)

    def _write_until_closed(self, mode: Mode) -> None:
        writes = self._queues[mode]
        while True:
            queued = [writes.get()]
            while len(queued) < MAX_BATCH and not writes.empty():
                queued.append(writes.get())
            if batch := [write for write in queued if write]:
                self._commit(batch, mode)
                batch[0].future.get_loop().call_soon_threadsafe(_settle, batch)
            if len(batch) < len(queued):
                return

    def _commit(self, batch: list[_Write], mode: Mode) -> None:
        try:
            with self._transaction(mode, batch[-1].queued_at) as transaction:
                for write in batch:
                    if len(batch) == 1:
                        write.result = write.job(transaction.db)
                    else:
                        write.result, write.error = transaction.attempt(write.job)
                transaction.commit()
        except Exception as error:
            for write in batch:
                write.error = error

    @contextmanager
    def _transaction(self, mode: Mode, queued_at: float) -> Iterator[Transaction]:
        if queued_at < self._stalled_at[mode]:
            raise _unavailable()
        engine, began = self.dialect.reader if mode is Mode.READ else self.dialect.writer, time.monotonic()
        try:
            with engine.connect() as db, closing(self.dialect.transaction(db, mode)) as transaction:
                yield transaction
        except DBAPIError as error:
            # SQLite reports a damaged file with the base class itself.
            if not isinstance(error, OUTAGES) and type(error) is not DatabaseError:
                raise
            if (now := time.monotonic()) - began > STALL:
                self._stalled_at[mode] = now
            log.warning("The database failed: %s", error.orig)
            raise _unavailable() from error


def _settle(batch: list[_Write]) -> None:
    for write in batch:
        if write.future.cancelled():
            continue
        if write.error:
            write.future.set_exception(write.error)
        else:
            write.future.set_result(write.result)


def _unavailable() -> Unavailable:
    return Unavailable("database_unavailable", "The database failed; see the server's log.")
