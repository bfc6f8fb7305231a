"""What people do to schedules."""

from sqlalchemy import Connection, func, select

from tilldawn.board.cards import dependencies
from tilldawn.board.cards.validation import CardValidator
from tilldawn.board.shifts.shifts import MAX_SHIFT
from tilldawn.core.clock import MINUTE
from tilldawn.core.errors import Conflict, Invalid
from tilldawn.core.principal import Principal
from tilldawn.db.tables.schedules import schedules
from tilldawn.journal import Tx
from tilldawn.journal.alerts import resolve_alert
from tilldawn.triggers.ownership import is_revoked, sponsor
from tilldawn.triggers.schedules.cron import Cron, local_zone
from tilldawn.triggers.schedules.records import NewSchedule, RecurringShift, Schedule

MAX_SCHEDULES = 1000
ALERT = "schedule"


async def prepare(validator: CardValidator, principal: Principal, asked: NewSchedule, now: float) -> Schedule:
    """Refuses now what would fail at the scheduled time."""
    cron = Cron.parse(asked.cron, asked.zone or local_zone(), now)
    schedule = Schedule(name=asked.name or "shift", cron=cron.expression, zone=cron.zone.key)
    if asked.card:
        (prepared,) = await validator.prepare(principal, [asked.card])
        schedule.name, schedule.project = asked.name or prepared.card.title, prepared.card.project
        schedule.template = asked.card.model_dump(exclude_unset=True) | {"project": schedule.project}
    if asked.shift:
        principal.require_owner("schedule a shift")
        _check_length(asked.shift, cron, now)
        schedule.shift = asked.shift.model_dump()
    return schedule


def add(tx: Tx, schedule: Schedule, name: str | None) -> Schedule:
    """`name` is the one that was asked for, if any."""
    if tx.db.execute(select(func.count()).select_from(schedules)).scalar_one() >= MAX_SCHEDULES:
        raise Conflict("too_many_schedules", f"The limit is {MAX_SCHEDULES:,} schedules. Remove one first.")
    if name:
        _require_free_name(tx, name, schedule.project)
    dependencies.require_known(tx, (schedule.template or {}).get("after", []))
    schedule.created_at, schedule.created_by = tx.now, tx.principal.actor
    schedule.projects = None if tx.principal.projects is None else sorted(tx.principal.projects)
    schedule.token_digest = sponsor(tx)
    schedule.next_at = schedule.times.first_after(tx.now)
    schedule.save(tx.db)
    _emit(tx, "schedule.added", schedule, cron=schedule.cron, zone=schedule.zone)
    return schedule


def pause(tx: Tx, schedule_id: int) -> Schedule:
    schedule = _for_change(tx, schedule_id)
    if schedule.next_at is not None:
        schedule.next_at, schedule.not_before, schedule.failures = None, None, 0
        schedule.save(tx.db)
        _emit(tx, "schedule.paused", schedule)
    resolve_alert(tx, ALERT, str(schedule.id))
    return schedule


def resume(tx: Tx, schedule_id: int) -> Schedule:
    """Times that passed during the pause are not made up."""
    schedule = _for_change(tx, schedule_id)
    require_rights(tx.db, schedule)
    if schedule.next_at is None:
        schedule.next_at = schedule.times.first_after(tx.now)
        schedule.save(tx.db)
        _emit(tx, "schedule.resumed", schedule)
    return schedule


def remove(tx: Tx, schedule_id: int) -> Schedule:
    schedule = _for_change(tx, schedule_id)
    schedule.delete(tx.db)
    _emit(tx, "schedule.removed", schedule)
    resolve_alert(tx, ALERT, str(schedule.id))
    return schedule


def require_rights(db: Connection, schedule: Schedule) -> None:
    if is_revoked(db, schedule.token_digest):
        raise Conflict(
            "creator_revoked",
            f"The token {schedule.created_by!r} that added it is revoked. Remove it, and add it again.",
        )


def _require_free_name(tx: Tx, name: str, project: str | None) -> None:
    namesakes = select(schedules.c.id).where(schedules.c.name == name, schedules.c.project == project)
    if taken := tx.db.scalar(namesakes):
        raise Conflict(
            "name_taken", f"Schedule {taken} is named {name!r}. Remove it, or choose another name."
        )


def _for_change(tx: Tx, schedule_id: int) -> Schedule:
    schedule = Schedule.find(tx.db, tx.principal, schedule_id)
    if schedule.shift:
        tx.principal.require_owner("change a recurring shift")
    return schedule


def _check_length(shift: RecurringShift, cron: Cron, now: float) -> None:
    start = cron.first_after(now)
    try:
        length = shift.deadline(start, cron.zone) - start
    except ValueError:
        raise Invalid("bad_deadline", f"{shift.until!r} is no end; write it like 07:00 or 8h.") from None
    if not MINUTE <= length <= MAX_SHIFT:
        raise Invalid("bad_deadline", "A recurring shift lasts between a minute and 31 days.")


def _emit(tx: Tx, kind: str, schedule: Schedule, **data: object) -> None:
    tx.emit(kind, schedule.project, schedule=schedule.id, name=schedule.name, **data)
