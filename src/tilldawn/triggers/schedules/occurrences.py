"""What happens when a schedule's time has come."""

from dataclasses import dataclass

from tilldawn.board.cards import editing
from tilldawn.board.cards.validation import ValidatedCard
from tilldawn.board.records import Card
from tilldawn.board.shifts import shifts
from tilldawn.board.states import CLOSED, DELIVERED
from tilldawn.core.clock import HOUR, MINUTE, backoff, format_duration
from tilldawn.journal import Tx
from tilldawn.journal.alerts import Alert, raise_alert, resolve_alert
from tilldawn.triggers.schedules.commands import ALERT, require_rights
from tilldawn.triggers.schedules.cron import MAX_COUNTED
from tilldawn.triggers.schedules.records import OccurrenceResult, RecurringShift, Schedule

ON_TIME = 2 * MINUTE
WRAP_UP_WAIT = 5.0


@dataclass(frozen=True)
class Occurrence:
    """The latest scheduled time that has come. It stands for all that were missed before it."""

    at: float
    missed: int
    """With this one, if it is late."""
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


def make_card(tx: Tx, schedule: Schedule, prepared: ValidatedCard) -> None:
    require_rights(tx.db, schedule)
    turn = Occurrence.of(schedule, tx.now)
    last = Card.get(tx.db, schedule.last_card) if schedule.last_card else None
    # A tripped card counts, or each new card would be a way around the breaker.
    if last and (last.run or last.state not in CLOSED | DELIVERED):
        state = "stopping" if last.state in CLOSED else last.state
        _conclude(
            tx, schedule, turn, OccurrenceResult.SKIPPED, f"Skipped, since card {last.id} is still {state}"
        )
        return
    schedule.last_card = editing.add(tx, prepared).id
    _made(tx, schedule, turn, f"Made card {schedule.last_card}")


def start_shift(tx: Tx, schedule: Schedule) -> None:
    require_rights(tx.db, schedule)
    turn, wanted = Occurrence.of(schedule, tx.now), RecurringShift.model_validate(schedule.shift)
    deadline = wanted.deadline(turn.at, schedule.times.zone)
    shifts.tend(tx)
    current = shifts.current_shift(tx.db)
    if deadline <= tx.now:
        detail = f"Missed the shift from {schedule.times.show(turn.at)} to {schedule.times.show(deadline)}"
        _conclude(tx, schedule, turn, OccurrenceResult.MISSED, detail)
    elif current is None:
        shift = shifts.start(tx, deadline, wanted.budget_usd, wanted.budget_tokens)
        _made(tx, schedule, turn, f"Started shift {shift.id}")
    elif current.is_open(tx.now):
        _conclude(
            tx, schedule, turn, OccurrenceResult.SKIPPED, f"Skipped, since shift {current.id} is still open"
        )
    else:
        schedule.not_before = tx.now + WRAP_UP_WAIT
        schedule.save(tx.db)


def fail(tx: Tx, schedule: Schedule, problem: str) -> None:
    """The time stays due, so that it is made up once the cause is mended."""
    schedule.failures += 1
    schedule.not_before = tx.now + backoff(schedule.failures, MINUTE, HOUR)
    if schedule.failures == 1:
        _record(tx, schedule, Occurrence.of(schedule, tx.now), OccurrenceResult.FAILED, problem)
    schedule.last_detail = problem
    schedule.save(tx.db)
    message = (
        f"Schedule {schedule.id} ({schedule.name}) cannot make its {'shift' if schedule.shift else 'card'}: "
        f"{problem}\nIt tries again at least every {format_duration(HOUR)}, "
        f"until `tilldawn schedule pause {schedule.id}`."
    )
    raise_alert(tx, Alert(ALERT, str(schedule.id), message, schedule.project))


def _made(tx: Tx, schedule: Schedule, turn: Occurrence, detail: str) -> None:
    if turn.missed:
        _conclude(tx, schedule, turn, OccurrenceResult.MADE_UP, f"{detail}, making up for {turn.note}")
    else:
        _conclude(tx, schedule, turn, OccurrenceResult.MADE, detail)


def _conclude(tx: Tx, schedule: Schedule, turn: Occurrence, result: OccurrenceResult, detail: str) -> None:
    _record(tx, schedule, turn, result, f"{detail}.")
    schedule.next_at, schedule.not_before, schedule.failures = schedule.times.first_after(tx.now), None, 0
    schedule.save(tx.db)
    resolve_alert(tx, ALERT, str(schedule.id))


def _record(tx: Tx, schedule: Schedule, turn: Occurrence, result: OccurrenceResult, detail: str) -> None:
    schedule.last_at, schedule.last_result, schedule.last_detail = tx.now, result, detail
    card = None if result is OccurrenceResult.FAILED else schedule.last_card
    data = {"schedule": schedule.id, "due": turn.at, "missed": turn.missed, "message": detail}
    tx.emit(f"schedule.{result}", schedule.project, card, **data)
