"""Which cards need a pull request opened, updated or looked at, and what its state does to the card."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection, bindparam, func, select

from tilldawn.background import claims
from tilldawn.background.claims import Claimable
from tilldawn.board.cards import commands
from tilldawn.board.records import Card
from tilldawn.board.review import evidence, inherited_flags
from tilldawn.board.review.lineage import Update
from tilldawn.board.review.merges import send_back
from tilldawn.board.states import CLOSED, State
from tilldawn.core.clock import DAY, HOUR, MINUTE
from tilldawn.core.errors import Conflict
from tilldawn.db.tables.review import pull_requests as table
from tilldawn.forge.interface import OPEN_STATES, ForgeState, RateLimited
from tilldawn.journal import Tx
from tilldawn.journal.alerts import Alert, raise_alert, resolve_alert

MAX_CLAIMS = 2
FOLLOWED_FOR = 30 * DAY
"""How long an open pull request is still looked at after its card was closed."""
PUSHED_FOR = DAY
"""How long a push is still tried after its card was marked done."""
CI_EVERY = MINUTE
"""How often a pull request is read while its CI runs, for up to an hour."""
CI_STARTS_WITHIN = 5 * MINUTE
LIMITS_TO_ALERT = 3
FAILED = "pull_request_failed"

_NEXT_DUE = select(func.min(table.c.due_at))
_DUE = select(table).where(table.c.due_at <= bindparam("now")).order_by(table.c.due_at, table.c.card)


@dataclass(kw_only=True)
class PullRequest(Claimable):
    """Tracks which commit of a card is to be pushed, and its pull request."""

    table = table

    card: int
    wanted: str
    """The commit with which the card last came to review."""
    published: str | None = None
    """The latest commit that a pull request is known to hold."""
    url: str | None = None
    state: str | None = None
    number: int | None = None
    is_ready: bool | None = None
    """Whether tilldawn last marked it ready, or a draft. What a person has chosen since is left alone."""
    ci: str | None = None
    """None if no check is reported for its head."""
    ci_at: float | None = None
    """When `ci` last changed, or a commit was pushed."""
    handled: list[str] = field(default_factory=list)
    """The keys of the failures, comments and conflicts that are not news."""
    rounds: int = 0
    """Automatic follow-ups in a row. Read it through `rounds_of`."""
    follow_ups: int = 0
    """`Card.follow_ups_sent` after the last automatic one."""

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_STATES

    def awaits_ci(self, now: float) -> bool:
        longest = {None: CI_STARTS_WITHIN, "pending": HOUR}.get(self.ci, 0)
        return self.is_open and now < (self.ci_at or 0) + longest

    def sent_last_follow_up(self, card: Card) -> bool:
        return card.follow_ups_sent == self.follow_ups > 0

    def rounds_of(self, card: Card) -> int:
        return self.rounds if self.sent_last_follow_up(card) else 0

    def needs_push(self, card: Card) -> bool:
        return self.wanted != self.published and card.state != State.CANCELLED and card.options.pr


def queue_push(tx: Tx, card: Card) -> None:
    """Queues a push, in the write that brings a card to review, so that closing the card cannot skip it."""
    if not (card.state == State.REVIEW and card.head and card.options.pr):
        return
    inherited_flags.update(tx, card)
    if not evidence.blocks_push(tx.db, card):
        request = PullRequest.get(tx.db, card.id) or PullRequest(card=card.id, wanted=card.head, due_at=None)
        request.wanted, request.due_at = card.head, tx.now
        request.save(tx.db)
        tx.emit("pr.queued", card.project, card.id, commit=card.head)


def accept_and_push(tx: Tx, card_id: int, seen: list[str] | None) -> Card:
    """`seen` are the fingerprints of the flags that the person has read."""
    card = Card.find(tx.db, tx.principal, card_id)
    if not (evidence.objection(tx.db, card) or evidence.blocks_push(tx.db, card)):
        raise Conflict("not_flagged", f"Card {card.id} has no flag to accept.")
    evidence.accept(tx, card, seen=seen)
    if card.options.pr:
        evidence.accept(tx, card, card.head, seen)  # what is pushed, also for a scored card
    card.why = None if card.state == State.REVIEW else card.why
    card.save(tx.db)
    queue_push(tx, card)
    for other in inherited_flags.flagged_beside(tx.db, card):
        queue_push(tx, other)
    return card


def of_cards(db: Connection, cards: Sequence[Card]) -> dict[int, PullRequest]:
    query = select(table).where(table.c.card.in_([card.id for card in cards]))
    return {request.card: request for request in PullRequest.fetch(db, query)} if cards else {}


def next_due(db: Connection) -> float | None:
    due: float | None = db.scalar(_NEXT_DUE)
    return due


def claim(tx: Tx, server: str) -> list[PullRequest]:
    """Claims the pull requests that are due."""
    return claims.take(tx, PullRequest.fetch(tx.db, _DUE, {"now": tx.now}), server, MAX_CLAIMS)


def record(
    tx: Tx, claimed: PullRequest, seen: ForgeState | None, published: str | None
) -> PullRequest | None:
    """Stores what GitHub reports about the card's newest pull request. The claim is kept."""
    if (request := claimed.still_held(tx)) is None:
        return None
    card = Card.find(tx.db, tx.principal, request.card)
    if published != request.published:
        request.published, request.ci, request.ci_at = published, None, tx.now
    if seen and seen.url != request.url:
        request.is_ready = None
    if seen and (request.url, request.state) != (seen.url, seen.state):
        kind = "pr.changed" if request.url == seen.url else "pr.opened"
        request.url, request.state = seen.url, seen.state
        tx.emit(kind, card.project, card.id, url=seen.url, state=seen.state)
    elif published != claimed.published:
        tx.emit("pr.updated", card.project, card.id, url=request.url, commit=published)
    request.number = seen.number if seen else request.number
    # A follow-up that the merge left behind is not thrown away: it gets a pull request of its own.
    if request.state == "merged" and card.state in (State.REVIEW, State.ASKING) and card.head == published:
        commands.done(tx, card.id, f"its pull request was merged: {request.url}")
    request.save(tx.db)
    return request


def finish(tx: Tx, claimed: PullRequest, every: float) -> None:
    """Ends a pass that has succeeded."""
    if (request := claimed.still_held(tx)) is None:
        return
    card, request.failures = Card.find(tx.db, tx.principal, request.card), 0
    resolve_alert(tx, FAILED, str(card.id))
    every = min(every, CI_EVERY) if request.awaits_ci(tx.now) else every
    if (request.wanted, request.due_at) != (claimed.wanted, claimed.due_at):  # it was queued again meanwhile
        request.release(tx, tx.now)
    else:
        request.release(tx, tx.now + every if _is_followed(request, card, tx.now) else None)


def postpone(tx: Tx, claimed: PullRequest, limit: RateLimited) -> None:
    """A rate limit raises the alert only if it keeps coming back."""
    if request := claimed.still_held(tx):
        request.failures += 1
        if request.failures >= LIMITS_TO_ALERT:
            _alert(tx, request, Card.find(tx.db, tx.principal, request.card), str(limit))
        request.release(tx, limit.until)


def diverged(tx: Tx, claimed: PullRequest, theirs: Update, every: float) -> None:
    """Someone else has pushed to the branch. Their commits are merged in, never overwritten."""
    if (request := claimed.still_held(tx)) is None:
        return
    card = Card.find(tx.db, tx.principal, request.card)
    if card.state == State.REVIEW and card.head == claimed.wanted:
        feedback = "Someone else has pushed to your pull request. Their commits have been merged into your "
        feedback += "folder. See that the work is still right."
        send_back(tx, card, theirs, "sent back to take in what was pushed to its pull request", feedback)
    request.release(tx, None if card.state in CLOSED else tx.now + every)


def fail(tx: Tx, claimed: PullRequest, problem: str) -> None:
    if (request := claimed.still_held(tx)) is None:
        return
    card = Card.find(tx.db, tx.principal, request.card)
    needs_push = request.needs_push(card)
    if not card.options.pr or (
        card.state in CLOSED and not (needs_push and tx.now < card.moved_at + PUSHED_FOR)
    ):
        if needs_push:
            tx.emit("pr.abandoned", card.project, card.id, commit=request.wanted, why=problem)
        resolve_alert(tx, FAILED, str(card.id))
        request.release(tx, tx.now + DAY if _is_followed(request, card, tx.now) and not needs_push else None)
        return
    _alert(tx, request, card, problem)
    request.retry_later(tx, 10, 15 * MINUTE)


def _alert(tx: Tx, request: PullRequest, card: Card, problem: str) -> None:
    verb = "opened" if request.url is None else "updated" if request.needs_push(card) else "read"
    message = f"The pull request of card {card.id} cannot be {verb}, and is tried again: {problem}"
    raise_alert(tx, Alert(FAILED, str(card.id), message, card.project, [card.id]))


def _is_followed(request: PullRequest, card: Card, now: float) -> bool:
    if card.state not in CLOSED:
        return request.url is not None or card.options.pr
    return request.is_open and now < card.moved_at + FOLLOWED_FOR
