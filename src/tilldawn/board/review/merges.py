"""A card's place in the merge queue, and what each result of its merge does to the card."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, select

from tilldawn.background.claims import Claimable
from tilldawn.board.cards import commands, dependencies
from tilldawn.board.records import Card, Run
from tilldawn.board.review import evidence
from tilldawn.board.review.lineage import Lineage, Update
from tilldawn.board.review.records import Review
from tilldawn.board.shifts import spending
from tilldawn.board.states import LIVE, State, move, require
from tilldawn.core.errors import Conflict
from tilldawn.core.fields import Model, Time
from tilldawn.core.principal import Principal
from tilldawn.core.text import encodable
from tilldawn.db.tables.review import merges
from tilldawn.journal import Tx
from tilldawn.journal.alerts import Alert, raise_alert, resolve_alert

GATHER_FOR = 1.0
"""While merges are being queued one after another, the next batch waits this long for more."""
MAX_ROUNDS = 3
"""How often one merge sends its card back and keeps its place."""
MAX_WHY = 2000
FAILED = "merge_failed"

_ALL = select(merges).order_by(merges.c.id)


class MergeFailure(Model):
    """Why a card's merge last did not land."""

    at: Time
    commit: str
    why: str
    output: str
    """The end of what the check or the hook printed."""


class Resolution(Model):
    """How a card's agent resolved the conflicts of its merge."""

    since: str
    """The commit with the conflict markers."""
    commit: str
    files: list[str]


@dataclass(kw_only=True)
class Merge(Claimable):
    """A queued merge. Those with a `candidate` are their branch's batch, and its first one is claimed."""

    table = merges

    id: int = 0
    card: int
    starts: int
    """`Card.starts` when `commit` was reviewed. Another run makes the request obsolete."""
    repository: str
    """The common git folder, which is the same from every checkout."""
    target: str
    commit: str
    taken: str
    """`best` or `latest`."""
    head: str | None = None
    """Where the card's branch stood at the request."""
    message: str | None = None
    """The user's own."""
    skips_hook: bool = False
    onto: str | None = None
    candidate: str | None = None
    """The card's change as a commit, on top of `onto` and the batch's earlier cards."""
    final_message: str | None = None
    hook: dict[str, Any] | None = None
    job: int | None = None
    """The merge check that is testing the batch."""
    tested: str | None = None
    """The candidate, once its batch has passed."""
    landing: dict[str, Any] | None = None
    """What `Review.landed` will be. It is stored before the branch moves."""
    is_suspect: bool = False
    """It was in a batch that failed, and the bisection has not cleared it."""
    failed_checks: int = 0
    """Those that it had alone."""
    sent_back_at: float | None = None
    """Set while its agent resolves a conflict or rewrites the message. It starts from `commit`."""
    follow_ups: int = 0
    """`Card.follow_ups_sent` at that time. Another follow-up makes the request obsolete."""
    rounds: int = 0

    @property
    def awaits_check(self) -> bool:
        return self.candidate is not None and self.tested is None

    def __str__(self) -> str:
        return f"its {self.taken} commit {self.commit[:12]} into {self.target}"

    def is_current_for(self, card: Card) -> bool:
        if self.sent_back_at is not None:
            return card.follow_ups_sent == self.follow_ups and card.state in (
                State.READY,
                *LIVE,
                State.REVIEW,
            )
        return card.state == State.REVIEW and card.starts == self.starts

    def batch(self, db: Connection) -> list["Merge"]:
        return [each for each in self.same_branch(db) if each.candidate]

    def same_branch(self, db: Connection) -> list["Merge"]:
        return Merge.fetch(
            db, _ALL.where(merges.c.repository == self.repository, merges.c.target == self.target)
        )


def queued(db: Connection) -> list[Merge]:
    return Merge.fetch(db, _ALL)


def is_queued(db: Connection, card: Card) -> bool:
    return any(merge.is_current_for(card) for merge in _of_card(db, card))


def require_mergeable(principal: Principal, card: Card) -> None:
    # A merge writes to the owner's own branch and checkout, which no sandboxed card can.
    principal.require_owner("merge")
    require(card, "merge")


def enqueue(tx: Tx, merge: Merge, accept: bool = False, is_automatic: bool = False) -> Card:
    """Repeating a request changes nothing. A request for another commit, branch or message replaces it."""
    card = Card.find(tx.db, tx.principal, merge.card)
    require_mergeable(tx.principal, card)
    if not merge.is_current_for(card):
        raise Conflict("changed_meanwhile", f"Card {card.id} has run again meanwhile. Review it again.")
    if accept:
        evidence.accept(tx, card, merge.commit)
    evidence.require_accepted(tx.db, card, merge.commit)
    for earlier in _of_card(tx.db, card):
        asked = ("starts", "commit", "target", "message", "skips_hook")
        if all(getattr(earlier, name) == getattr(merge, name) for name in asked):
            return card
        remove(tx, earlier)
    others = merge.same_branch(tx.db)
    for each in (merge, *(other for other in others if not (other.onto or other.holder))):
        each.due_at = tx.now + GATHER_FOR * bool(others)
        each.save(tx.db)
    resolve_alert(tx, FAILED, str(card.id))
    if not is_automatic:
        spending.release_if_shift_is_over(tx, card)  # a conflict sends it back to its agent
    card.save(tx.db)
    set_status(tx, card, "merge.queued", f"queued to merge {merge}")
    return card


def withdraw(tx: Tx, card_id: int) -> Card:
    card = Card.find(tx.db, tx.principal, card_id)
    if not is_queued(tx.db, card):
        raise Conflict("not_queued", f"Card {card.id} is not queued to merge.")
    remove(tx, _of_card(tx.db, card)[0])
    set_status(tx, card, "merge.withdrawn", f"merge withdrawn by {tx.principal.actor}")
    return card


def after_edit(tx: Tx, card: Card, has_moved: bool) -> None:
    """A queued card is checked again. One with a new base or repository leaves the queue."""
    for merge in _of_card(tx.db, card):
        if has_moved:
            remove(tx, merge)
            set_status(tx, card, "merge.withdrawn", "merge withdrawn, since its base was edited")
        else:
            dissolve(tx, merge.batch(tx.db) if merge.candidate else [merge])


def remove(tx: Tx, merge: Merge) -> None:
    """The rest of its batch is built and checked again without it."""
    if (stored := Merge.get(tx.db, merge.id)) and stored.candidate:
        dissolve(tx, stored.batch(tx.db))
    merge.delete(tx.db)


def dissolve(tx: Tx, batch: list[Merge]) -> None:
    for job in {merge.job for merge in batch if merge.job}:
        if (check := Run.get(tx.db, job)) and check.ended_at is None:
            commands.stop_job(tx, check, "person")
    for merge in batch:
        merge.candidate = merge.job = merge.tested = None
        merge.failures = 0
        merge.save(tx.db)


def landed(tx: Tx, merge: Merge, landing: dict[str, Any]) -> None:
    """The branch has moved, so this is recorded even if the merge was withdrawn a moment ago."""
    card = Card.find(tx.db, tx.principal, merge.card)
    if (review := Review.of(tx.db, card)).landed == landing:
        return
    merge.delete(tx.db)
    tx.emit("merge.landed", card.project, card.id, into=merge.target, commit=merge.commit, tip=landing["tip"])
    if merge.is_current_for(card):
        review.landed = landing
        review.save(tx.db)
        result = f" as {landing['tip'][:12]}" if landing["is_own"] else ", which had it already"
        commands.done(tx, card.id, f"merged {merge}{result}")


def record_failure(tx: Tx, card: Card, commit: str, why: str, output: str = "") -> None:
    review = Review.of(tx.db, card)
    failure = MergeFailure(at=tx.now, commit=commit, why=encodable(why)[:MAX_WHY], output=encodable(output))
    review.merge_failure = failure.model_dump()
    review.save(tx.db)


def fail(tx: Tx, merge: Merge, problem: str, output: str = "") -> None:
    """The card leaves the queue and stays in review, and an alert is raised."""
    card = Card.find(tx.db, tx.principal, merge.card)
    remove(tx, merge)
    if merge.is_current_for(card):
        record_failure(tx, card, merge.commit, problem, output)
        set_status(tx, card, "merge.failed", f"not merged: {problem}\n{output}".strip())
        message = f"Card {card.id} was {card.why}\nSee to that, then run `tilldawn merge {card.id}` again."
        raise_alert(tx, Alert(FAILED, str(card.id), message, card.project, [card.id]))


def reject(tx: Tx, merge: Merge, update: Update, problem: str, output: str, keeps_place: bool) -> None:
    """Sends the card back to its agent, for a conflict, a failed check or a rejected message."""
    if keeps_place and merge.rounds >= MAX_ROUNDS:
        fail(tx, merge, f"{problem} Its agent has had it back {MAX_ROUNDS} times already.", output)
        return
    card = Card.find(tx.db, tx.principal, merge.card)
    tx.emit("merge.rejected", card.project, card.id, why=encodable(problem), keeps_place=keeps_place)
    record_failure(tx, card, merge.commit, problem, output)
    newest = f"The newest {merge.target} has been merged into your folder. "
    advice = {
        (True, True): newest
        + "Resolve the conflicts and change nothing else, and it lands without a new review. "
        + "A binary or deleted file has no markers, and holds only one side.",
        (True, False): "Change no file. Call `finish` again, with a `commit_message` that the hook accepts.",
        (False, True): newest + "Make your work right on top of it.",
    }[keeps_place, bool(update.onto)]
    parts = (f"Commit {merge.commit[:12]} could not be merged into {merge.target}: {problem}", output, advice)
    if keeps_place:
        merge.commit, merge.sent_back_at, merge.follow_ups = update.commit, tx.now, card.follow_ups_sent
        merge.rounds, merge.is_suspect, merge.failed_checks = merge.rounds + 1, False, 0
        merge.release(tx, tx.now)
    else:
        remove(tx, merge)
        review = Review.of(tx.db, card)
        review.withdraw_acceptance()
        review.save(tx.db)
    send_back(tx, card, update, f"sent back by its merge: {problem}", "\n\n".join(filter(None, parts)))


def send_back(tx: Tx, card: Card, update: Update, why: str, feedback: str) -> None:
    """Returns a card from review to its agent, with a commit to build on."""
    parents = dependencies.parents_of(tx.db, card)
    Lineage.of(tx.db, card, parents).record(tx, update)
    if update.onto and len(kept := [each.id for each in parents if each.state != State.CANCELLED]) < len(
        parents
    ):
        dependencies.relink(tx, card, kept)  # it no longer has their work, and would wait for them for ever
    card.feedback = encodable(feedback)
    move(tx, card, State.READY, encodable(why)[:MAX_WHY])
    card.save(tx.db)


def set_status(tx: Tx, card: Card, event: str, why: str, **data: object) -> None:
    """Sets the `why` of a card in review. The event is left out if it would only repeat the last one."""
    if card.why != (why := encodable(why)[:MAX_WHY]) or data:
        if card.state == State.REVIEW:
            card.why = why
            card.save(tx.db)
        tx.emit(event, card.project, card.id, why=why, **data)


def _of_card(db: Connection, card: Card) -> list[Merge]:
    return Merge.fetch(db, _ALL.where(merges.c.card == card.id))
