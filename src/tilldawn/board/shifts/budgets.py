"""Budgets in dollars and tokens, for a shift and for each day.

Each run of an agent reserves a share of what is left, and its runner stops it at that allowance.
"""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

from pydantic import ConfigDict
from sqlalchemy import ColumnElement, Connection, Row, func, select

from tilldawn.board.cards.commands import live_cards, request_stop
from tilldawn.board.records import Card, Run, Shift
from tilldawn.board.scheduling.holds import set_halt
from tilldawn.board.shifts.spending import latest_shift
from tilldawn.board.states import LIVE, State
from tilldawn.config import Settings
from tilldawn.db import Record
from tilldawn.db.tables.board import cards, reservations, runners, runs, spending
from tilldawn.journal import Tx
from tilldawn.journal.alerts import Alert, reconcile_alerts
from tilldawn.protocol.usage import Allowance

WARN_AT = 0.8
MAX_SHARES = 16
"""A budget is cut into no more parts than this, or each run in a large fleet would stop at once."""
HALT = "budget"
SPENT = "waiting: a budget is spent"
_ROUNDING = 1e-9

_RESERVED = (
    select(reservations, runs.c.ended_at, runs.c.agent, cards.c.released_from)
    .add_columns(runs.c.cost_usd.label("used_usd"), runs.c.tokens.label("used_tokens"))
    .join(runs, runs.c.id == reservations.c.run)
    .join(cards, cards.c.id == runs.c.card)
)
_SLOTS = select(func.sum(runners.c.slots)).where(runners.c.presence == "online")


@dataclass
class Reservation(Record):
    """A run's allowance. That of a lost run stays reserved until its runner says what it has spent."""

    table = reservations

    run: int
    usd: float | None = None
    tokens: float | None = None

    @property
    def allowance(self) -> Allowance:
        return Allowance(usd=self.usd, tokens=self.tokens)


@dataclass(frozen=True)
class Budget:
    """One spending limit, in dollars or tokens, and how much of it is spent and reserved."""

    __pydantic_config__ = ConfigDict(json_schema_serialization_defaults_required=True)

    name: Literal["daily", "shift"]
    period: str
    """The shift's id, or the date."""
    unit: Literal["usd", "tokens"] = "usd"
    limit: float = 0
    spent: float = 0
    reserved: float = 0
    """What open and lost runs may still spend."""
    lost: float = 0
    """The part of `reserved` that belongs to lost runs."""
    is_estimate: bool = False
    is_over: bool = False
    """Its shift has ended, and it applies only to the cards that were open then."""

    @property
    def is_spent(self) -> bool:
        return self.limit - self.spent <= _ROUNDING

    @property
    def free(self) -> float:
        free = self.limit - self.spent - self.reserved
        return free if free > _ROUNDING else 0

    @property
    def is_blocked_by_lost_runs(self) -> bool:
        return not self.is_spent and not self.free and self.reserved - self.lost <= _ROUNDING

    @property
    def hint(self) -> str:
        if self.name == "daily":
            return "wait for midnight or raise [budget]"
        return "start a new shift, or release a card with `tilldawn resume ID --over-budget`"

    def covers(self, released_from: int | None) -> bool:
        """Whether it applies to a card with this `released_from`."""
        return self.name == "daily" or self.period != str(released_from)

    def __str__(self) -> str:
        if self.unit == "usd":
            return f"${self.spent:,.2f}{' (estimated)' * self.is_estimate} of ${self.limit:,.2f}"
        return f"{self.spent:,.0f} of {self.limit:,.0f} tokens"


def budgets(db: Connection, now: float, settings: Settings, shift: Shift | None = None) -> list[Budget]:
    """The budgets in force. `shift` is the latest one, if the caller has it at hand."""
    found, daily = [], settings.budget
    if daily.daily_usd or daily.daily_tokens:
        midnight = datetime.fromtimestamp(now).replace(hour=0, minute=0, second=0, microsecond=0)
        day = Budget("daily", str(midnight.date()))
        limits = daily.daily_usd, daily.daily_tokens
        found += _measure(db, day, limits, spending.c.day == day.period, midnight.timestamp())
    shift = shift or latest_shift(db)
    if shift and shift.has_budget and (shift.ended_at is None or _has_cards(db, shift)):
        of_shift = Budget("shift", str(shift.id), is_over=not shift.is_open(now))
        limits = shift.budget_usd, shift.budget_tokens
        found += _measure(db, of_shift, limits, spending.c.shift == shift.id, shift.started_at)
    return found


def why_waiting(in_force: list[Budget], card: Card) -> str | None:
    """Why the card cannot start, if a budget is in its way."""
    covering = [budget for budget in in_force if budget.covers(card.released_from)]
    for budget in (budget for budget in covering if budget.is_spent):
        if not budget.is_over:
            return SPENT
        hint = "Start a new shift, or run `tilldawn resume ID --over-budget`"
        return f"waiting: the budget of shift {budget.period} is spent ({budget}). {hint}"
    if card.may_spend and any(budget.is_blocked_by_lost_runs for budget in covering):
        return "waiting: the rest of the budget is reserved by a lost run, until its runner is back"
    if card.may_spend and not all(budget.free for budget in covering):
        return "waiting: the rest of the budget is reserved by other runs"
    return None


def reserve(tx: Tx, in_force: list[Budget], card: Card, run: Run, free_slots: int) -> list[Budget]:
    """Gives a new run its share. Returns the budgets as they are after that."""
    covering = [budget for budget in in_force if budget.covers(card.released_from)]
    if not covering or not (card.options.reviewer or (card.options.agent and card.needs_agent)):
        return in_force
    # Each restart wastes a model request, so a card that has used up its share gets twice as much.
    last = Run.latest(tx.db, card, runs.c.id < run.id)
    again = {"usd": last.cost_usd, "tokens": last.tokens} if last and last.stop == "allowance" else {}
    shares: dict[str, float] = {}
    for budget in covering:
        doubled = min(budget.free, 2 * (again.get(budget.unit) or 0))
        share = max(budget.free / min(free_slots, MAX_SHARES), doubled)
        shares[budget.unit] = min(share, shares.get(budget.unit, share))
    Reservation(run.id, **shares).save(tx.db)
    return [
        replace(budget, reserved=budget.reserved + shares[budget.unit]) if budget in covering else budget
        for budget in in_force
    ]


def unreserve(tx: Tx, run: Run) -> None:
    Reservation(run.id).delete(tx.db)


def enforce(tx: Tx, settings: Settings) -> None:
    """Warns at 80%. At 100% it stops the runs, with their work saved."""
    in_force = budgets(tx.db, tx.now, settings)
    spent = [budget for budget in in_force if budget.is_spent]
    set_halt(tx, HALT, SPENT if any(not budget.is_over for budget in spent) else None)
    alerts = [_alert(budget) for budget in in_force if budget.spent >= WARN_AT * budget.limit]
    alerts += [_lost_alert(budget) for budget in in_force if budget.is_blocked_by_lost_runs]
    reconcile_alerts(tx, "budget", [*alerts, *_unpriced(tx, in_force)])
    for budget in in_force:
        live = [card for card in live_cards(tx.db) if budget.covers(card.released_from)]
        for card in live if budget.is_spent else ():
            request_stop(tx, card, "budget")
        if not budget.is_spent:
            _lower_allowances(tx, budget, [card for card in live if card.may_spend])


def _lower_allowances(tx: Tx, budget: Budget, live: list[Card]) -> None:
    """Lowers allowances to what is left: a budget may be newer than a run, or another run has overshot."""
    reserved = {row.run: row for row in tx.db.execute(_RESERVED) if row._mapping[budget.unit] is not None}
    left = budget.limit - budget.spent
    wanted = {card.run: _remaining(reserved[card.run], budget) for card in live if card.run in reserved}
    lost = budget.reserved - sum(wanted.values())
    if unlimited := [card.run for card in live if card.run not in reserved]:
        wanted |= dict.fromkeys(unlimited, left / min(MAX_SHARES, tx.db.scalar(_SLOTS) or 1))
    elif budget.reserved <= left + _ROUNDING:
        return
    scale = min(1, max(0, left - max(0, lost)) / (sum(wanted.values()) or 1))
    for card in live:
        run = Run.get(tx.db, card.run)
        assert run
        reservation = Reservation.get(tx.db, run.id) or Reservation(run.id)
        allowance = ((run.cost_usd if budget.unit == "usd" else run.tokens) or 0) + wanted[run.id] * scale
        if allowance < (getattr(reservation, budget.unit) or float("inf")) - _ROUNDING:
            setattr(reservation, budget.unit, max(allowance, _ROUNDING))
            reservation.save(tx.db)
            tx.emit("run.limited", card.project, card.id, run=run.id, **{budget.unit: allowance})


def _measure(
    db: Connection,
    budget: Budget,
    limits: tuple[float | None, float | None],
    counted: ColumnElement[bool],
    since: float,
) -> list[Budget]:
    """Fills in a budget for each unit that has a limit."""
    totals = func.sum(spending.c.usd), func.sum(spending.c.tokens), func.count().filter(runs.c.is_estimate)
    usd, tokens, estimates = db.execute(select(*totals).join_from(spending, runs).where(counted)).one()
    rows = db.execute(_RESERVED.where(func.coalesce(runs.c.ended_at, since) >= since)).all()
    rows = [row for row in rows if budget.covers(row.released_from)]
    found = [
        replace(budget, unit="usd", limit=limits[0] or 0, spent=usd or 0, is_estimate=bool(estimates)),
        replace(budget, unit="tokens", limit=limits[1] or 0, spent=float(tokens or 0)),
    ]
    return [
        replace(
            each,
            reserved=sum(_remaining(row, each) for row in rows),
            lost=sum(_remaining(row, each) for row in rows if row.ended_at),
        )
        for each in found
        if each.limit
    ]


def _remaining(row: Row[Any], budget: Budget) -> float:
    return float(max(0, (row._mapping[budget.unit] or 0) - (row._mapping[f"used_{budget.unit}"] or 0)))


def _has_cards(db: Connection, shift: Shift) -> bool:
    """Whether a card that the shift's budget applies to could start or is running."""
    is_bound = cards.c.state.in_([State.READY, *LIVE]), cards.c.released_from.is_distinct_from(shift.id)
    return db.scalar(select(cards.c.id).where(*is_bound).limit(1)) is not None


def _unpriced(tx: Tx, in_force: list[Budget]) -> list[Alert]:
    if {budget.unit for budget in in_force} != {"usd"}:
        return []
    unpriced = runs.c.tokens > 0, runs.c.cost_usd.is_(None), runs.c.ended_at.is_(None)
    return [
        Alert(
            "budget",
            f"{agent} unpriced",
            f"The model that {agent} is using has no price, so the dollar budget does not count it.\n"
            "Set a token budget too, or upgrade the package genai-prices.",
        )
        for agent in tx.db.scalars(select(runs.c.agent).where(*unpriced).distinct())
    ]


def _alert(budget: Budget) -> Alert:
    subject = f"{budget.name} {budget.period} {budget.unit}"
    if not budget.is_spent:
        message = f"The {budget.name} budget is {budget.spent / budget.limit:.0%} spent: {budget}."
        return Alert("budget", f"{subject} warning", f"{message} At 100%, runs stop.")
    message = f"The {budget.name} budget is spent: {budget}. Runs were stopped, with their work saved."
    return Alert("budget", f"{subject} spent", f"{message} To go on, {budget.hint}.")


def _lost_alert(budget: Budget) -> Alert:
    return Alert(
        "budget",
        f"{budget.name} {budget.period} {budget.unit} lost",
        f"No agent can start: the rest of the {budget.name} budget is reserved by a run whose runner was "
        f"lost, and which may have spent it.\nBring that runner back, {budget.hint}.",
    )
