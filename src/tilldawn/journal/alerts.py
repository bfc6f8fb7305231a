"""Alerts: one for each cause, open for as long as the cause lasts."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, bindparam, select

from tilldawn.db import Record
from tilldawn.db.tables.alerts import alerts
from tilldawn.journal import Tx

_OPEN = select(alerts).where(alerts.c.resolved_at.is_(None), alerts.c.kind == bindparam("kind"))
_ONE = _OPEN.where(alerts.c.subject == bindparam("subject"))
_SUBJECTS = {
    "watch_failing": "watch",
    "schedule": "schedule",
    "webhook_failing": "webhook",
    "issue_trigger_failing": "issue_trigger",
    "runner_gone": "runner",
    "runner_outdated": "runner",
}


@dataclass
class Alert(Record):
    """A problem that needs a person's attention."""

    table = alerts

    kind: str
    subject: str
    """What it is about, such as a cause or a watch; one alert is open per kind and subject."""
    message: str
    """What went wrong, and the next step."""
    project: str | None = None
    cards: list[int] = field(default_factory=list)
    id: int = 0
    raised_at: float = 0
    resolved_at: float | None = None

    @property
    def about(self) -> dict[str, Any]:
        """The trigger or runner that its subject names, if any."""
        return {_SUBJECTS[self.kind]: self.subject} if self.kind in _SUBJECTS else {}


def open_alerts(db: Connection, kind: str) -> list[Alert]:
    return Alert.fetch(db, _OPEN, {"kind": kind})


def raise_alert(tx: Tx, alert: Alert) -> None:
    """Raises it, or brings the open one up to date without raising it again."""
    if found := Alert.fetch(tx.db, _ONE, {"kind": alert.kind, "subject": alert.subject}):
        found[0].message, found[0].cards = alert.message, alert.cards
        found[0].save(tx.db)
        return
    alert.raised_at = tx.now
    alert.save(tx.db)
    tx.emit("alert.raised", alert.project, alert=alert.id, kind=alert.kind, message=alert.message)


def resolve_alert(tx: Tx, kind: str, subject: str) -> None:
    for alert in Alert.fetch(tx.db, _ONE, {"kind": kind, "subject": subject}):
        alert.resolved_at = tx.now
        alert.save(tx.db)
        tx.emit("alert.resolved", alert.project, alert=alert.id, kind=kind, message=alert.message)


def reconcile_alerts(tx: Tx, kind: str, wanted: Iterable[Alert], prefix: str = "") -> None:
    """Makes `wanted` the open alerts of this kind, among those whose subject begins with `prefix`."""
    subjects = set()
    for alert in wanted:
        subjects.add(alert.subject)
        raise_alert(tx, alert)
    for alert in open_alerts(tx.db, kind):
        if alert.subject.startswith(prefix) and alert.subject not in subjects:
            resolve_alert(tx, kind, alert.subject)
