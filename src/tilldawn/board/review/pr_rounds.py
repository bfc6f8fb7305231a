"""Automatic follow-ups from a pull request's CI, reviewers and conflicts, and the limit on them."""

from dataclasses import dataclass, field

from tilldawn.board.cards import commands
from tilldawn.board.records import Card
from tilldawn.board.review.lineage import Update
from tilldawn.board.review.merges import send_back
from tilldawn.board.review.pull_requests import PullRequest
from tilldawn.board.states import State, move
from tilldawn.core.text import counted
from tilldawn.forge.interface import CiState
from tilldawn.journal import Tx


@dataclass
class PrFeedback:
    """What is new on a pull request."""

    handled: list[str] = field(default_factory=list)
    """Replaces `PullRequest.handled`. Keys that cannot come up again are left out, which keeps it short."""
    reasons: list[str] = field(default_factory=list)
    """A few words for each kind of news."""
    parts: list[str] = field(default_factory=list)
    """What the agent is told."""
    update: Update | None = None
    """To merge into the card's folder first."""


def record_ci(tx: Tx, claimed: PullRequest, ci: CiState | None) -> PullRequest | None:
    if (request := claimed.still_held(tx)) and request.ci != ci:
        request.ci, request.ci_at = ci, tx.now
        request.save(tx.db)
        tx.emit("pr.ci", Card.find(tx.db, tx.principal, request.card).project, request.card, ci=ci)
    return request


def record_readiness(tx: Tx, claimed: PullRequest, is_ready: bool) -> None:
    if request := claimed.still_held(tx):
        request.is_ready, state = is_ready, "open" if is_ready else "draft"
        if request.state != state:
            request.state, card = state, Card.find(tx.db, tx.principal, request.card)
            tx.emit("pr.changed", card.project, card.id, url=request.url, state=state)
        request.save(tx.db)


def follow_up(tx: Tx, claimed: PullRequest, seen: Card, feedback: PrFeedback, max_rounds: int) -> None:
    """Sends the news as one follow-up, and marks it as handled in the same write."""
    request, card = claimed.still_held(tx), Card.find(tx.db, tx.principal, seen.id)
    if request is None or (card.state, card.starts) != (State.REVIEW, seen.starts):
        return
    request.handled = feedback.handled
    if feedback.parts:
        rounds = request.rounds_of(card)
        reasons, is_last = "; ".join(feedback.reasons), rounds >= max_rounds
        card = _send(tx, card, feedback, f"sent back by its pull request: {reasons}")
        request.rounds, request.follow_ups = rounds + (not is_last), card.follow_ups_sent
        tx.emit("pr.feedback", card.project, card.id, why=reasons, rounds=request.rounds)
        if is_last:  # the follow-up waits, and goes to the agent with the answer
            problem = f"After {counted(rounds, 'automatic round')}, {request.url} needs more work: {reasons}."
            move(tx, card, State.ASKING, f"{problem} Answer to let the agent go on, or finish it yourself.")
            card.save(tx.db)
    request.save(tx.db)


def _send(tx: Tx, card: Card, feedback: PrFeedback, why: str) -> Card:
    if feedback.update:
        note = "New commits have been merged into your folder. Make your work right on top of them."
        send_back(tx, card, feedback.update, why, note)
    else:
        move(tx, card, State.READY, why)
        card.save(tx.db)
    return commands.follow_up(tx, card.id, "\n\n".join(feedback.parts))
