"""Transactions, off the event loop.

Writes happen one at a time, on PostgreSQL too. So what a write reads stays true until it commits,
no capacity can be overbooked, and ids commit in order. Writes that arrive together share a commit.
"""

import asyncio
import logging
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import DatabaseError, DBAPIError, InterfaceError, InternalError, OperationalError

from tilldawn.core.errors import Unavailable
from tilldawn.db.dialects import READERS, dialect_for
from tilldawn.db.schema import upgrade

T = TypeVar("T")
log = logging.getLogger(__name__)

MAX_BATCH = 64
_OUTAGES = (OperationalError, InterfaceError, InternalError)


@dataclass
class _Write:
    job: Callable[[Connection], Any]
    future: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None


class Database:
    """Runs reads in a thread pool, and writes one at a time in a single thread."""

    def __init__(self, url: str) -> None:
        """Connects, and brings the schema up to date."""
        self.dialect = dialect_for(url)
        upgrade(self.dialect)
        self._readers = ThreadPoolExecutor(READERS, "db-read")
        self._writes: queue.SimpleQueue[_Write | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write_until_closed, name="db-write", daemon=True)
        self._writer.start()

    def close(self) -> None:
        self._writes.put(None)
        self._writer.join()
        self._readers.shutdown()
        self.dialect.close()

    async def read(self, job: Callable[[Connection], T]) -> T:
        """Runs `job` on one consistent view of the database."""
        return await asyncio.get_running_loop().run_in_executor(self._readers, self._read, job)

    def write(self, job: Callable[[Connection], T]) -> asyncio.Future[T]:
        """Queues `job` at once, so writes keep their order. If it raises, it has changed nothing."""
        write = _Write(job, asyncio.get_running_loop().create_future())
        self._writes.put(write)
        return write.future

    def _read(self, job: Callable[[Connection], T]) -> T:
        with _outage_as_unavailable(), self.dialect.reader.connect() as connection:
            connection.exec_driver_sql(self.dialect.begin_read)
            return job(connection)

    def _write_until_closed(self) -> None:
        while True:
            queued = [self._writes.get()]
            while len(queued) < MAX_BATCH and not self._writes.empty():
                queued.append(self._writes.get())
            if batch := [write for write in queued if write]:
                self._commit(batch)
                batch[0].future.get_loop().call_soon_threadsafe(_settle, batch)
            if len(batch) < len(queued):
                return

    def _commit(self, batch: list[_Write]) -> None:
        try:
            with _outage_as_unavailable(), self.dialect.writer.begin() as connection:
                connection.exec_driver_sql(self.dialect.begin_write)
                if len(batch) == 1:
                    batch[0].result = batch[0].job(connection)
                else:
                    for write in batch:
                        _attempt(connection, write)
        except Exception as error:
            for write in batch:
                write.error = error


def _attempt(connection: Connection, write: _Write) -> None:
    connection.exec_driver_sql("SAVEPOINT job")
    try:
        write.result = write.job(connection)
    except _OUTAGES:
        raise
    except Exception as error:
        write.error = error
        connection.exec_driver_sql("ROLLBACK TO SAVEPOINT job")


def _settle(batch: list[_Write]) -> None:
    for write in batch:
        if write.future.cancelled():
            continue
        if write.error:
            write.future.set_exception(write.error)
        else:
            write.future.set_result(write.result)


@contextmanager
def _outage_as_unavailable() -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        # SQLite reports a damaged file with the base class itself.
        if not isinstance(error, _OUTAGES) and type(error) is not DatabaseError:
            raise
        log.warning("The database failed: %s", error.orig)
        raise Unavailable("database_unavailable", "The database failed; see the server's log.") from error
