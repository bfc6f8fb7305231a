"""What a person can do to a card. None of these gets around the breaker."""

from sqlalchemy import Connection, func, select

from tilldawn.board import breaker, spending
from tilldawn.board.records import Card, Run
from tilldawn.board.states import State, move, require
from tilldawn.db.tables.board import cards, follow_ups, runs
from tilldawn.errors import TooLarge
from tilldawn.journal import Tx
from tilldawn.options import LARGEST_PROMPT


def pause(tx: Tx, card_id: int) -> Card:
    card = _allowing(tx, card_id, "pause")
    request_stop(tx, card, "person")
    return _moved(tx, card, State.PAUSED, f"paused by {tx.scope.actor}")


def resume(tx: Tx, card_id: int) -> Card:
    return _moved(tx, _allowing(tx, card_id, "resume"), State.READY, None)


def resume_over_budget(tx: Tx, card_id: int) -> Card:
    """Frees a card from the budget of the latest shift. The daily budget still applies."""
    card = Card.find(tx.db, tx.scope, card_id)
    tx.scope.require_owner("go over a budget")
    if card.state not in (State.READY, State.STARTING, State.RUNNING):
        card = resume(tx, card_id)
    if (shift := spending.latest_shift(tx.db)) and card.released_from != shift.id:
        card.released_from = shift.id
        card.save(tx.db)
        tx.emit("card.over_budget", card.project, card.id, shift=shift.id)
    return card


def cancel(tx: Tx, card_id: int) -> Card:
    return _closed(tx, _allowing(tx, card_id, "cancel"), State.CANCELLED, f"cancelled by {tx.scope.actor}")


def done(tx: Tx, card_id: int, why: str | None = None) -> Card:
    return _closed(tx, _allowing(tx, card_id, "done"), State.DONE, why or f"marked done by {tx.scope.actor}")


def say(tx: Tx, card_id: int, text: str) -> Card:
    """Answers an asking card, or sends one back from review. Any other card hears it at its next run."""
    card = _allowing(tx, card_id, "say")
    so_far = tx.db.scalar(
        select(func.sum(func.length(follow_ups.c.text))).where(follow_ups.c.card == card.id)
    )
    if (so_far or 0) + len(text) > LARGEST_PROMPT:
        raise TooLarge(
            "follow_ups_too_large", f"The follow-ups of card {card.id} would be over 1 MiB in all."
        )
    card.said, card.revivals, card.idle_revivals = card.said + 1, 0, 0
    tx.db.execute(follow_ups.insert(), {"card": card.id, "number": card.said, "text": text})
    tx.emit("card.said", card.project, card.id, text=text[:2000])
    spending.release_if_shift_is_over(tx, card)
    if card.state in (State.ASKING, State.REVIEW):
        move(tx, card, State.READY, f"{tx.scope.actor} sent a follow-up")
    card.save(tx.db)
    return card


def request_stop(tx: Tx, card: Card, why: str) -> None:
    """Records the wish; dispatch passes it on, and the run stays open until its processes are dead."""
    run = Run.get(tx.db, card.run) if card.run else None
    if run and (run.stop is None or (run.stop == "shift" and why in ("person", "server"))):
        run.stop = why
        run.save(tx.db)
        tx.emit("run.stopping", card.project, card.id, run=run.id, why=why)


def stop_all(tx: Tx, why: str, runner: str | None = None) -> list[int]:
    live = live_cards(tx.db, runner)
    for card in live:
        request_stop(tx, card, why)
    return [card.id for card in live]


def live_cards(db: Connection, runner: str | None = None) -> list[Card]:
    """Those with an open run, on one runner or on any."""
    query = select(cards).join(runs, runs.c.card == cards.c.id).where(runs.c.ended_at.is_(None))
    return Card.fetch(db, query.where(runs.c.runner == runner) if runner else query)


def _allowing(tx: Tx, card_id: int, action: str) -> Card:
    card = Card.find(tx.db, tx.scope, card_id)
    require(card, action)
    return card


def _closed(tx: Tx, card: Card, state: State, why: str) -> Card:
    request_stop(tx, card, "person")
    breaker.withdraw(tx, card)
    card.not_before = None
    return _moved(tx, card, state, why)


def _moved(tx: Tx, card: Card, state: State, why: str | None) -> Card:
    move(tx, card, state, why)
    card.save(tx.db)
    return card
