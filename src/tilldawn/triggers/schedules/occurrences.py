"""What happens when a schedule's time has come."""

from dataclasses import dataclass

from tilldawn.board.cards.validation import ValidatedCard
from tilldawn.board.records import Card
from tilldawn.board.shifts import shifts
from tilldawn.board.states import CLOSED, DELIVERED
from tilldawn.core.clock import HOUR, MINUTE, backoff, format_duration
from tilldawn.core.errors import Conflict
from tilldawn.journal import Tx
from tilldawn.triggers.schedules.cron import MAX_COUNTED
from tilldawn.triggers.schedules.records import OccurrenceResult, RecurringShift, Schedule

ON_TIME = 2 * MINUTE
WRAP_UP_WAIT = 5.0


@dataclass(frozen=True)
class Occurrence:
    """The latest scheduled time that is due. It also covers all earlier times that were missed."""

    at: float
    missed: int
    """How many times were missed, including this one if it is late."""
    note: str

    @classmethod
    def of(cls, schedule: Schedule, now: float) -> "Occurrence":
        times, first = schedule.times, schedule.next_at
        assert first is not None
        at = times.latest(first, now)
        missed = min(times.count(first, now) + (now - at > ON_TIME), MAX_COUNTED)
        if missed == 0:
            return cls(at, 0, "")
        if missed == 1:
            return cls(at, 1, f"the missed time {times.show(first)}")
        count = f"{missed:,}" + (" or more" if missed == MAX_COUNTED else "")
        return cls(at, missed, f"{count} missed times since {times.show(first)}")


def create_card(tx: Tx, schedule: Schedule, validated: ValidatedCard) -> None:
    schedule.require_valid_token(tx.db)
    if unfinished := _unfinished_card(tx, schedule):
        _finish(tx, schedule, OccurrenceResult.SKIPPED, f"Skipped, since {unfinished}")
    else:
        _finish(tx, schedule, OccurrenceResult.MADE, f"Made card {schedule.create_card(tx, validated).id}")


def start_shift(tx: Tx, schedule: Schedule) -> None:
    schedule.require_valid_token(tx.db)
    start, wanted = Occurrence.of(schedule, tx.now).at, RecurringShift.model_validate(schedule.shift)
    deadline = wanted.deadline(start, schedule.times.zone)
    shifts.end_if_due(tx)
    current = shifts.current_shift(tx.db)
    if deadline <= tx.now:
        detail = f"Missed the shift from {schedule.times.show(start)} to {schedule.times.show(deadline)}"
        _finish(tx, schedule, OccurrenceResult.MISSED, detail)
    elif current is None:
        shift = shifts.start(tx, deadline, wanted.budget_usd, wanted.budget_tokens)
        _finish(tx, schedule, OccurrenceResult.MADE, f"Started shift {shift.id}")
    elif current.is_open(tx.now):
        _finish(tx, schedule, OccurrenceResult.SKIPPED, f"Skipped, since shift {current.id} is still open")
    else:
        schedule.not_before = tx.now + WRAP_UP_WAIT
        schedule.save(tx.db)


def run_now(tx: Tx, schedule: Schedule, validated: ValidatedCard | None) -> None:
    """One extra occurrence, even while paused. It covers a time that is due, and moves no later one."""
    schedule.require_valid_token(tx.db)
    if validated is None:
        wanted = RecurringShift.model_validate(schedule.shift)
        deadline = wanted.deadline(tx.now, schedule.times.zone)
        made = f"Started shift {shifts.start(tx, deadline, wanted.budget_usd, wanted.budget_tokens).id}"
    elif unfinished := _unfinished_card(tx, schedule):
        raise Conflict("card_unfinished", f"Its {unfinished}. Finish or cancel that card first.")
    else:
        made = f"Made card {schedule.create_card(tx, validated).id}"
    if schedule.next_at is not None and schedule.next_at <= tx.now:
        _finish(tx, schedule, OccurrenceResult.MADE, f"{made} on request")
    else:
        _record(tx, schedule, Occurrence(tx.now, 0, ""), OccurrenceResult.MADE, f"{made} on request.")
        schedule.save(tx.db)


def fail(tx: Tx, schedule: Schedule, problem: str) -> None:
    """The time stays due, so it is made up once the cause is fixed."""
    if not schedule.failures:
        _record(tx, schedule, Occurrence.of(schedule, tx.now), OccurrenceResult.FAILED, problem)
    message = (
        f"Schedule {schedule.id} ({schedule.name}) cannot make its {'shift' if schedule.shift else 'card'}: "
        f"{problem}\nIt retries at least every {format_duration(HOUR)}. "
        f"To stop that, run `tilldawn schedule pause {schedule.id}`."
    )
    schedule.count_failure(tx, message)
    schedule.last_detail, schedule.not_before = problem, tx.now + backoff(schedule.failures, MINUTE, HOUR)
    schedule.save(tx.db)


def _unfinished_card(tx: Tx, schedule: Schedule) -> str | None:
    """A tripped card counts as unfinished. Otherwise each new card would bypass the circuit breaker."""
    last = Card.get(tx.db, schedule.last_card) if schedule.last_card else None
    if last and (last.run or last.state not in CLOSED | DELIVERED):
        return f"card {last.id} is still {'stopping' if last.state in CLOSED else last.state}"
    return None


def _finish(tx: Tx, schedule: Schedule, result: OccurrenceResult, detail: str) -> None:
    """Records the result, and moves on to the next scheduled time."""
    due = Occurrence.of(schedule, tx.now)
    if result is OccurrenceResult.MADE and due.missed:
        result, detail = OccurrenceResult.MADE_UP, f"{detail}, making up for {due.note}"
    _record(tx, schedule, due, result, f"{detail}.")
    schedule.next_at, schedule.not_before = schedule.times.first_after(tx.now), None
    schedule.clear_failures(tx)
    schedule.save(tx.db)


def _record(tx: Tx, schedule: Schedule, due: Occurrence, result: OccurrenceResult, detail: str) -> None:
    schedule.last_at, schedule.last_result, schedule.last_detail = tx.now, result, detail
    card = None if result is OccurrenceResult.FAILED else schedule.last_card
    data = {"schedule": schedule.id, "due": due.at, "missed": due.missed, "message": detail}
    tx.emit(f"schedule.{result}", schedule.project, card, **data)
