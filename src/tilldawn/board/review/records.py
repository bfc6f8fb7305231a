"""What the board keeps of a card's way from its first commit to its base."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Self

from sqlalchemy import Connection, select

from tilldawn.board.records import Card, Run
from tilldawn.db import Record
from tilldawn.db.tables.review import reviews

_LASTING = ("secret:", "workflows:")
"""The fingerprints of these flags change with what they are about, so their acceptance can stand."""


@dataclass(kw_only=True)
class Review(Record):
    """The state of one card's review. A card gets its row when there is first something to store."""

    table = reviews

    card: int
    inputs: list[list[Any]] = field(default_factory=list)
    """Each commit of a parent that its branch has taken in, after that parent's id."""
    earlier_inputs: list[str] = field(default_factory=list)
    """Its bases and `inputs` from before `rebased`."""
    rebased: str | None = None
    """The commit that last carried its change over to a newer base."""
    conflicts: list[str] = field(default_factory=list)
    """The files in conflict in the card's latest `pending_merge`."""
    scored_after: int = 0
    """Only the commits of later runs are offered for their score."""
    commit_message: str | None = None
    """As its agent proposed it."""
    reviewed: str | None = None
    """The commit that the last follow-up was about."""
    sent_back: int = 0
    """How often a follow-up has taken it out of review."""
    told: list[str] = field(default_factory=list)
    """The kind of each flag for which its agent was sent back."""
    accepted: list[str] = field(default_factory=list)
    """The fingerprints of the flags that a person has accepted."""
    merge_failure: dict[str, Any] | None = None
    resolution: dict[str, Any] | None = None
    landed: dict[str, Any] | None = None
    """The card's `commit`, the base's `tip` with it, and whether that `is_own`, and not a person's merge."""
    auto_merges: int = 0
    auto_merge_due: str | None = None
    """The commit that is to be merged without asking."""
    refs_expire_at: float | None = None

    @classmethod
    def of(cls, db: Connection, card: Card) -> Self:
        return cls.get(db, card.id) or cls(card=card.id)

    @classmethod
    def of_all(cls, db: Connection, cards: Collection[Card]) -> dict[int, Self]:
        ids = [card.id for card in cards if card.head]
        found = cls.fetch(db, select(reviews).where(reviews.c.card.in_(ids))) if ids else []
        return {card.id: cls(card=card.id) for card in cards} | {each.card: each for each in found}

    def begin_round(self, db: Connection, card: Card, is_sent_back: bool) -> None:
        """For a follow-up. The reviewer gets its rounds anew."""
        if is_sent_back:
            self.reviewed, self.sent_back = card.head, self.sent_back + 1
        self.told = [kind for kind in self.told if kind != "reviewer"]
        self.withdraw_acceptance()
        self.outdate_scores(db, card)
        self.save(db)

    def outdate_scores(self, db: Connection, card: Card) -> None:
        """No commit made so far is offered for its score any more."""
        if card.options.score and (last := Run.latest(db, card)):
            self.scored_after = last.id

    def withdraw_acceptance(self) -> None:
        self.accepted = [each for each in self.accepted if each.startswith(_LASTING)]
