"""Records each runner's presence from the relays' reports, and alerts when one is offline."""

from collections.abc import Container
from dataclasses import dataclass

from sqlalchemy import select

from tilldawn.board.records import KnownRunner
from tilldawn.board.runners import presence
from tilldawn.fleet.members import GONE, current
from tilldawn.fleet.pools import held_work
from tilldawn.journal import Tx
from tilldawn.journal.alerts import Alert, open_alerts, reconcile_alerts


@dataclass(frozen=True)
class ObservedPresence:
    """What this server's relays currently report about runners."""

    online: Container[str]
    """Includes runners with an open channel, which a relay reports only in its next batch."""
    sees_no_relay: bool
    """No relay is reachable."""
    is_settled: bool
    """No relay has come or gone recently, so no runner is still failing over."""

    def presence(self, name: str, before: str) -> str:
        if name in self.online:
            return "online"
        if self.sees_no_relay:
            return "unknown"
        return "offline" if self.is_settled or before == "offline" else "unknown"


def record(tx: Tx, seen: ObservedPresence) -> None:
    known = {runner.name: runner for runner in KnownRunner.fetch(tx.db, select(KnownRunner.table))}
    alerted = {alert.subject for alert in open_alerts(tx.db, GONE)}
    gone = []
    for name, pool in [(member.name, member.pool) for member in current(tx.db, tx.now) if member.key]:
        if (runner := known.get(name)) is None:
            continue  # it is just joining
        now = seen.presence(name, runner.presence)
        # A newcomer goes online with its hello, so that it is never shown without its slots and labels.
        if now != "online" or runner.slots:
            presence.set_presence(tx, runner, now)
        is_missed = not runner.draining and (now == "offline" or (now == "unknown" and name in alerted))
        if is_missed and (not pool or held_work(tx.db, name)):
            message = (
                f"The runner {name} is offline. Start it with `tilldawn runner up` on its machine, "
                f"or remove it with `tilldawn runner revoke {name}`."
            )
            gone.append(Alert(GONE, name, message))
    reconcile_alerts(tx, GONE, gone)
