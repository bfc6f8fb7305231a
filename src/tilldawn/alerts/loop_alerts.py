"""Alerts for loops that have gone stale or crashed."""

from tilldawn.background.loops import RECHECK_AFTER, Loop, Loops
from tilldawn.core.clock import MINUTE, local_time
from tilldawn.core.fingerprints import key_of, mask
from tilldawn.core.text import quote
from tilldawn.journal import Journal
from tilldawn.journal.alerts import Alert, reconcile_alerts

CRASH_ALERT_DURATION = 10 * MINUTE


class LoopAlerts:
    """Alerts on stale and crashed loops. Two loops call it, so each can report the other."""

    def __init__(self, journal: Journal, loops: Loops, server: str) -> None:
        self._journal, self._loops, self._server = journal, loops, server
        self._stale_since: dict[str, float] = {}
        self._reported: dict[str, list[tuple[str, str]]] = {}

    async def step(self) -> float | None:
        clock, loops = self._journal.clock, self._loops.all
        now = clock.awake()
        self._stale_since = {name: self._stale_since.get(name, now) for name in loops if loops[name].stale}
        # After the whole process was frozen, every loop is stale until its next pass, so check twice.
        stale = [loops[name] for name, since in self._stale_since.items() if now - since >= RECHECK_AFTER]
        await self._reconcile("stale_loop", [*map(self._stale_alert, stale)])
        await self._reconcile("loop_crashed", self._crash_alerts(clock.now()))
        return RECHECK_AFTER if len(stale) < len(self._stale_since) else None

    async def _reconcile(self, kind: str, wanted: list[Alert]) -> None:
        if (current := [(alert.subject, alert.message) for alert in wanted]) != self._reported.get(kind):
            await self._journal.write(lambda tx: reconcile_alerts(tx, kind, wanted, self._server))
            self._reported[kind] = current

    def _stale_alert(self, loop: Loop) -> Alert:
        since = local_time(loop.last_beat) if loop.last_beat else "the server started"
        message = f"The {loop.name} loop has not completed a pass since {since}.\n"
        message += "Read the server's log, and restart it with `tilldawn up`; runs are not interrupted."
        return Alert("stale_loop", f"{self._server} {loop.name}", message)

    def _crash_alerts(self, now: float) -> list[Alert]:
        by_error: dict[str, tuple[str, list[str]]] = {}
        for loop in self._loops.all.values():
            if (crash := loop.last_crash) and now - crash.at < CRASH_ALERT_DURATION:
                error = quote(crash.error)
                by_error.setdefault(key_of(mask(error)), (error, []))[1].append(loop.name)
        return [
            Alert(
                "loop_crashed",
                f"{self._server} {cause}",
                f"A loop crashed and was restarted ({', '.join(names)}): {error}\nSee the server's log.",
            )
            for cause, (error, names) in by_error.items()
        ]
