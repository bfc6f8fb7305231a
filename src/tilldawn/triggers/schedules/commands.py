"""Adding, editing, running, pausing and removing schedules."""

from typing import Any

from tilldawn.board.cards.validation import CardValidator, ValidatedCard
from tilldawn.board.shifts.shifts import MAX_SHIFT
from tilldawn.core.clock import MINUTE
from tilldawn.core.errors import Conflict, Invalid
from tilldawn.core.principal import Principal
from tilldawn.journal import Tx
from tilldawn.triggers.changes import patched, patched_template
from tilldawn.triggers.schedules import occurrences
from tilldawn.triggers.schedules.cron import Cron, local_zone
from tilldawn.triggers.schedules.records import NewSchedule, RecurringShift, Schedule, ScheduleEdit
from tilldawn.triggers.trigger import TriggerState

MAX_SCHEDULES = 1000


async def prepare(
    validator: CardValidator, principal: Principal, request: NewSchedule, now: float
) -> Schedule:
    """Builds the schedule, and rejects now what would fail at the scheduled time."""
    cron = Cron.parse(request.cron, request.zone or local_zone(), now)
    schedule = Schedule(name=request.name or "shift", cron=cron.expression, zone=cron.zone.key)
    if request.card:
        [validated] = await validator.prepare(principal, [request.card])
        schedule.name, schedule.project = request.name or validated.card.title, validated.card.project
        schedule.template = request.card.model_dump(exclude_unset=True) | {"project": schedule.project}
        schedule.with_warnings(validated.warnings)
    if request.shift:
        principal.require_owner("schedule a shift")
        _check_length(request.shift, cron, now)
        schedule.shift = request.shift.model_dump()
    return schedule


def add(tx: Tx, schedule: Schedule, *, name_was_given: bool) -> Schedule:
    """A default name need not be unique."""
    if Schedule.count(tx.db) >= MAX_SCHEDULES:
        raise Conflict("too_many_schedules", f"The limit is {MAX_SCHEDULES:,} schedules. Remove one first.")
    if name_was_given:
        schedule.require_free_name(tx.db)
    schedule.next_at = schedule.times.first_after(tx.now)
    schedule.add(tx, cron=schedule.cron, zone=schedule.zone)
    return schedule


async def prepare_edit(
    validator: CardValidator, principal: Principal, seen: Schedule, request: ScheduleEdit, now: float
) -> Schedule:
    """Builds the schedule as the edit would leave it, and checks it like a new one."""
    if request.card if seen.shift else request.shift:
        makes = "starts shifts" if seen.shift else "makes cards"
        raise Invalid("invalid", f"Schedule {seen.id} {makes}, which cannot change. Add another schedule.")
    fields = patched(_definition(seen), request.changes | {"card": None, "shift": None})
    if seen.template:
        fields["card"] = patched_template(seen.template, request.card)
    if seen.shift:
        fields["shift"] = patched(seen.shift, request.shift.changes if request.shift else {})
    return await prepare(validator, seen.rights_for_edit(principal), NewSchedule.from_input(fields), now)


def edit(tx: Tx, seen: Schedule, draft: Schedule, *, name_was_given: bool) -> Schedule:
    """Stores `draft`, which was prepared from the schedule as it was `seen`."""
    schedule = _find_for_change(tx, seen.id)
    before, after = _definition(schedule), _definition(draft)
    _require_unedited(schedule, seen)
    if not (changed := {name for name in before if before[name] != after[name]}):
        return schedule
    schedule.name, schedule.cron, schedule.zone = draft.name, draft.cron, draft.zone
    schedule.template, schedule.shift = draft.template, draft.shift
    if "name" in changed and name_was_given:
        schedule.require_free_name(tx.db)
    schedule.take_ownership(tx)
    schedule.not_before = None  # the edit may have fixed a failure
    if changed & {"cron", "zone"} and schedule.state == TriggerState.ACTIVE:
        schedule.next_at = schedule.times.first_after(tx.now)
        schedule.clear_failures(tx)
    schedule.save_and_emit(tx, "edited", fields=sorted(changed))
    return schedule


def run_now(tx: Tx, seen: Schedule, validated: ValidatedCard | None) -> Schedule:
    """`validated` is the next card of the schedule as it was `seen`, unless it starts shifts."""
    schedule = _find_for_change(tx, seen.id)
    _require_unedited(schedule, seen)
    occurrences.run_now(tx, schedule, validated)
    return schedule


def pause(tx: Tx, schedule_id: int) -> Schedule:
    schedule = _find_for_change(tx, schedule_id)
    if schedule.state == TriggerState.ACTIVE:
        schedule.next_at = schedule.not_before = None
        schedule.pause(tx)
    return schedule


def resume(tx: Tx, schedule_id: int) -> Schedule:
    """Times that passed during the pause are not made up."""
    schedule = _find_for_change(tx, schedule_id)
    schedule.require_valid_token(tx.db)
    if schedule.state == TriggerState.PAUSED:
        schedule.next_at = schedule.times.first_after(tx.now)
        schedule.resume(tx)
    return schedule


def remove(tx: Tx, schedule_id: int) -> Schedule:
    schedule = _find_for_change(tx, schedule_id)
    schedule.save_and_emit(tx, "removed")
    schedule.clear_failures(tx)
    schedule.delete(tx.db)
    return schedule


def _find_for_change(tx: Tx, schedule_id: int) -> Schedule:
    schedule = Schedule.find(tx.db, tx.principal, schedule_id)
    if schedule.shift:
        tx.principal.require_owner("change a recurring shift")
    return schedule


def _definition(schedule: Schedule) -> dict[str, Any]:
    """The editable fields, under their names in the API."""
    fields = {name: getattr(schedule, name) for name in ("name", "cron", "zone", "shift")}
    return fields | {"card": schedule.template}


def _require_unedited(schedule: Schedule, seen: Schedule) -> None:
    if (_definition(schedule), schedule.projects) != (_definition(seen), seen.projects):
        raise Conflict("edited_meanwhile", f"Schedule {schedule.id} was edited meanwhile. Try again.")


def _check_length(shift: RecurringShift, cron: Cron, now: float) -> None:
    start = cron.first_after(now)
    try:
        length = shift.deadline(start, cron.zone) - start
    except ValueError:
        raise Invalid("bad_deadline", f"Invalid end {shift.until!r}. Write it like 07:00 or 8h.") from None
    if not MINUTE <= length <= MAX_SHIFT:
        raise Invalid("bad_deadline", "A recurring shift must last between a minute and 31 days.")
