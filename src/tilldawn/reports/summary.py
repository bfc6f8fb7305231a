"""The board at a glance, for `/api/status`."""

from sqlalchemy import Connection, func, select

from tilldawn.board.records import Halt
from tilldawn.board.shifts.shifts import current_shift
from tilldawn.core.fields import Model, Time
from tilldawn.core.principal import Principal
from tilldawn.db.tables.alerts import alerts
from tilldawn.db.tables.board import cards, halts


class Summary(Model):
    """Counts of cards and alerts, and what currently halts or limits starts."""

    states: dict[str, int]
    """The number of cards in each state."""
    open_alerts: int
    halts: list[str]
    shift_until: Time | None


def summary(db: Connection, principal: Principal) -> Summary:
    states = (
        select(cards.c.state, func.count()).where(principal.filter(cards.c.project)).group_by(cards.c.state)
    )
    raised = select(func.count()).where(alerts.c.resolved_at.is_(None), principal.filter(alerts.c.project))
    shift = current_shift(db)
    return Summary(
        states=dict(db.execute(states).all()),
        open_alerts=db.scalar(raised) or 0,
        halts=[halt.reason for halt in Halt.fetch(db, select(halts))],
        shift_until=shift.deadline if shift else None,
    )
