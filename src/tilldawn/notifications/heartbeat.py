"""Fetches `heartbeat_url` while all is well, so that an outside monitor notices when that stops."""

import asyncio
import http.client
import urllib.error
import urllib.request

from tilldawn.background.loops import RECHECK_AFTER, Loops
from tilldawn.journal import Journal
from tilldawn.journal.alerts import Alert, reconcile_alerts

TIMEOUT = 10.0
FAILURES_TO_ALERT = 3


class HeartbeatSender:
    """Pings the heartbeat URL while all loops are healthy, and alerts if the pings keep failing."""

    def __init__(self, journal: Journal, loops: Loops, url: str, server: str) -> None:
        self._journal, self._loops, self._url, self._server = journal, loops, url, server
        self._failures = 0
        self._may_have_alerted = True

    async def step(self) -> float | None:
        if not self._loops.healthy:
            return RECHECK_AFTER
        problem = await asyncio.to_thread(self._fetch)
        self._failures = self._failures + 1 if problem else 0
        if self._failures >= FAILURES_TO_ALERT:
            message = f"The heartbeat cannot be sent: {problem}\nCheck `heartbeat_url` under [notify]."
            await self._set_alerts([Alert("heartbeat_failing", self._server, message)])
        elif self._may_have_alerted and not problem:
            await self._set_alerts([])
        return None

    async def _set_alerts(self, wanted: list[Alert]) -> None:
        await self._journal.write(lambda tx: reconcile_alerts(tx, "heartbeat_failing", wanted, self._server))
        self._may_have_alerted = bool(wanted)

    def _fetch(self) -> str | None:
        """Returns the error, if any. It never includes the URL, which is a secret."""
        request = urllib.request.Request(self._url, headers={"User-Agent": "tilldawn"})
        try:
            urllib.request.urlopen(request, timeout=TIMEOUT).close()
        except urllib.error.HTTPError as error:
            return f"HTTP status {error.code}"
        except urllib.error.URLError as error:
            return str(error.reason)
        except (OSError, http.client.HTTPException, ValueError) as error:
            return type(error).__name__
        return None
