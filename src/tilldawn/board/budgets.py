"""Budgets in dollars and tokens, for a shift and for each day."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, func, or_, select

from tilldawn.board.commands import stop_all
from tilldawn.board.holds import set_halt
from tilldawn.board.shifts import current_shift
from tilldawn.config import Settings
from tilldawn.db.tables.board import runs
from tilldawn.health.alerts import Alert, reconcile_alerts
from tilldawn.journal import Tx

WARN_AT = 0.8


@dataclass(frozen=True)
class Budget:
    name: str
    period: str
    """Tells one shift or day from the next."""
    unit: str
    limit: float
    spent: float

    @property
    def share(self) -> float:
        return self.spent / self.limit

    def __str__(self) -> str:
        if self.unit == "usd":
            return f"${self.spent:,.2f} of ${self.limit:,.2f}"
        return f"{self.spent:,.0f} of {self.limit:,.0f} tokens"


def budgets(db: Connection, now: float, settings: Settings) -> list[Budget]:
    """Those in force."""
    midnight = datetime.fromtimestamp(now).replace(hour=0, minute=0, second=0, microsecond=0)
    daily = settings.budget
    periods = [("daily", str(midnight.date()), midnight.timestamp(), daily.daily_usd, daily.daily_tokens)]
    if shift := current_shift(db):
        periods.append(("shift", str(shift.id), shift.started_at, shift.budget_usd, shift.budget_tokens))
    found = []
    for name, period, since, usd, tokens in periods:
        if usd or tokens:
            limits = zip(("usd", "tokens"), (usd, tokens), _spent(db, since), strict=True)
            found += [Budget(name, period, unit, limit, spent) for unit, limit, spent in limits if limit]
    return found


def dollars_left(tx: Tx, settings: Settings) -> float | None:
    left = [
        budget.limit - budget.spent for budget in budgets(tx.db, tx.now, settings) if budget.unit == "usd"
    ]
    return max(min(left), 0.000001) if left else None


def enforce(tx: Tx, settings: Settings) -> None:
    """Warns at 80%. At 100% it stops the runs, with their work saved, and starts no more."""
    in_force = budgets(tx.db, tx.now, settings)
    spent = next((budget for budget in in_force if budget.share >= 1), None)
    set_halt(tx, "budget", "waiting: a budget is spent" if spent else None)
    reconcile_alerts(tx, "budget", [_alert(budget) for budget in in_force if budget.share >= WARN_AT])
    if spent:
        stop_all(tx, "budget")


def _alert(budget: Budget) -> Alert:
    if budget.share < 1:
        level, message = (
            "warning",
            f"The {budget.name} budget is {budget.share:.0%} spent: {budget}. At 100%, runs stop.",
        )
    else:
        way_on = (
            "end the shift and start another"
            if budget.name == "shift"
            else "wait for midnight or raise [budget]"
        )
        level = "spent"
        message = f"The {budget.name} budget is spent: {budget}. "
        message += f"Runs were stopped, with their work saved. To go on, {way_on}."
    return Alert("budget", f"{budget.name} {budget.period} {budget.unit} {level}", message)


def _spent(db: Connection, since: float) -> tuple[float, float]:
    """A program names its cost only at the end; until then a run is priced like its agent's others."""
    query = select(
        func.coalesce(func.sum(runs.c.cost_usd), 0),
        func.coalesce(func.sum(runs.c.tokens), 0),
        func.coalesce(func.sum(runs.c.tokens).filter(runs.c.cost_usd.is_not(None)), 0),
    ).where(or_(runs.c.ended_at >= since, runs.c.ended_at.is_(None)))
    dollars = tokens = 0.0
    for cost, used, priced in db.execute(query.group_by(runs.c.agent)):
        dollars += float(cost) * (float(used) / float(priced) if priced else 1)
        tokens += float(used)
    return dollars, tokens
