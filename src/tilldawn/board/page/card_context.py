"""What the page shows around one card: its follow-ups, its neighbours and its attached files."""

from sqlalchemy import ColumnElement, Connection, select

from tilldawn.board.cards.rights import require_rights_over
from tilldawn.board.records import Card, Run
from tilldawn.board.review.records import Review
from tilldawn.board.scheduling import fallback
from tilldawn.board.states import State
from tilldawn.config import Settings
from tilldawn.core.errors import Forbidden, NotFound
from tilldawn.core.fields import MAX_LIST, Model
from tilldawn.core.principal import Principal
from tilldawn.db.tables.board import attachments, cards, dependencies, follow_ups, runs


class FollowUpView(Model):
    """One follow-up, and the first run that got it."""

    number: int
    text: str
    run: int | None


class Neighbour(Model):
    """A card that this one waits for, or that waits for this one."""

    id: int
    title: str
    state: State


class CardContext(Model):
    """What belongs to a card's view on the page, and to no list."""

    follow_ups: list[FollowUpView]
    question: str | None
    """What its agent asked in its last run, in the agent's own words."""
    parents: list[Neighbour]
    children: list[Neighbour]
    attachments: list[str]
    worked_on_by: list[str]
    """The agents that have worked on it, in turn. Empty if only its own has."""
    was_reviewed: bool
    """Whether it has been sent back, so that there are changes since that review."""
    may_change: bool
    """False if editing it or writing to it needs more rights than the caller has."""


def card_context(db: Connection, principal: Principal, card_id: int, settings: Settings) -> CardContext:
    card = Card.find(db, principal, card_id)

    def neighbours(theirs: ColumnElement[int], ours: ColumnElement[int]) -> list[Neighbour]:
        query = select(*cards.c["id", "title", "state"]).join(dependencies, theirs == cards.c.id)
        query = query.where(ours == card.id, principal.filter(cards.c.project)).order_by(cards.c.id)
        return [Neighbour(**row) for row in db.execute(query.limit(MAX_LIST)).mappings()]

    first_run = select(runs.c.id).where(
        runs.c.card == card.id, runs.c.follow_ups_given >= follow_ups.c.number
    )
    said = select(
        *follow_ups.c["number", "text"], first_run.order_by(runs.c.id).limit(1).scalar_subquery().label("run")
    )
    said = said.where(follow_ups.c.card == card.id).order_by(follow_ups.c.number)
    last = Run.latest(db, card)
    return CardContext(
        follow_ups=[FollowUpView(**row) for row in db.execute(said).mappings()],
        question=last.question if last else None,
        parents=neighbours(dependencies.c.parent, dependencies.c.card),
        children=neighbours(dependencies.c.card, dependencies.c.parent),
        attachments=sorted(db.scalars(select(attachments.c.name).where(attachments.c.card == card.id))),
        worked_on_by=fallback.agents_of(db, [card]).get(card.id, []),
        was_reviewed=Review.of(db, card).reviewed is not None,
        may_change=may_change(principal, card, settings),
    )


def attachment(db: Connection, principal: Principal, card_id: int, name: str) -> str:
    card = Card.find(db, principal, card_id)
    query = select(attachments.c.text).where(attachments.c.card == card.id, attachments.c.name == name)
    text: str | None = db.scalar(query)
    if text is None:
        raise NotFound("unknown_attachment", f"Card {card.id} has no attachment {name!r}.")
    return text


def may_change(principal: Principal, card: Card, settings: Settings) -> bool:
    try:
        require_rights_over(principal, card, settings)
    except Forbidden:
        return False
    return not principal.read_only
