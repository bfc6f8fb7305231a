"""What a person can say about a schedule, and what is remembered of it."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self
from zoneinfo import ZoneInfo

from pydantic import model_validator
from sqlalchemy import Connection

from tilldawn.core.clock import parse_deadline
from tilldawn.core.errors import NotFound
from tilldawn.core.fields import Deadline, Model, Name
from tilldawn.core.principal import Principal
from tilldawn.db import Record
from tilldawn.db.tables.schedules import schedules
from tilldawn.options.models import Dollars, NewCard, Tokens
from tilldawn.triggers.schedules.cron import Cron


class RecurringShift(Model):
    until: Deadline
    """A time of day in the schedule's zone, or a duration from the scheduled time."""
    budget_usd: Dollars | None = None
    budget_tokens: Tokens | None = None

    @model_validator(mode="after")
    def _recurs(self) -> Self:
        if re.match(r"\s*\d{4}-", str(self.until)):
            raise ValueError("a date comes only once; write until like 07:00 or 8h")
        return self

    def deadline(self, start: float, zone: ZoneInfo) -> float:
        return parse_deadline(self.until, start, zone)


class NewSchedule(Model):
    name: Name | None = None
    cron: Name
    zone: Name | None = None
    """Such as Europe/Berlin; by default the server's."""
    card: NewCard | None = None
    shift: RecurringShift | None = None

    @model_validator(mode="after")
    def _one_thing_recurs(self) -> Self:
        if (self.card is None) == (self.shift is None):
            raise ValueError("give either a card or a shift")
        if self.card and self.card.key:
            raise ValueError("a scheduled card cannot have a key, since only the first would be made")
        return self


class OccurrenceResult(StrEnum):
    """What became of a scheduled time."""

    MADE = "made"
    MADE_UP = "made_up"
    SKIPPED = "skipped"
    MISSED = "missed"
    FAILED = "failed"


@dataclass(kw_only=True)
class Schedule(Record):
    table = schedules

    id: int = 0
    name: str
    project: str | None = None
    """None for a shift, which covers all projects."""
    cron: str
    zone: str
    template: dict[str, Any] | None = None
    """Only the card's fields that were given, so that the project's defaults apply afresh each time."""
    shift: dict[str, Any] | None = None

    created_at: float = 0
    created_by: str = ""
    projects: list[str] | None = None
    """The projects that its creator may use."""
    token_digest: str | None = None
    """Of its creator's named token, with which its rights end."""

    next_at: float | None = None
    """The first time that has not been dealt with. None: paused."""
    not_before: float | None = None
    """When that time is tried again."""
    failures: int = 0
    last_at: float | None = None
    last_result: str | None = None
    last_detail: str | None = None
    last_card: int | None = None

    @classmethod
    def find(cls, db: Connection, principal: Principal, schedule_id: int) -> "Schedule":
        schedule = cls.get(db, schedule_id)
        if schedule is None or not principal.sees(schedule.project):
            raise NotFound(
                "unknown_schedule", f"There is no schedule {schedule_id}. `tilldawn schedule ls` lists them."
            )
        return schedule

    @property
    def times(self) -> Cron:
        return Cron(self.cron, ZoneInfo(self.zone))

    @property
    def principal(self) -> Principal:
        """Its creator's rights, under its own name."""
        return Principal(f"schedule {self.name}", None if self.projects is None else frozenset(self.projects))
