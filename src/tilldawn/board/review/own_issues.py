"""Which issues the text that is published with a card's work may close."""

from sqlalchemy import Connection, select

from tilldawn.board.records import Card
from tilldawn.db.tables.issues import tracked_issues
from tilldawn.forge.closing_keywords import closed_by, closing_only


def closing_own_issues(db: Connection, card: Card, text: str) -> str:
    """Its own are the issue that it was made from, and those that a person has told it to fix."""
    own = _asked_for(card)
    query = select(tracked_issues.c.address, tracked_issues.c.number).filter_by(card=card.id)
    for address, number in db.execute(query):
        own |= {f"#{number}", f"{address.partition('/')[2]}#{number}"}
    return closing_only(text, own)


def published_title(card: Card, text: str | None = None) -> str:
    """Its title, or `text` in its place, for a commit or a pull request."""
    return closing_only(text or card.title, _asked_for(card))


def _asked_for(card: Card) -> set[str]:
    if card.is_from_stranger or card.added_by_card or card.plan:
        return set()
    # A title that was cut may end within a number.
    return closed_by(card.prompt) | (set() if card.title.endswith("…") else closed_by(card.title))
