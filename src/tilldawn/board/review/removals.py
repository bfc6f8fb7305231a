"""Which cards' folders may be removed, and the record of each removal."""

from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, Select, and_, or_, select

from tilldawn.board.records import REMOTE, Card
from tilldawn.board.review.records import Review
from tilldawn.board.states import CLOSED
from tilldawn.core.clock import DAY
from tilldawn.core.errors import Conflict
from tilldawn.db import Record
from tilldawn.db.tables.board import cards, runners
from tilldawn.db.tables.review import removals
from tilldawn.journal import Tx

BATCH = 200

BEGUN = and_(removals.c.card.is_not(None), removals.c.kept.is_(None))


@dataclass(kw_only=True)
class Removal(Record):
    """A tombstone: the folder's work is saved, and what is left of it may go. Or why it was kept."""

    table = removals

    card: int
    at: float
    kept: str | None = None
    saved_as: str | None = None


@dataclass(frozen=True)
class CleanupScope:
    """The folders that one server cleans up: its own runner's, and those of its remote runners."""

    runner: str
    work: Path

    def finished(self, db: Connection, after: int, *where: ColumnElement[bool]) -> list[Card]:
        """A batch of the closed cards that have a folder here, and no process left."""
        here = (cards.c.runner == self.runner) & cards.c.worktree.startswith(f"{self.work}/", autoescape=True)
        remote = cards.c.runner.in_(self._remote_runners()) & cards.c.worktree.is_not(None)
        query = (
            select(cards)
            .outerjoin(removals, removals.c.card == cards.c.id)
            .where(cards.c.state.in_(sorted(CLOSED)), cards.c.run.is_(None))
            .where(here | remote, cards.c.id > after, *where)
        )
        return Card.fetch(db, query.order_by(cards.c.id).limit(BATCH))

    def require(self, db: Connection, card: Card) -> None:
        if card.state not in CLOSED:
            problem = f"is {card.state}; only done and cancelled cards are cleaned"
        elif card.run:
            problem = "still has a live run"
        elif card.worktree and not self.finished(db, 0, cards.c.id == card.id):
            problem = f"has its folder on the runner {card.runner}, which is not connected to this server"
        else:
            return
        raise Conflict("not_cleanable", f"Card {card.id} {problem}.")

    def _remote_runners(self) -> Select[tuple[str]]:
        own = runners.alias("own")
        server = select(own.c.server).where(own.c.name == self.runner).scalar_subquery()
        return select(runners.c.name).where(
            runners.c.kind == REMOTE, runners.c.presence == "online", runners.c.server == server
        )


def overdue(now: float, clean_after: float) -> ColumnElement[bool]:
    """A worktree that was kept is looked at again each day. A scratch folder is kept for good."""
    again = and_(removals.c.at <= now - DAY, cards.c.repo.is_not(None))
    return and_(cards.c.moved_at <= now - clean_after, or_(removals.c.card.is_(None), again))


def begin(tx: Tx, card: Card, saved_as: str | None) -> None:
    removal = Removal.get(tx.db, card.id) or Removal(card=card.id, at=tx.now)
    removal.at, removal.kept, removal.saved_as = tx.now, None, saved_as
    removal.save(tx.db)


def keep(tx: Tx, card: Card, why: str) -> None:
    removal = Removal.get(tx.db, card.id) or Removal(card=card.id, at=tx.now)
    if card.repo and removal.kept != why:
        tx.emit("card.kept", card.project, card.id, why=why)
    removal.at, removal.kept = tx.now, why
    removal.save(tx.db)


def finish(tx: Tx, card_id: int, saved_as: str | None) -> None:
    card = Card.find(tx.db, tx.principal, card_id)
    tx.emit("card.cleaned", card.project, card.id, worktree=card.worktree, saved_as=saved_as)
    card.worktree = card.git_dir = None
    if card.repo:
        review = Review.of(tx.db, card)
        review.refs_expire_at = tx.now + tx.settings.review.keep_refs
        review.save(tx.db)
    card.save(tx.db)
    tx.db.execute(removals.delete().where(removals.c.card == card.id))
