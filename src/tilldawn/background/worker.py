"""A loop that claims due work, runs it, and records its failures."""

import logging
from abc import ABC, abstractmethod
from typing import Generic

from sqlalchemy import Connection

from tilldawn.background.claims import C
from tilldawn.background.keyed_tasks import KeyedTasks
from tilldawn.background.loops import Wake
from tilldawn.core.errors import Unavailable, UserError
from tilldawn.core.text import tail
from tilldawn.journal import Journal, Tx

log = logging.getLogger(__name__)

RENEW_EVERY = 1.0
RETRY_AFTER = 5.0
"""For work that is due but cannot be claimed."""


class Worker(ABC, Generic[C]):
    """Runs a task for each claim that this server holds. The tasks run beside the loop and its heartbeat."""

    expected_errors: tuple[type[Exception], ...] = ()
    """Failures that need no traceback in the log."""

    def __init__(self, journal: Journal, server: str, wake: Wake) -> None:
        self.journal, self.server = journal, server
        self.tasks = KeyedTasks[tuple[object, ...]](on_end=lambda key: wake())

    @abstractmethod
    def next_due(self, db: Connection) -> float | None:
        """When there is next something to claim."""

    @abstractmethod
    def claim(self, tx: Tx) -> list[C]:
        """Takes and renews claims. Returns every row that this server now holds."""

    @abstractmethod
    async def work(self, row: C) -> None:
        """Does the work, and releases or removes the row."""

    @abstractmethod
    def fail(self, tx: Tx, row: C, problem: str) -> None:
        """Records that `work` raised an error."""

    async def step(self) -> float | None:
        self.tasks.raise_crash()
        due, now = await self.journal.read(self.next_due), self.journal.clock.now()
        if not self.tasks and (due is None or due > now):
            return None if due is None else due - now
        # Before claiming: a task that ends meanwhile may have released a claim that is still listed.
        busy = set(self.tasks)
        held = {row.row_key: row for row in await self.journal.write(self.claim)}
        for key in busy - held.keys():
            self.tasks.cancel(key)
        for key in [key for key in held if key not in busy]:
            self.tasks.start(key, lambda key: self._run(held[key]))
        return RENEW_EVERY if self.tasks else RETRY_AFTER

    async def _run(self, row: C) -> None:
        try:
            await self.work(row)
        except Unavailable:
            raise  # the claim stands, so the work is retried when the database is back
        except Exception as error:
            if not isinstance(error, (UserError, *self.expected_errors)):
                log.exception("Work on %s %s failed inside tilldawn", row.table.name, row.row_key)
            problem = tail(str(error) or repr(error))
            await self.journal.write(lambda tx: self.fail(tx, row, problem))
