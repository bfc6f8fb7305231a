"""Claims: work that exactly one of a board's servers does at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self, TypeVar

from sqlalchemy import Executable, Table, bindparam

from tilldawn.core.clock import MINUTE, backoff
from tilldawn.db import Record
from tilldawn.db.time import database_time
from tilldawn.journal import Tx

CLAIM_LASTS = 2 * MINUTE
C = TypeVar("C", bound="Claimable")


@dataclass(kw_only=True)
class Claimable(Record):
    """Base of the rows that represent work. Its table has a one-column key and the `claim_columns`."""

    due_at: float | None
    """When it next needs a server; None for never."""
    holder: str | None = None
    held_until: float = 0
    """By the database's clock, since the servers' clocks may differ."""
    failures: int = 0
    """Consecutive failures."""

    @classmethod
    def hold_all(cls, tx: Tx, rows: Sequence[Self], holder: str, until: float) -> None:
        """Uses one statement, because watches are claimed by the thousand."""
        claim = {"holder": holder, "held_until": until}
        tx.db.execute(_update_many(cls.table), {"keys": [row.row_key[0] for row in rows], **claim})
        for row in rows:
            row.holder, row.held_until = holder, until
            row._stored = {**(row._stored or {}), **claim}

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


def take(
    tx: Tx, rows: Iterable[C], holder: str, limit: int | None = None, lasts: float = CLAIM_LASTS
) -> list[C]:
    """Claims or renews the rows that nobody else holds, and returns them.

    `holder` is usually the server's name, so after a restart a server takes its own claims back at once.
    Other servers wait until the claims expire.
    """
    now = database_time(tx.db, tx.now)
    free = [row for row in rows if row.holder in (None, holder) or row.held_until <= now]
    taken = sorted(free, key=lambda row: row.holder != holder)[:limit]
    if changed := [row for row in taken if row.holder != holder or row.held_until < now + lasts * 0.75]:
        changed[0].hold_all(tx, changed, holder, now + lasts)
    return taken


@cache
def _update_many(table: Table) -> Executable:
    [key] = table.primary_key
    return table.update().where(key.in_(bindparam("keys", expanding=True)))
