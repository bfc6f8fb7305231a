"""Delays timeouts after an interruption, during which heartbeats could not reach this server."""

from collections.abc import Callable

from tilldawn.db.time import database_time
from tilldawn.journal import Journal, Tx

STALL = 5.0


class GracePeriod:
    """Holds back a check until the server has run for `grace` without a restart, error, stall or sleep."""

    def __init__(self, journal: Journal, grace: float, every: float) -> None:
        self._journal, self._grace, self.every = journal, grace, every
        self._since: float | None = None
        self._last = journal.clock.now()

    def restart(self) -> None:
        self._since = None

    async def run(self, check: Callable[[Tx], None]) -> None:
        """Runs `check` in a write if the grace period is over. Call it every `every` seconds."""

        def measure(tx: Tx) -> None:
            # Measured once the database has answered, since waiting for it may be the stall.
            database_time(tx.db, tx.now)
            now = self._journal.clock.now()
            if self._since is None or not 0 <= now - self._last <= self.every + STALL:
                self._since = now
            self._last = now
            if now - self._since >= self._grace:
                check(tx)

        try:
            await self._journal.write_if_needed(measure)
        except Exception:
            self.restart()
            raise
