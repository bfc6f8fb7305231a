"""Work that exactly one of a board's servers does at a time."""

from dataclasses import dataclass

from tilldawn.clock import MINUTE
from tilldawn.db import Record
from tilldawn.journal import Tx

CLAIM_LASTS = 2 * MINUTE


@dataclass(kw_only=True)
class Claimable(Record):
    card: int
    due_at: float | None
    """When it next needs a server; None for never."""
    holder: str | None = None
    held_until: float = 0

    def is_held_by_another(self, server: str, now: float) -> bool:
        """A server takes its own claims back at once after a restart; others wait until they end."""
        return self.holder not in (None, server) and self.held_until > now

    def hold(self, tx: Tx, server: str) -> None:
        if self.holder != server or self.held_until < tx.now + CLAIM_LASTS * 0.75:
            self.holder, self.held_until = server, tx.now + CLAIM_LASTS
            self.save(tx.db)

    def release(self, tx: Tx, due_at: float | None) -> None:
        self.holder, self.held_until, self.due_at = None, 0, due_at
        self.save(tx.db)
