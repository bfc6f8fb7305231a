"""A server judges others' silence only after it has been able to hear them for long enough itself."""

from collections.abc import Callable

from tilldawn.journal import Journal, Tx

STALL = 5.0


class GracePeriod:
    """A restart, a failed write, a stall or a sleep begins the grace afresh."""

    def __init__(self, journal: Journal, grace: float, every: float) -> None:
        self._journal, self._grace, self.every = journal, grace, every
        self._since: float | None = None
        self._last = journal.clock.now()

    def restart(self) -> None:
        self._since = None

    async def run(self, judge: Callable[[Tx], None]) -> None:
        """Call it once in `every`."""

        def look(tx: Tx) -> None:
            # In the write, since the wait for it may be the stall.
            if self._since is None or not 0 <= tx.now - self._last <= self.every + STALL:
                self._since = tx.now
            self._last = tx.now
            if tx.now - self._since >= self._grace:
                judge(tx)

        try:
            await self._journal.write(look)
        except Exception:
            self.restart()
            raise
