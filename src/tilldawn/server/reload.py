"""Passes changed settings on to the parts of a server."""

import time
from collections.abc import Awaitable, Callable

from tilldawn.config.reload import CHECK_EVERY, Reloader
from tilldawn.journal import Journal, Tx
from tilldawn.journal.alerts import Alert, reconcile_alerts
from tilldawn.runner.runner import Runner


class Reload:
    """Applies `config.toml` when it changes, and keeps the alert for an invalid one."""

    def __init__(self, reloader: Reloader, journal: Journal, runner: Runner, server: str) -> None:
        self._reloader, self._journal, self._runner, self._server = reloader, journal, runner, server
        self._is_pending = True
        self._searched_at = 0.0
        self.listeners: list[Callable[[], Awaitable[None]]] = []

    async def step(self) -> None:
        self._runner.refresh()
        await self._apply(self._reloader.check())

    async def now(self) -> None:
        """Reloads at once, so that a request sees the settings and agents that were just changed."""
        # Searching the PATH for each of a thousand requests a second would slow them down.
        if time.monotonic() - self._searched_at > CHECK_EVERY / 40:
            self._searched_at = time.monotonic()
            self._runner.refresh()
        if self._reloader.check(wait_for_editor=False):
            await self._apply(True)

    async def _apply(self, changed: bool) -> None:
        if changed:
            self._is_pending = True
            self._runner.refresh()
            await self._journal.write(lambda tx: tx.emit("settings.reloaded", valid=not self._reloader.error))
        if self._is_pending:
            await self._journal.write(self._alert)
            for listener in self.listeners:
                await listener()
            self._is_pending = False

    def _alert(self, tx: Tx) -> None:
        error = self._reloader.error
        alerts = [Alert("bad_settings", self._server, f"{error}\nCorrect the file.")] if error else []
        reconcile_alerts(tx, "bad_settings", alerts, self._server)
