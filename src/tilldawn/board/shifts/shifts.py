"""Shifts: stretches of unattended time, each with a deadline."""

from sqlalchemy import Connection, select

from tilldawn.board.breaker import breaker
from tilldawn.board.cards.commands import request_stop
from tilldawn.board.records import Card, Run, Shift
from tilldawn.board.review import hand_in
from tilldawn.board.shifts.spending import latest_shift
from tilldawn.board.states import LIVE, State, move
from tilldawn.core.clock import DAY, MAX_DURATION, MINUTE, local_time
from tilldawn.core.errors import Conflict, Invalid
from tilldawn.db.tables.board import brief_cards, cards, runs
from tilldawn.journal import Tx

MAX_SHIFT = 31 * DAY
MAX_WRAP_UP = 30 * MINUTE
"""After this the shift ends, and its report goes out, even if a check is still running."""

_CHECKS = {True: "", False: "its work fails the check", None: "its latest work was not checked"}


def current_shift(db: Connection) -> Shift | None:
    """The shift that is open or wrapping up."""
    shift = latest_shift(db)
    return shift if shift and shift.ended_at is None else None


def start(
    tx: Tx, deadline: float, budget_usd: float | None = None, budget_tokens: int | None = None
) -> Shift:
    tx.principal.require_owner("start a shift")
    if not tx.now < deadline <= tx.now + MAX_SHIFT:
        if abs(deadline - tx.now) > MAX_DURATION:
            raise Invalid("bad_deadline", "That deadline is years in the past or the future.")
        problem = "is in the past" if deadline <= tx.now else "is more than 31 days away"
        raise Invalid("bad_deadline", f"The deadline {local_time(deadline)} {problem}.")
    end_if_due(tx)
    if shift := current_shift(tx.db):
        state = f"open until {local_time(shift.deadline)}" if shift.is_open(tx.now) else "still wrapping up"
        raise Conflict("shift_open", f"Shift {shift.id} is {state}. `tilldawn shift end` ends it early.")
    budget = {"budget_usd": budget_usd, "budget_tokens": budget_tokens}
    shift = Shift(
        started_at=tx.now,
        started_by=tx.principal.actor,
        deadline=deadline,
        budget_usd=budget_usd,
        budget_tokens=budget_tokens,
    )
    shift.save(tx.db)
    tx.emit("shift.started", shift=shift.id, deadline=deadline, **budget)
    return shift


def end(tx: Tx) -> Shift:
    tx.principal.require_owner("end a shift")
    if (shift := current_shift(tx.db)) is None:
        raise Conflict("no_shift", "No shift is open.")
    _close(tx, shift)
    return shift


def end_if_due(tx: Tx) -> float | None:
    """Ends the shift at its deadline. Returns when to check again."""
    shift = current_shift(tx.db)
    if shift and not shift.is_open(tx.now):
        _close(tx, shift)
    if shift is None or shift.ended_at is not None:
        return None
    return shift.deadline if shift.closing_at is None else tx.now + 1


def finish_keep_going(tx: Tx, card: Card) -> None:
    """Moves a keep-going card to review or done when its shift is over."""
    card.not_before, card.revivals, card.idle_revivals = None, 0, 0
    breaker.withdraw(tx, card)
    last, notes = Run.latest(tx.db, card), []
    assert last
    if card.has_work and card.options.check:
        notes.append(_CHECKS[card.passes_check(tx.db)])
    if card.follow_ups_sent > card.follow_ups_answered:
        notes.append("a follow-up went unanswered")
    why = "; ".join(filter(None, ("the shift ended", *notes, last.error)))
    if card.repo and card.has_work:
        hand_in.to_review(tx, card, why)
    else:
        move(tx, card, State.DONE, why if card.has_work else f"no change; {why}")


def _close(tx: Tx, shift: Shift) -> None:
    if shift.closing_at is None:
        shift.closing_at = tx.now
        tx.emit("shift.closing", shift=shift.id)
        for card in Card.fetch(tx.db, brief_cards.where(cards.c.state.in_([State.READY, *LIVE]))):
            if card.options.keep_going and card.run:
                request_stop(tx, card, "shift")
            elif card.options.keep_going and (card.has_work or card.revivals):
                finish_keep_going(tx, card)
                card.save(tx.db)
    wrapping_up = tx.db.scalar(
        select(runs.c.id).where(runs.c.ended_at.is_(None), runs.c.stop == "shift").limit(1)
    )
    if not wrapping_up or tx.now >= shift.closing_at + MAX_WRAP_UP:
        shift.ended_at = tx.now
        tx.emit("shift.ended", shift=shift.id)
    shift.save(tx.db)
