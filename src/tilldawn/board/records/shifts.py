"""The record of a shift."""

from dataclasses import dataclass

from tilldawn.db import Record
from tilldawn.db.tables import board as tables


@dataclass(kw_only=True)
class Shift(Record):
    """A period of unattended work, with a deadline and an optional budget."""

    table = tables.shifts

    id: int = 0
    started_at: float
    started_by: str
    deadline: float
    budget_usd: float | None = None
    budget_tokens: int | None = None
    closing_at: float | None = None
    """When its runs were told to wrap up."""
    ended_at: float | None = None

    @property
    def has_budget(self) -> bool:
        return bool(self.budget_usd or self.budget_tokens)

    def is_open(self, now: float) -> bool:
        return self.closing_at is None and now < self.deadline
