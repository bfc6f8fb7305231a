"""The requests that add and edit a schedule, and the stored record."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self
from zoneinfo import ZoneInfo

from pydantic import model_validator

from tilldawn.core.clock import parse_deadline
from tilldawn.core.fields import Deadline, Model, Name
from tilldawn.db.tables.schedules import schedules
from tilldawn.options.models import Dollars, NewCard, Tokens
from tilldawn.triggers.changes import CardChanges, PartialUpdate
from tilldawn.triggers.schedules.cron import Cron
from tilldawn.triggers.trigger import EDIT_TO_TAKE_OVER, Trigger


class RecurringShift(Model):
    """The deadline and budget of each shift that a schedule starts."""

    until: Deadline
    """A time of day in the schedule's zone, or a duration from the scheduled time."""
    budget_usd: Dollars | None = None
    budget_tokens: Tokens | None = None

    @model_validator(mode="after")
    def _reject_date(self) -> Self:
        if re.match(r"\s*\d{4}-", str(self.until)):
            raise ValueError("a date comes only once; write until like 07:00 or 8h")
        return self

    def deadline(self, start: float, zone: ZoneInfo) -> float:
        return parse_deadline(self.until, start, zone)


class NewSchedule(Model):
    """A request to create a card, or start a shift, at each time of a cron expression."""

    name: Name | None = None
    cron: Name
    zone: Name | None = None
    """Such as Europe/Berlin; by default the server's."""
    card: NewCard | None = None
    shift: RecurringShift | None = None

    @model_validator(mode="after")
    def _require_card_or_shift(self) -> Self:
        if (self.card is None) == (self.shift is None):
            raise ValueError("give either a card or a shift")
        if self.card and self.card.key:
            raise ValueError("a scheduled card cannot have a key, since only the first would be made")
        return self


class ShiftChanges(PartialUpdate, RecurringShift):
    """The fields of a recurring shift to change."""

    until: Deadline = ""


class ScheduleEdit(PartialUpdate):
    """A partial update of a schedule. Only the given fields change, within `card` and `shift` too."""

    name: Name = ""
    cron: Name = ""
    zone: Name = ""
    card: CardChanges | None = None
    shift: ShiftChanges | None = None


class OccurrenceResult(StrEnum):
    """The outcome of one scheduled time."""

    MADE = "made"
    MADE_UP = "made_up"
    SKIPPED = "skipped"
    MISSED = "missed"
    FAILED = "failed"


@dataclass(kw_only=True)
class Schedule(Trigger):
    """A trigger that fires at the times of a cron expression."""

    table = schedules
    kind = alert_kind = "schedule"
    revoked_message = EDIT_TO_TAKE_OVER

    cron: str
    zone: str
    shift: dict[str, Any] | None = None
    """Set instead of `project` and `template` if it starts shifts, which cover all projects."""

    next_at: float | None = None
    """The first scheduled time that has not been handled. None while paused."""
    not_before: float | None = None
    """When that time is retried."""
    last_at: float | None = None
    last_result: str | None = None
    last_detail: str | None = None

    @property
    def times(self) -> Cron:
        return Cron(self.cron, ZoneInfo(self.zone))
