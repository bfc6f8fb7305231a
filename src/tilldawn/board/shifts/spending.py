"""The ledger: what each run has spent, by the shift and the day that it counts toward."""

from dataclasses import dataclass
from datetime import date

from sqlalchemy import Connection, select

from tilldawn.board.records import Card, Run, Shift
from tilldawn.db import Record
from tilldawn.db.tables.board import shifts, spending
from tilldawn.journal import Tx
from tilldawn.protocol.usage import Usage

NO_SHIFT = 0
LATEST_SHIFT = select(shifts).order_by(shifts.c.id.desc()).limit(1)


@dataclass
class Spending(Record):
    """One row of the ledger."""

    table = spending

    run: int
    shift: int
    day: str
    """The server's local date."""
    tokens: int = 0
    usd: float = 0


def latest_shift(db: Connection) -> Shift | None:
    return next(iter(Shift.fetch_remembered(db, LATEST_SHIFT)), None)


def record(tx: Tx, card: Card, run: Run, usage: Usage) -> bool:
    """Takes a run's new total, and returns whether it has changed. The caller saves the run."""
    if usage.tokens is None or usage == Usage.model_validate(run, from_attributes=True):
        return False
    shift = latest_shift(tx.db)
    counts = shift and (shift.ended_at is None or (shift.has_budget and card.released_from != shift.id))
    key = run.id, shift.id if shift and counts else NO_SHIFT, date.fromtimestamp(tx.now).isoformat()
    entry = Spending.get(tx.db, *key) or Spending(*key)
    entry.tokens += usage.tokens - (run.tokens or 0)
    entry.usd += (usage.cost_usd or 0) - (run.cost_usd or 0)
    entry.save(tx.db)
    run.tokens, run.cost_usd, run.is_estimate = usage.tokens, usage.cost_usd, usage.is_estimate
    return True


def release_if_shift_is_over(tx: Tx, card: Card) -> None:
    """From now on the budget of the latest shift no longer applies to the card. The caller saves it."""
    shift = latest_shift(tx.db)
    if shift and shift.has_budget and not shift.is_open(tx.now):
        card.released_from = shift.id
