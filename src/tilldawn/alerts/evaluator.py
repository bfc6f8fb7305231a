"""Keeps the open alerts equal to what the rules find."""

import math

from sqlalchemy import Connection, select

from tilldawn.alerts import failure_rules, waiting_rules
from tilldawn.alerts.context import Rule, RuleContext
from tilldawn.background.loops import Wake
from tilldawn.config import Settings
from tilldawn.db.tables.alerts import alerts
from tilldawn.journal import Journal, Tx
from tilldawn.journal.alerts import Alert, raise_alert, resolve_alert

MIN_INTERVAL = 2.0
"""However busy the board is, the rules run no more often than this."""

RULES: dict[Rule, tuple[str, ...]] = {
    failure_rules.trips: ("tripped", "reset_failed"),
    failure_rules.holds: ("held",),
    failure_rules.slow_starts: ("slow_start",),
    failure_rules.transients: ("transient",),
    waiting_rules.unplaced: ("no_runner",),
    waiting_rules.orphans: ("cancelled_parent",),
    waiting_rules.questions: ("question",),
    waiting_rules.kept_going: ("idle_revivals", "too_few_slots"),
    waiting_rules.idle_shift: ("idle_shift",),
}
_OPEN = select(alerts).where(
    alerts.c.resolved_at.is_(None), alerts.c.kind.in_([kind for kinds in RULES.values() for kind in kinds])
)


class AlertEvaluator:
    """Runs the alert rules after commits, and raises or resolves alerts to match."""

    def __init__(self, journal: Journal, settings: Settings, wake: Wake) -> None:
        self._journal, self._settings, self._wake = journal, settings, wake
        self._up_since = journal.clock.now()
        self._last_run = -math.inf
        self._is_pending = False

    def on_commit(self, kinds: frozenset[str]) -> None:
        if not self._is_pending and not all(kind.startswith("alert.") for kind in kinds):
            self._is_pending = True
            self._wake()

    async def step(self) -> float | None:
        clock = self._journal.clock
        if (delay := self._last_run + MIN_INTERVAL - clock.awake()) > 0:
            return delay
        self._last_run, self._is_pending = clock.awake(), False
        # Most passes change nothing, so they read first and do not block writers.
        context, wanted, resolved = await self._journal.read(lambda db: self._differences(db, clock.now()))
        if wanted or resolved:
            await self._journal.write(self._reconcile)
        return None if context.next_at is None else context.next_at - clock.now()

    def _differences(self, db: Connection, now: float) -> tuple[RuleContext, list[Alert], list[Alert]]:
        """The alerts to raise or bring up to date, and those to resolve."""
        context = RuleContext(db, now, self._settings, self._up_since)
        failure_rules.read_ahead_for(context)
        waiting_rules.read_ahead_for(context)
        unmatched = {(alert.kind, alert.subject): alert for alert in Alert.fetch(db, _OPEN)}
        wanted = []
        for alert in (alert for rule in RULES for alert in rule(context)):
            known = unmatched.pop((alert.kind, alert.subject), None)
            if known is None or (known.message, known.cards) != (alert.message, alert.cards):
                wanted.append(alert)
        return context, wanted, [*unmatched.values()]

    def _reconcile(self, tx: Tx) -> None:
        _, wanted, resolved = self._differences(tx.db, tx.now)
        for alert in wanted:
            raise_alert(tx, alert)
        for alert in resolved:
            resolve_alert(tx, alert.kind, alert.subject)
