"""Claims: work that exactly one of a board's servers does at a time."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self, TypeVar

from tilldawn.core.clock import MINUTE, backoff
from tilldawn.db import Record
from tilldawn.db.time import database_time
from tilldawn.journal import Tx

CLAIM_LASTS = 2 * MINUTE
C = TypeVar("C", bound="Claimable")


@dataclass(kw_only=True)
class Claimable(Record):
    """A row that stands for work. Its table has the columns of `db.tables.claim_columns`."""

    due_at: float | None
    """When it next needs a server; None for never."""
    holder: str | None = None
    held_until: float = 0
    """By the database's clock, since the servers' clocks may differ."""
    failures: int = 0
    """In a row."""

    def still_held(self, tx: Tx) -> Self | None:
        """The row as it is stored, unless it was removed or another server has taken it over."""
        stored = self.get(tx.db, *self.row_key)
        return stored if stored and stored.holder == self.holder else None

    def release(self, tx: Tx, due_at: float | None) -> None:
        self.holder, self.held_until, self.due_at = None, 0, due_at
        self.save(tx.db)

    def retry_later(self, tx: Tx, first: float, longest: float) -> None:
        """Counts a failure, and backs off."""
        self.failures += 1
        self.release(tx, tx.now + backoff(self.failures, first, longest))


def take(tx: Tx, rows: Iterable[C], server: str, limit: int | None = None) -> list[C]:
    """Claims or renews those rows that no other server holds, and returns them.

    After a restart a server takes its own claims back at once. Others wait until they expire.
    """
    now = database_time(tx.db, tx.now)
    free = [row for row in rows if row.holder in (None, server) or row.held_until <= now]
    taken = sorted(free, key=lambda row: row.holder != server)[:limit]
    for row in taken:
        if row.holder != server or row.held_until < now + CLAIM_LASTS * 0.75:
            row.holder, row.held_until = server, now + CLAIM_LASTS
            row.save(tx.db)
    return taken
