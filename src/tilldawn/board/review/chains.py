"""A card is ready to merge only if the unmerged cards that it builds on are."""

from sqlalchemy import Connection

from tilldawn.board.cards.dependencies import parents_of
from tilldawn.board.records import Card
from tilldawn.board.review import evidence, merges
from tilldawn.board.review.evidence import Evidence
from tilldawn.board.review.records import Review
from tilldawn.board.states import CLOSED, State


class Chains:
    """Gives the evidence of many cards, and looks at each of their ancestors once."""

    def __init__(self, db: Connection) -> None:
        self._db, self._blockers = db, dict[int, int | None]()

    def evidence_of(self, card: Card, review: Review | None = None) -> Evidence | None:
        found = evidence.of(self._db, card, review)
        is_ready = found and found.triage == "ready" and card.state == State.REVIEW
        if found and is_ready and (blocker := self.blocker_of(card)):
            concern = f"It builds on card {blocker}, which is not ready to merge."
            return found.model_copy(update={"triage": "look", "concerns": [concern]})
        return found

    def blocker_of(self, card: Card) -> int | None:
        """An ancestor that is open, and neither ready to merge nor queued."""
        seen, waiting = set[int](), self._open_parents(card)
        while waiting:
            if (each := waiting.pop()).id in seen:
                continue
            if each.id not in self._blockers:
                if self._will_land(each):
                    waiting += self._open_parents(each)
                else:
                    self._blockers[each.id] = each.id
            if blocker := self._blockers.get(each.id):
                if self._will_land(card):
                    self._blockers[card.id] = blocker
                return blocker
            seen.add(each.id)
        self._blockers |= dict.fromkeys(seen)
        return None

    def _open_parents(self, card: Card) -> list[Card]:
        parents = parents_of(self._db, card) if card.has_parents else []
        return [each for each in parents if each.repo == card.repo and each.state not in CLOSED]

    def _will_land(self, card: Card) -> bool:
        found = evidence.of(self._db, card) if card.state == State.REVIEW else None
        return bool(found and found.triage == "ready") or merges.is_queued(self._db, card)
