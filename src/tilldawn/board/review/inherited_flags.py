"""Flags a card whose push would publish a parent's unaccepted secrets or changes to CI workflows."""

from collections.abc import Iterator
from dataclasses import replace

from sqlalchemy import Connection, select

from tilldawn.board.records import Card
from tilldawn.board.review import evidence, findings
from tilldawn.board.review.findings import Flag
from tilldawn.board.review.records import Review
from tilldawn.board.states import State
from tilldawn.db.tables.board import cards
from tilldawn.journal import Tx

_LEAD = "Its push would include the work of card"


def update(tx: Tx, card: Card) -> None:
    if not card.head or (known := findings.load(tx.db, card, card.head)) is None:
        return
    flags = [*(flag for flag in known.flags if not _is_inherited(flag)), *_of_ancestors(tx.db, card)]
    if flags != known.flags:
        objection = evidence.objection(tx.db, card)
        findings.store(tx, card, card.head, known.model_copy(update={"flags": flags}))
        if card.why == objection:
            card.why = evidence.objection(tx.db, card)
            card.save(tx.db)


def flagged_beside(db: Connection, card: Card) -> Iterator[Card]:
    """The other cards in its repository that are in review with such a flag."""
    query = select(cards).filter_by(repo=card.repo, state=State.REVIEW).where(cards.c.id != card.id)
    for other in Card.fetch(db, query):
        known = findings.load(db, other, other.head) if other.options.pr else None
        if known and any(map(_is_inherited, known.flags)):
            yield other


def _is_inherited(flag: Flag) -> bool:
    return flag.detail.startswith(_LEAD)


def _of_ancestors(db: Connection, card: Card) -> list[Flag]:
    """Those of the commits that its branch has taken in. A person has consented to work that has landed."""
    found: dict[str, Flag] = {}
    accepted: set[str] = set()
    seen, waiting = set(), [Review.of(db, card)]
    while waiting:
        for taken in {each[0]: each[1] for each in waiting.pop().inputs}.items():
            parent = None if taken in seen else Card.get(db, taken[0])
            seen.add(taken)
            if parent is None or (review := Review.of(db, parent)).landed:
                continue
            waiting.append(review)
            accepted.update(review.accepted)
            for flag in _unpushable(db, parent, taken[1]):
                detail = f"{_LEAD} {parent.id}. {flag.detail}"
                found[flag.fingerprint] = flag.model_copy(update={"detail": detail, "files": []})
    return [flag for flag in found.values() if flag.fingerprint not in accepted]


def _unpushable(db: Connection, card: Card, commit: str) -> list[Flag]:
    if (known := findings.load(db, card, commit) or findings.load(db, card, card.head)) is None:
        return []
    as_if_pushed = replace(card, stored_options=card.stored_options | {"pr": True})
    flags = [*known.flags, *findings.workflow_flags(as_if_pushed, known.examined)]
    return [flag for flag in flags if flag.kind in evidence.NOT_PUSHED and not _is_inherited(flag)]
