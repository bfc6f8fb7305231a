"""Which cards wait for which."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, select

from tilldawn.board.records import Card
from tilldawn.core.errors import Invalid
from tilldawn.db.tables.board import cards, dependencies
from tilldawn.journal import Tx


class Parent(NamedTuple):
    """A card that another card waits for."""

    id: int
    state: str


def parents_of(db: Connection, card: Card) -> list[Card]:
    if not card.has_parents:
        return []
    query = select(cards).join(dependencies, dependencies.c.parent == cards.c.id)
    return Card.fetch(db, query.where(dependencies.c.card == card.id).order_by(cards.c.id))


def parent_states(db: Connection, card_ids: Collection[int]) -> dict[int, list[Parent]]:
    found = defaultdict(list)
    if card_ids:
        query = select(dependencies.c.card, cards.c.id, cards.c.state).join(
            cards, cards.c.id == dependencies.c.parent
        )
        for child, *parent in db.execute(query.where(dependencies.c.card.in_(card_ids)).order_by(cards.c.id)):
            found[child].append(Parent(*parent))
    return found


def require_known(tx: Tx, parents: Collection[int]) -> None:
    if not parents:
        return
    known = tx.db.scalars(
        select(cards.c.id).where(cards.c.id.in_(parents), tx.principal.filter(cards.c.project))
    )
    if unknown := set(parents) - set(known):
        raise Invalid("unknown_dependency", f"There is no card {min(unknown)} to wait for.")


def link(tx: Tx, card: Card, parents: Collection[int]) -> None:
    if parents:
        tx.db.execute(dependencies.insert(), [{"card": card.id, "parent": parent} for parent in set(parents)])
    card.has_parents = bool(parents)


def relink(tx: Tx, card: Card, parents: Collection[int]) -> None:
    require_known(tx, parents)
    below = select(cards.c.id).where(cards.c.id == card.id).cte("below", recursive=True)
    below = below.union(select(dependencies.c.card).join(below, dependencies.c.parent == below.c.id))
    if looping := tx.db.scalar(select(below.c.id).where(below.c.id.in_(parents)).limit(1)):
        raise Invalid(
            "dependency_cycle", f"Waiting for card {looping} would make a cycle through card {card.id}."
        )
    tx.db.execute(dependencies.delete().where(dependencies.c.card == card.id))
    link(tx, card, parents)
