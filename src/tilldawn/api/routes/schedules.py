"""Routes under /api/schedules."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter

from tilldawn.api.common import DEFAULT_LIMIT, After, Caller, Core, Empty, Limit, Page, PathId
from tilldawn.api.page_size import page_of_triggers
from tilldawn.core.fields import Model, Time
from tilldawn.core.principal import Principal
from tilldawn.journal import Tx
from tilldawn.triggers.schedules import commands
from tilldawn.triggers.schedules.records import (
    NewSchedule,
    OccurrenceResult,
    RecurringShift,
    Schedule,
    ScheduleEdit,
)
from tilldawn.triggers.trigger import TriggerState


class ScheduleView(Model):
    """A schedule with its next time and its last result."""

    id: int
    name: str
    project: str | None
    cron: str
    zone: str
    in_words: str
    paused: bool
    limited: bool
    """Whether its cards have only a limited token's rights."""
    failures: int
    next_at: Time | None
    """When it next tries: a scheduled time, or the retry of one. Null while paused."""
    not_before: Time | None
    """When a due time is retried."""
    template: dict[str, Any] | None
    """The fields of the cards that it makes."""
    shift: RecurringShift | None
    created_at: Time
    created_by: str
    last_at: Time | None
    last_result: OccurrenceResult | None
    last_detail: str | None
    last_card: int | None
    result_card: int | None
    """The card that the last result is about. A failure has none."""
    warnings: list[str]
    """About its cards. Only the answer to adding it has any."""

    @classmethod
    def of(cls, schedule: Schedule) -> "ScheduleView":
        derived = {
            "in_words": schedule.times.in_words(),
            "paused": schedule.state == TriggerState.PAUSED,
            "next_at": schedule.not_before or schedule.next_at,
            "result_card": None if schedule.last_result == OccurrenceResult.FAILED else schedule.last_card,
        }
        return cls.model_validate(schedule.fields_of(cls) | derived)


def routes(core: Core) -> APIRouter:
    router = APIRouter(prefix="/api/schedules", tags=["schedules"])
    journal = core.journal

    async def find(principal: Principal, schedule_id: int) -> Schedule:
        return await journal.read(lambda db: Schedule.find(db, principal, schedule_id))

    async def change(principal: Principal, job: Callable[[Tx], Schedule]) -> ScheduleView:
        return await journal.write(lambda tx: ScheduleView.of(job(tx)), principal)

    @router.post("")
    async def add_schedule(principal: Caller, body: NewSchedule) -> ScheduleView:
        schedule = await commands.prepare(core.validator, principal, body, core.clock.now())
        return await change(principal, lambda tx: commands.add(tx, schedule, name_was_given=bool(body.name)))

    @router.get("")
    async def list_schedules(
        principal: Caller, limit: Limit = DEFAULT_LIMIT, after: After = 0
    ) -> Page[ScheduleView]:
        return await journal.read(
            lambda db: page_of_triggers(
                db, Schedule, principal, after, limit, lambda found: [*map(ScheduleView.of, found)]
            )
        )

    @router.get("/{schedule_id}")
    async def get_schedule(principal: Caller, schedule_id: PathId) -> ScheduleView:
        return ScheduleView.of(await find(principal, schedule_id))

    @router.patch("/{schedule_id}")
    async def edit_schedule(principal: Caller, schedule_id: PathId, body: ScheduleEdit) -> ScheduleView:
        seen = await find(principal, schedule_id)
        draft = await commands.prepare_edit(core.validator, principal, seen, body, core.clock.now())
        return await change(
            principal, lambda tx: commands.edit(tx, seen, draft, name_was_given=bool(body.name))
        )

    @router.post("/{schedule_id}/run")
    async def run_schedule(principal: Caller, schedule_id: PathId, body: Empty | None = None) -> ScheduleView:
        """Makes its card, or starts its shift, now."""
        seen = await find(principal, schedule_id)
        if not seen.limited:
            principal.require_owner("run a schedule that has the owner's rights")
        validated = await seen.validate_card(core.validator) if seen.template else None
        return await change(principal, lambda tx: commands.run_now(tx, seen, validated))

    @router.post("/{schedule_id}/pause")
    async def pause_schedule(
        principal: Caller, schedule_id: PathId, body: Empty | None = None
    ) -> ScheduleView:
        return await change(principal, lambda tx: commands.pause(tx, schedule_id))

    @router.post("/{schedule_id}/resume")
    async def resume_schedule(
        principal: Caller, schedule_id: PathId, body: Empty | None = None
    ) -> ScheduleView:
        return await change(principal, lambda tx: commands.resume(tx, schedule_id))

    @router.delete("/{schedule_id}")
    async def remove_schedule(principal: Caller, schedule_id: PathId) -> ScheduleView:
        return await change(principal, lambda tx: commands.remove(tx, schedule_id))

    return router
