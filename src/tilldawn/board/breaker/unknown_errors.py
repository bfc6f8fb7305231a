"""Decides whether an API error that no table knows is the card's fault or the account's.

Such an error before any tool call is not counted at first. If a second card gets it too, the agent is held.
If another card works with that agent right afterwards, the error counts against the cards that had it.
"""

from sqlalchemy import func, select

from tilldawn.board.breaker import breaker
from tilldawn.board.records import Card, Run
from tilldawn.board.states import CLOSED, State
from tilldawn.core.clock import DAY, MINUTE
from tilldawn.core.fingerprints import key_of, mask
from tilldawn.db.tables.board import cards, runs
from tilldawn.journal import Tx
from tilldawn.protocol.messages import Ended
from tilldawn.runner.steps.agent import AgentResult

COMPARABLE_FOR = 2 * MINUTE
"""A run that works later than this says nothing about an error, since the account may have recovered."""

_SUSPECTS = select(runs).join(cards, cards.c.suspect_run == runs.c.id).where(cards.c.state.not_in(CLOSED))


def is_suspect(card: Card, report: Ended) -> bool:
    """Whether the error could be the account's. One that has counted against this card before is not."""
    is_its_own = card.streak > 0 and card.cause == key_of(mask(report.error or ""))
    return report.last(AgentResult).is_unknown_api_error and not report.tool_calls and not is_its_own


def is_shared(tx: Tx, run: Run, report: Ended) -> bool:
    """Whether another card has had the same error, with nothing to show that it was that card's own."""
    same = (
        runs.c.agent == run.agent,
        runs.c.cause == key_of(mask(report.error or "")),
        runs.c.card != run.card,
    )
    if Run.fetch(tx.db, _SUSPECTS.where(*same).limit(1)):
        return True
    # A card that was alone with the error has tripped on it by now.
    failed_at = tx.db.scalar(select(func.max(runs.c.ended_at)).where(*same, runs.c.ended_at > tx.now - DAY))
    if failed_at is None:
        return False
    since = func.coalesce(runs.c.ended_at, tx.now) > failed_at
    return not tx.db.scalar(
        select(runs.c.id).where(runs.c.agent == run.agent, runs.c.working, since).limit(1)
    )


def defer(card: Card, run: Run) -> None:
    card.suspect_run, run.cause = run.id, key_of(mask(run.error or ""))


def count(tx: Tx, card: Card) -> bool:
    """Counts the card's deferred error, if it has one. Returns whether that tripped it."""
    run, card.suspect_run = Run.get(tx.db, card.suspect_run) if card.suspect_run else None, None
    if run is None:
        return False
    tx.emit("run.counted", card.project, card.id, run=run.id, error=run.error)
    tripped = breaker.fail(tx, card, run, run.error or "")
    run.save(tx.db)
    return tripped


def settle(tx: Tx, card: Card, working: Run) -> None:
    """For a run that shows that its agent works on its runner. The caller saves the card."""
    card.suspect_run = None
    earlier = runs.c.agent == working.agent, runs.c.runner == working.runner
    for run in Run.fetch(tx.db, _SUSPECTS.where(*earlier, runs.c.ended_at <= working.started_at)):
        other = Card.find(tx.db, tx.principal, run.card)
        if other.id == card.id or other.state != State.READY:
            continue
        if working.started_at - (run.ended_at or 0) <= COMPARABLE_FOR:
            count(tx, other)
        other.suspect_run = None
        other.save(tx.db)
