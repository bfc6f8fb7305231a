"""Which cards need a pull request opened, updated or looked at, and what its state does to the card."""

from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, bindparam, func, select

from tilldawn.board import commands
from tilldawn.board.claims import Claimable
from tilldawn.board.merges import send_back
from tilldawn.board.records import Card
from tilldawn.board.states import CLOSED, State
from tilldawn.clock import DAY, MINUTE, backoff
from tilldawn.db.tables.review import pull_requests as table
from tilldawn.health.alerts import Alert, raise_alert, resolve_alert
from tilldawn.journal import Tx

AT_ONCE = 2
FOLLOWED_FOR = 30 * DAY
"""How long an open pull request is still looked at after its card was closed."""
PUSHED_FOR = DAY
"""How long a push is still tried after its card was marked done."""
FAILED = "pull_request_failed"

PrState = Literal["draft", "open", "merged", "closed"]

_NEXT_DUE = select(func.min(table.c.due_at))
_DUE = select(table).where(table.c.due_at <= bindparam("now")).order_by(table.c.due_at, table.c.card)


@dataclass(kw_only=True)
class PullRequest(Claimable):
    table = table

    wanted: str
    """The commit with which the card last came to review."""
    published: str | None = None
    """The latest commit that a pull request is known to hold."""
    failures: int = 0

    def is_to_push(self, card: Card) -> bool:
        return self.wanted != self.published and card.state != State.CANCELLED and card.options.pr


@dataclass(frozen=True)
class Seen:
    url: str
    state: PrState
    head: str


def want(tx: Tx, card: Card) -> None:
    """In the write that brings a card to review, so that closing it at once cannot lose its pull request."""
    if card.state == State.REVIEW and card.head and card.options.pr:
        request = PullRequest.get(tx.db, card.id) or PullRequest(card=card.id, wanted=card.head, due_at=None)
        request.wanted, request.due_at = card.head, tx.now
        request.save(tx.db)
        tx.emit("pr.queued", card.project, card.id, commit=card.head)


def next_due(db: Connection) -> float | None:
    due: float | None = db.scalar(_NEXT_DUE)
    return due


def claim(tx: Tx, server: str) -> list[PullRequest]:
    """The pull requests that `server` holds from now on."""
    due = PullRequest.fetch(tx.db, _DUE, {"now": tx.now})
    free = [request for request in due if not request.is_held_by_another(server, tx.now)]
    ours = sorted(free, key=lambda request: request.holder != server)[:AT_ONCE]
    for request in ours:
        request.hold(tx, server)
    return ours


def record(tx: Tx, claimed: PullRequest, seen: Seen | None, published: str | None, every: float) -> None:
    """Takes in what the forge says of the card's newest pull request."""
    if (request := _still_held(tx, claimed)) is None:
        return
    card = Card.find(tx.db, tx.scope, request.card)
    request.published, request.failures = published, 0
    resolve_alert(tx, FAILED, str(card.id))
    if seen and (card.pr_url, card.pr_state) != (seen.url, seen.state):
        kind = "pr.changed" if card.pr_url == seen.url else "pr.opened"
        card.pr_url, card.pr_state = seen.url, seen.state
        card.save(tx.db)
        tx.emit(kind, card.project, card.id, url=seen.url, state=seen.state)
    elif published != claimed.published:
        tx.emit("pr.updated", card.project, card.id, url=card.pr_url, commit=published)
    # A follow-up that the merge left behind is not thrown away: it gets a pull request of its own.
    if card.pr_state == "merged" and card.state == State.REVIEW and card.head == published:
        card = commands.done(tx, card.id, f"its pull request was merged: {card.pr_url}")
    if request.wanted != claimed.wanted:
        request.release(tx, tx.now)
    else:
        request.release(tx, tx.now + every if _is_followed(card, tx.now) else None)


def diverged(tx: Tx, claimed: PullRequest, theirs: str, every: float) -> None:
    """Someone else has pushed to the branch. Their commits are taken in, never overwritten."""
    if (request := _still_held(tx, claimed)) is None:
        return
    card = Card.find(tx.db, tx.scope, request.card)
    if card.state == State.REVIEW and card.head == claimed.wanted:
        feedback = "Someone else has pushed to your pull request. Their commits have been merged into your "
        feedback += "folder. See that the work is still right."
        send_back(tx, card, theirs, "sent back to take in what was pushed to its pull request", feedback)
    request.release(tx, None if card.state in CLOSED else tx.now + every)


def fail(tx: Tx, claimed: PullRequest, problem: str) -> None:
    if (request := _still_held(tx, claimed)) is None:
        return
    card = Card.find(tx.db, tx.scope, request.card)
    is_owed = request.is_to_push(card)
    if not card.options.pr or (
        card.state in CLOSED and not (is_owed and tx.now < card.moved_at + PUSHED_FOR)
    ):
        if is_owed:
            tx.emit("pr.abandoned", card.project, card.id, commit=request.wanted, why=problem)
        resolve_alert(tx, FAILED, str(card.id))
        request.release(tx, tx.now + DAY if _is_followed(card, tx.now) and not is_owed else None)
        return
    request.failures += 1
    verb = "opened" if card.pr_url is None else "updated" if is_owed else "read"
    message = f"The pull request of card {card.id} cannot be {verb}, and is tried again: {problem}"
    raise_alert(tx, Alert(FAILED, str(card.id), message, card.project, [card.id]))
    request.release(tx, tx.now + backoff(request.failures, 10, 15 * MINUTE))


def _is_followed(card: Card, now: float) -> bool:
    if card.state not in CLOSED:
        return card.pr_url is not None or card.options.pr
    return card.pr_state in ("draft", "open") and now < card.moved_at + FOLLOWED_FOR


def _still_held(tx: Tx, claimed: PullRequest) -> PullRequest | None:
    stored = PullRequest.get(tx.db, claimed.card)
    return stored if stored and stored.holder == claimed.holder else None
