"""Commands on a card: pause, resume, cancel, done and say. None bypasses the circuit breaker."""

from sqlalchemy import Connection, func, select

from tilldawn.board.breaker import breaker
from tilldawn.board.cards import rights
from tilldawn.board.records import Card, Run
from tilldawn.board.review.records import Review
from tilldawn.board.shifts import spending
from tilldawn.board.states import State, move, require
from tilldawn.core.errors import TooLarge
from tilldawn.db.tables.board import brief_cards, cards, follow_ups, jobs, runs
from tilldawn.journal import Tx
from tilldawn.options.models import MAX_PROMPT
from tilldawn.protocol.jobs import JobKind

MAX_TEXT_IN_EVENT = 2000


def pause(tx: Tx, card_id: int) -> Card:
    card = _allowing(tx, card_id, "pause")
    request_stop(tx, card, "person")
    return _moved(tx, card, State.PAUSED, f"paused by {tx.principal.actor}")


def resume(tx: Tx, card_id: int) -> Card:
    return _moved(tx, _allowing(tx, card_id, "resume"), State.READY, None)


def resume_over_budget(tx: Tx, card_id: int) -> Card:
    """Frees a card from the budget of the latest shift. The daily budget still applies."""
    card = Card.find(tx.db, tx.principal, card_id)
    tx.principal.require_owner("go over a budget")
    if card.state not in (State.READY, State.STARTING, State.RUNNING):
        card = resume(tx, card_id)
    if (shift := spending.latest_shift(tx.db)) and card.released_from != shift.id:
        card.released_from = shift.id
        card.save(tx.db)
        tx.emit("card.over_budget", card.project, card.id, shift=shift.id)
    return card


def cancel(tx: Tx, card_id: int) -> Card:
    """Cancelling a planner's card also cancels the drafts of its plan."""
    card, why = _allowing(tx, card_id, "cancel"), f"cancelled by {tx.principal.actor}"
    if card.is_planner:
        drafts = select(cards).where(cards.c.added_by_card == card.id, cards.c.state == State.DRAFT)
        for draft in Card.fetch(tx.db, drafts):
            _closed(tx, draft, State.CANCELLED, why)
    return _closed(tx, card, State.CANCELLED, why)


def done(tx: Tx, card_id: int, why: str | None = None) -> Card:
    return _closed(
        tx, _allowing(tx, card_id, "done"), State.DONE, why or f"marked done by {tx.principal.actor}"
    )


def say(tx: Tx, card_id: int, text: str) -> Card:
    """A person's follow-up. After a shift, it also releases the card from that shift's budget."""
    card = follow_up(tx, card_id, text)
    spending.release_if_shift_is_over(tx, card)
    card.save(tx.db)
    return card


def follow_up(tx: Tx, card_id: int, text: str) -> Card:
    """Answers an asking card, or sends one back from review. Any other card gets it at its next run."""
    rights.require_rights_over(tx.principal, Card.find(tx.db, tx.principal, card_id), tx.settings)
    card = _allowing(tx, card_id, "say")
    so_far = tx.db.scalar(
        select(func.sum(func.length(follow_ups.c.text))).where(follow_ups.c.card == card.id)
    )
    if (so_far or 0) + len(text) > MAX_PROMPT:
        raise TooLarge(
            "follow_ups_too_large", f"The follow-ups of card {card.id} would be over 1 MiB in all."
        )
    card.follow_ups_sent, card.revivals, card.idle_revivals = card.follow_ups_sent + 1, 0, 0
    tx.db.execute(follow_ups.insert(), {"card": card.id, "number": card.follow_ups_sent, "text": text})
    tx.emit("card.said", card.project, card.id, text=text[:MAX_TEXT_IN_EVENT])
    if card.head:
        Review.of(tx.db, card).begin_round(tx.db, card, is_sent_back=card.state == State.REVIEW)
    if card.state in (State.ASKING, State.REVIEW):
        move(tx, card, State.READY, f"{tx.principal.actor} sent a follow-up")
    card.save(tx.db)
    return card


def request_stop(tx: Tx, card: Card, why: str) -> None:
    """Records a stop request for the dispatcher to send. The run stays open until its processes are dead."""
    if card.run and (run := Run.get(tx.db, card.run)):
        stop_job(tx, run, why)


def stop_job(tx: Tx, run: Run, why: str) -> None:
    if run.stop is None or (run.stop == "shift" and why in ("person", "server")):
        run.stop = why
        run.save(tx.db)
        event = "run.stopping" if run.kind == JobKind.RUN else "merge.check_stopping"
        tx.emit(event, run.project, run.card, run=run.id, why=why)


def stop_all(tx: Tx, why: str, runner: str) -> list[int]:
    """Stops a runner's jobs, and returns their cards."""
    for run in (live := open_jobs(tx.db, runner)):
        stop_job(tx, run, why)
    return [run.card for run in live]


def open_jobs(db: Connection, runner: str) -> list[Run]:
    return Run.fetch(db, select(jobs).where(jobs.c.ended_at.is_(None), jobs.c.runner == runner))


def live_cards(db: Connection) -> list[Card]:
    """The cards that have an open run."""
    return Card.fetch(db, brief_cards.join(runs, runs.c.card == cards.c.id).where(runs.c.ended_at.is_(None)))


def _allowing(tx: Tx, card_id: int, action: str) -> Card:
    card = Card.find(tx.db, tx.principal, card_id)
    require(card, action)
    return card


def _closed(tx: Tx, card: Card, state: State, why: str) -> Card:
    for job in Run.fetch(tx.db, select(jobs).where(jobs.c.card == card.id, jobs.c.ended_at.is_(None))):
        stop_job(tx, job, "person")
    breaker.withdraw(tx, card)
    card.not_before = None
    return _moved(tx, card, state, why)


def _moved(tx: Tx, card: Card, state: State, why: str | None) -> Card:
    move(tx, card, state, why)
    card.save(tx.db)
    return card
