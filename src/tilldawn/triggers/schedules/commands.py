"""Adding, pausing, resuming and removing schedules."""

from sqlalchemy import func, select

from tilldawn.board.cards.validation import CardValidator
from tilldawn.board.shifts.shifts import MAX_SHIFT
from tilldawn.core.clock import MINUTE
from tilldawn.core.errors import Conflict, Invalid
from tilldawn.core.principal import Principal
from tilldawn.db.tables.schedules import schedules
from tilldawn.journal import Tx
from tilldawn.triggers.schedules.cron import Cron, local_zone
from tilldawn.triggers.schedules.records import NewSchedule, RecurringShift, Schedule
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
    if request.shift:
        principal.require_owner("schedule a shift")
        _check_length(request.shift, cron, now)
        schedule.shift = request.shift.model_dump()
    return schedule


def add(tx: Tx, schedule: Schedule, *, name_was_given: bool) -> Schedule:
    """A default name need not be unique."""
    if tx.db.execute(select(func.count()).select_from(schedules)).scalar_one() >= MAX_SCHEDULES:
        raise Conflict("too_many_schedules", f"The limit is {MAX_SCHEDULES:,} schedules. Remove one first.")
    if name_was_given:
        schedule.require_free_name(tx.db)
    schedule.next_at = schedule.times.first_after(tx.now)
    schedule.add(tx, cron=schedule.cron, zone=schedule.zone)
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


def _check_length(shift: RecurringShift, cron: Cron, now: float) -> None:
    start = cron.first_after(now)
    try:
        length = shift.deadline(start, cron.zone) - start
    except ValueError:
        raise Invalid("bad_deadline", f"Invalid end {shift.until!r}. Write it like 07:00 or 8h.") from None
    if not MINUTE <= length <= MAX_SHIFT:
        raise Invalid("bad_deadline", "A recurring shift must last between a minute and 31 days.")
