"""Budgets in dollars and tokens, for a shift and for each day."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, func, or_, select

from tilldawn.board.commands import stop_all
from tilldawn.board.holds import set_halt
from tilldawn.board.shifts import current_shift
from tilldawn.config import Settings
from tilldawn.db.tables.board import runners, runs
from tilldawn.health.alerts import Alert, reconcile_alerts
from tilldawn.journal import Tx

WARN_AT = 0.8
PRICED_FROM = 1000
"""The latest runs."""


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


def allowance(tx: Tx, settings: Settings, agent: str) -> float | None:
    """The dollars that one run may spend before it stops itself."""
    left = [
        budget.limit - budget.spent for budget in budgets(tx.db, tx.now, settings) if budget.unit == "usd"
    ]
    if not left:
        return None
    # Until the agent has a price, nothing can be told of its open runs, so each gets only its share.
    slots = 1 if agent in _prices(tx.db) else tx.db.scalar(select(func.sum(runners.c.slots))) or 1
    return max(min(left) / slots, 0.000001)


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
    unpriced = func.sum(runs.c.tokens).filter(runs.c.cost_usd.is_(None))
    query = select(runs.c.agent, func.sum(runs.c.cost_usd), func.sum(runs.c.tokens), unpriced)
    query = query.where(or_(runs.c.ended_at >= since, runs.c.ended_at.is_(None))).group_by(runs.c.agent)
    found, prices = db.execute(query).all(), _prices(db)
    dollars = sum((cost or 0) + float(open_ or 0) * prices.get(agent, 0) for agent, cost, _, open_ in found)
    return dollars, sum(float(tokens or 0) for _, _, tokens, _ in found)


def _prices(db: Connection) -> dict[str, float]:
    """Dollars a token, for each agent that has lately named a cost."""
    lately = runs.c.id > select(func.max(runs.c.id) - PRICED_FROM).scalar_subquery()
    query = select(runs.c.agent, func.sum(runs.c.cost_usd), func.sum(runs.c.tokens))
    query = query.where(lately, runs.c.cost_usd.is_not(None), runs.c.tokens > 0).group_by(runs.c.agent)
    return {agent: cost / float(tokens) for agent, cost, tokens in db.execute(query)}
