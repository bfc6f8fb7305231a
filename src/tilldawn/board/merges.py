"""The merge queue: which card's turn it is in each repository, and what a merge's end does to the card."""

from dataclasses import dataclass

from sqlalchemy import Connection, select

from tilldawn.board import commands, spending
from tilldawn.board.claims import Claimable
from tilldawn.board.dependencies import parents_of
from tilldawn.board.records import Card
from tilldawn.board.states import CLOSED, State, move, require
from tilldawn.db.tables.review import merges
from tilldawn.errors import Conflict
from tilldawn.fields import encodable
from tilldawn.health.alerts import Alert, open_alerts, raise_alert, resolve_alert
from tilldawn.journal import Tx

LOOK_AGAIN = 5.0
LONGEST_WHY = 2000
FAILED = "merge_failed"

_ALL = select(merges).order_by(merges.c.id)


@dataclass(kw_only=True)
class Merge(Claimable):
    table = merges

    id: int = 0
    starts: int
    """The card's count when it was reviewed. After another run, that review no longer holds."""
    repository: str
    """Its git folder, which is the same from every checkout."""
    target: str
    commit: str
    taken: str
    """`best` or `latest`."""
    onto: str | None = None
    tested: str | None = None
    """The result of merging onto `onto`, once it has passed the check."""

    def __str__(self) -> str:
        return f"its {self.taken} commit {self.commit[:12]} into {self.target}"

    def stands_for(self, card: Card) -> bool:
        return card.state == State.REVIEW and card.starts == self.starts


def queued(db: Connection) -> list[Merge]:
    return Merge.fetch(db, _ALL)


def has_business(db: Connection) -> bool:
    return bool(queued(db) or open_alerts(db, FAILED))


def enqueue(tx: Tx, merge: Merge) -> Card:
    """Asking again for the same changes nothing; asking for something else replaces the request."""
    card = Card.find(tx.db, tx.scope, merge.card)
    require(card, "merge")
    if not merge.stands_for(card):
        raise Conflict("changed_meanwhile", f"Card {card.id} has run again meanwhile. Review it anew.")
    for earlier in _of_card(tx, card):
        if (earlier.starts, earlier.commit, earlier.target) == (merge.starts, merge.commit, merge.target):
            return card
        earlier.delete(tx.db)
    merge.due_at = tx.now
    merge.save(tx.db)
    resolve_alert(tx, FAILED, str(card.id))
    spending.release_if_shift_is_over(tx, card)  # a conflict sends it back to its agent
    card.save(tx.db)
    _tell(tx, card, "merge.queued", f"queued to merge {merge}")
    return card


def withdraw(tx: Tx, card_id: int) -> Card:
    card = Card.find(tx.db, tx.scope, card_id)
    if not (found := [merge for merge in _of_card(tx, card) if merge.stands_for(card)]):
        raise Conflict("not_queued", f"Card {card.id} is not queued to merge.")
    found[0].delete(tx.db)
    _tell(tx, card, "merge.withdrawn", f"merge withdrawn by {tx.scope.actor}")
    return card


def claim(tx: Tx, server: str) -> list[Merge]:
    """The merges that `server` holds from now on: at most one in each repository, oldest first."""
    _resolve_alerts(tx)
    turns: dict[str, Merge] = {}
    for merge in queued(tx.db):
        card = Card.find(tx.db, tx.scope, merge.card)
        if not merge.stands_for(card):
            merge.delete(tx.db)
        elif merge.holder:
            turns[merge.repository] = merge
        elif parent := _unmerged_parent(tx, card):
            _tell(tx, card, "merge.waiting", f"waiting to merge until card {parent.id} is merged")
        elif (merge.due_at or 0) <= tx.now:
            turns.setdefault(merge.repository, merge)
    ours = [merge for merge in turns.values() if not merge.is_held_by_another(server, tx.now)]
    for merge in ours:
        merge.hold(tx, server)
    return ours


def still_held(tx: Tx, merge: Merge) -> tuple[Merge, Card] | None:
    """The merge as it is stored, and its card, unless it was withdrawn or taken over."""
    stored, card = Merge.get(tx.db, merge.id), Card.find(tx.db, tx.scope, merge.card)
    return (stored, card) if stored and stored.holder == merge.holder and merge.stands_for(card) else None


def begin(tx: Tx, merge: Merge) -> None:
    if held := still_held(tx, merge):
        _tell(tx, held[1], "merge.started", f"merging {merge}")


def passed(tx: Tx, merge: Merge, onto: str, tested: str) -> bool:
    """Returns whether it may land."""
    if held := still_held(tx, merge):
        held[0].onto, held[0].tested = onto, tested
        held[0].save(tx.db)
    return held is not None


def wait(tx: Tx, merge: Merge, why: str) -> None:
    """Lets the others go first, and tries again in a while."""
    if held := still_held(tx, merge):
        held[0].release(tx, tx.now + LOOK_AGAIN)
        _tell(tx, held[1], "merge.waiting", f"waiting to merge: {why}")


def landed(tx: Tx, merge: Merge, tip: str) -> None:
    """The branch has moved, so this is recorded whatever was done to the card in the last moment."""
    card = Card.find(tx.db, tx.scope, merge.card)
    if card.state == State.DONE and Merge.get(tx.db, merge.id) is None:
        return
    merge.delete(tx.db)
    tx.emit("merge.landed", card.project, card.id, into=merge.target, commit=merge.commit, tip=tip)
    if merge.stands_for(card):
        commands.done(tx, card.id, f"merged {merge}")


def fail(tx: Tx, merge: Merge, problem: str) -> None:
    """For what is not the agent's to mend. The card stays in review."""
    if held := still_held(tx, merge):
        merge.delete(tx.db)
        card = held[1]
        _tell(tx, card, "merge.failed", f"not merged: {problem}")
        message = f"Card {card.id} was {card.why}\nMend that, then `tilldawn merge {card.id}` again."
        raise_alert(tx, Alert(FAILED, str(card.id), message, card.project, [card.id]))


def reject(tx: Tx, merge: Merge, onto: str, problem: str, details: str = "") -> None:
    if held := still_held(tx, merge):
        merge.delete(tx.db)
        card = held[1]
        tx.emit("merge.rejected", card.project, card.id, why=problem)
        told = (
            f"Commit {merge.commit[:12]} could not be merged into {merge.target}: {problem}",
            details,
            f"The newest {merge.target} has been merged into your folder. Make your work right on top of it.",
        )
        card.base_commit = onto  # or the report would count what the base has gained as the card's work
        send_back(tx, card, onto, f"sent back by its merge: {problem}", "\n\n".join(filter(None, told)))


def send_back(tx: Tx, card: Card, absorb: str, why: str, feedback: str) -> None:
    """Returns a card from review to its agent, with a commit to build on."""
    card.absorb, card.feedback = absorb, encodable(feedback)
    move(tx, card, State.READY, encodable(why)[:LONGEST_WHY])
    card.save(tx.db)


def _tell(tx: Tx, card: Card, event: str, why: str) -> None:
    if card.why != (why := encodable(why)[:LONGEST_WHY]):
        move(tx, card, State.REVIEW, why)
        card.save(tx.db)
        tx.emit(event, card.project, card.id, why=why)


def _unmerged_parent(tx: Tx, card: Card) -> Card | None:
    parents = parents_of(tx.db, card)
    return next((each for each in parents if each.repo == card.repo and each.state not in CLOSED), None)


def _resolve_alerts(tx: Tx) -> None:
    for alert in open_alerts(tx.db, FAILED):
        if Card.find(tx.db, tx.scope, alert.cards[0]).state != State.REVIEW:
            resolve_alert(tx, FAILED, alert.subject)


def _of_card(tx: Tx, card: Card) -> list[Merge]:
    return Merge.fetch(tx.db, _ALL.where(merges.c.card == card.id))
