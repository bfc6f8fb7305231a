"""The audit: recomputes every card's state and totals from the journal, and compares them with the board."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, select

from tilldawn.board.breaker.breaker import MAX_STREAK
from tilldawn.board.states import CLOSED, State
from tilldawn.core.fields import Model
from tilldawn.core.principal import SYSTEM, Principal
from tilldawn.core.text import named
from tilldawn.db import Record
from tilldawn.db.tables.board import cards
from tilldawn.db.tables.journal import events
from tilldawn.db.tables.oversight import tallies
from tilldawn.journal import Journal
from tilldawn.journal.alerts import Alert, reconcile_alerts
from tilldawn.protocol.messages import Outcome

COMPARED = ("state", "starts", "failures", "trips", "resets")


@dataclass
class CardTally(Record):
    """What a card's events add up to."""

    table = tallies

    card: int
    project: str | None
    state: str | None = None
    starts: int = 0
    failures: int = 0
    trips: int = 0
    resets: int = 0
    streak: int = 0
    """Failures since a run last ended without error."""
    reset_by: str | None = None
    """Who has reset it since its last failure."""

    def add(self, kind: str, actor: str, data: Mapping[str, Any]) -> None:
        match kind:
            case "card.added":
                self.state = data["state"]
            case "card.moved":
                self.state = data["to"]
            case "card.tripped":
                self.trips += 1
            case "card.reset":
                self.resets, self.reset_by = self.resets + 1, actor
            case "run.started":
                self.starts += 1
            case "run.ended" | "run.counted" if data.get("failure", True):
                self.failures, self.streak, self.reset_by = self.failures + 1, self.streak + 1, None
            case "run.ended" if data["outcome"] in (Outcome.FINISHED, Outcome.UNFINISHED):
                self.streak, self.reset_by = 0, None


class Difference(Model):
    """A field of a card on which the board and the journal disagree."""

    card: int
    field: str
    board: str | int | None
    journal: str | int | None


class Untripped(Model):
    """A card that has failed more than the breaker allows, and is not tripped."""

    card: int
    state: str
    failures_in_a_row: int
    reset_by: str | None
    """Null if no reset explains it."""


class Audit(Model):
    """The result of comparing the board with the journal."""

    ok: bool
    """There is no difference, and no card has got past the breaker without a reset."""
    checked: int
    differences: list[Difference]
    untripped: list[Untripped]

    @property
    def suspects(self) -> list[int]:
        unexplained = [each.card for each in self.untripped if each.reset_by is None]
        return sorted({*(each.card for each in self.differences), *unexplained})


def audit(db: Connection, principal: Principal) -> Audit:
    replayed = _replay(db, principal)
    query = select(cards.c.id, *(cards.c[name] for name in COMPARED)).where(principal.filter(cards.c.project))
    stored = {row.id: row for row in db.execute(query)}
    differences = [each for card in sorted({*replayed, *stored}) for each in _compare(card, stored, replayed)]
    untripped = [
        Untripped(card=card, state=row.state, failures_in_a_row=tally.streak, reset_by=tally.reset_by)
        for card, row in sorted(stored.items())
        if (tally := replayed.get(card)) and row.state not in (State.TRIPPED, *CLOSED)
        if tally.streak >= MAX_STREAK or tally.reset_by
    ]
    ok = not differences and all(each.reset_by for each in untripped)
    return Audit(ok=ok, checked=len(stored), differences=differences, untripped=untripped)


class Auditor:
    """Runs the audit periodically, and keeps the `audit` alert up to date."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.was_ok = True

    async def step(self) -> None:
        found = await self._journal.read(lambda db: audit(db, SYSTEM))
        message = f"The board and its journal disagree about {named(found.suspects)}.\n"
        message += "`tilldawn audit` lists the differences. Was the database changed by hand?"
        wanted = [] if found.ok else [Alert("audit", "", message, cards=found.suspects)]
        await self._journal.write(lambda tx: reconcile_alerts(tx, "audit", wanted))
        self.was_ok = found.ok


def _replay(db: Connection, principal: Principal) -> dict[int, CardTally]:
    replayed = {
        each.card: each
        for each in CardTally.fetch(db, select(tallies).where(principal.filter(tallies.c.project)))
    }
    query = select(events.c.card, events.c.project, events.c.kind, events.c.actor, events.c.data)
    query = query.where(events.c.card.is_not(None), principal.filter(events.c.project)).order_by(events.c.id)
    for card, project, kind, actor, data in db.execute(query.execution_options(yield_per=5000)):
        if card not in replayed:
            replayed[card] = CardTally(card, project)
        replayed[card].add(kind, actor, data)
    return replayed


def _compare(card: int, stored: Mapping[int, Any], replayed: Mapping[int, CardTally]) -> Iterator[Difference]:
    """A card that one side lacks is null there."""
    for name in COMPARED:
        on_board, in_journal = getattr(stored.get(card), name, None), getattr(replayed.get(card), name, None)
        if on_board != in_journal:
            yield Difference(card=card, field=name, board=on_board, journal=in_journal)
