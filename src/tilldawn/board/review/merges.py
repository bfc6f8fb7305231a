"""The merge queue's rules: which card is next in each repository, and what each result does to the card."""

from dataclasses import dataclass

from sqlalchemy import Connection, exists, select

from tilldawn.background import claims
from tilldawn.background.claims import Claimable
from tilldawn.board.cards import commands
from tilldawn.board.cards.dependencies import parents_of
from tilldawn.board.records import Card, Run
from tilldawn.board.review import evidence
from tilldawn.board.scheduling.placement import Obstacle, Placement
from tilldawn.board.shifts import spending
from tilldawn.board.states import CLOSED, State, move, require
from tilldawn.core.errors import Conflict
from tilldawn.core.principal import SYSTEM, Principal
from tilldawn.core.text import encodable
from tilldawn.db.tables.board import jobs
from tilldawn.db.tables.review import merges
from tilldawn.journal import Tx
from tilldawn.journal.alerts import Alert, open_alerts, raise_alert, resolve_alert
from tilldawn.protocol.jobs import JobKind

RETRY_AFTER = 5.0
MAX_TRIES = 3
"""Checks in a row for one merge, if the base keeps moving or the check keeps being interrupted."""
MAX_WHY = 2000
FAILED = "merge_failed"

_ALL = select(merges).order_by(merges.c.id)
# By card, since the check of a withdrawn merge may still be stopping.
HAS_OPEN_CHECK = exists().where(
    jobs.c.card == merges.c.card, jobs.c.kind == JobKind.MERGE_CHECK, jobs.c.ended_at.is_(None)
)


@dataclass(kw_only=True)
class Merge(Claimable):
    """A card's place in the merge queue. `failures` counts the checks of its present turn."""

    table = merges

    id: int = 0
    card: int
    starts: int
    """`Card.starts` when the merge was requested. Another run makes the request obsolete."""
    repository: str
    """The common git folder, which is the same from every checkout."""
    target: str
    commit: str
    taken: str
    """`best` or `latest`."""
    onto: str | None = None
    candidate: str | None = None
    """The result of merging onto `onto`. While it is set, no other merge in the repository goes ahead."""
    job: int | None = None
    """The merge check that is testing the candidate."""
    tested: str | None = None
    """The candidate, once it has passed."""
    head: str | None = None
    message: str | None = None
    final_message: str | None = None
    hook: object = None
    landing: object = None
    sent_back_at: float | None = None
    follow_ups: int = 0
    failed_checks: int = 0
    rounds: int = 0
    is_suspect: bool = False
    skips_hook: bool = False

    @property
    def awaits_check(self) -> bool:
        return self.candidate is not None and self.tested is None

    def __str__(self) -> str:
        return f"its {self.taken} commit {self.commit[:12]} into {self.target}"

    def is_current_for(self, card: Card) -> bool:
        """Whether the card is still as it was reviewed."""
        return card.state == State.REVIEW and card.starts == self.starts


def queued(db: Connection) -> list[Merge]:
    return Merge.fetch(db, _ALL)


def has_work(db: Connection) -> bool:
    return bool(queued(db) or _outdated_alerts(db))


def require_mergeable(principal: Principal, card: Card) -> None:
    # A merge writes to the owner's own branch and checkout, which no sandboxed card can.
    principal.require_owner("merge")
    require(card, "merge")


def enqueue(tx: Tx, merge: Merge, accept: bool = False) -> Card:
    """Repeating a request changes nothing. A request for another commit or branch replaces it."""
    card = Card.find(tx.db, tx.principal, merge.card)
    require_mergeable(tx.principal, card)
    if not merge.is_current_for(card):
        raise Conflict("changed_meanwhile", f"Card {card.id} has run again meanwhile. Review it again.")
    if accept:
        evidence.accept(tx, card)
    evidence.require_accepted(card)
    for earlier in _of_card(tx, card):
        if (earlier.starts, earlier.commit, earlier.target) == (merge.starts, merge.commit, merge.target):
            return card
        _remove(tx, earlier)
    merge.due_at = tx.now
    merge.save(tx.db)
    resolve_alert(tx, FAILED, str(card.id))
    spending.release_if_shift_is_over(tx, card)  # a conflict sends it back to its agent
    card.save(tx.db)
    set_status(tx, card, "merge.queued", f"queued to merge {merge}")
    return card


def withdraw(tx: Tx, card_id: int) -> Card:
    card = Card.find(tx.db, tx.principal, card_id)
    if not (found := [merge for merge in _of_card(tx, card) if merge.is_current_for(card)]):
        raise Conflict("not_queued", f"Card {card.id} is not queued to merge.")
    _remove(tx, found[0])
    set_status(tx, card, "merge.withdrawn", f"merge withdrawn by {tx.principal.actor}")
    return card


def claim(tx: Tx, server: str) -> list[Merge]:
    """Claims at most one merge in each repository, oldest first, and drops obsolete ones."""
    for alert in _outdated_alerts(tx.db):
        resolve_alert(tx, FAILED, alert.subject)
    turns: dict[str, Merge] = {}
    for merge in queued(tx.db):
        card = Card.find(tx.db, tx.principal, merge.card)
        if not merge.is_current_for(card):
            _remove(tx, merge)
        elif why := _why_no_runner(tx, merge, card):
            # That may last for days, so it gives up its turn.
            merge.candidate, merge.failures = None, 0
            merge.save(tx.db)
            set_status(tx, card, "merge.waiting", f"waiting to merge: {why}")
        elif merge.holder or merge.candidate:
            turns[merge.repository] = merge
        elif parent := _unmerged_parent(tx, card):
            set_status(tx, card, "merge.waiting", f"waiting to merge until card {parent.id} is merged")
        elif (merge.due_at or 0) <= tx.now:
            turns.setdefault(merge.repository, merge)
    return claims.take(tx, [merge for merge in turns.values() if not merge.awaits_check], server)


def still_held(tx: Tx, merge: Merge) -> tuple[Merge, Card] | None:
    """The merge as it is stored, and its card, unless it was withdrawn or taken over."""
    stored, card = merge.still_held(tx), Card.find(tx.db, tx.principal, merge.card)
    return (stored, card) if stored and merge.is_current_for(card) else None


def propose(tx: Tx, merge: Merge, onto: str, candidate: str) -> bool:
    """Queues the merged commit for its check. Returns True if there is nothing to check, and it may land."""
    if (held := still_held(tx, merge)) is None:
        return False
    merge, card = held
    merge.onto, merge.candidate, merge.tested, merge.job = onto, candidate, None, None
    merge.failures += 1
    tx.emit("merge.proposed", card.project, card.id, commit=candidate)
    if card.options.setup or card.options.check:
        merge.release(tx, tx.now)
        return False
    set_status(tx, card, "merge.started", f"merging {merge}")
    merge.tested = candidate
    merge.save(tx.db)
    return True


def wait(tx: Tx, merge: Merge, why: str) -> None:
    """Lets the others go first, and tries again in a while."""
    if held := still_held(tx, merge):
        held[0].candidate, held[0].failures = None, 0
        held[0].release(tx, tx.now + RETRY_AFTER)
        set_status(tx, held[1], "merge.waiting", f"waiting to merge: {why}")


def landed(tx: Tx, merge: Merge, tip: str) -> None:
    """The branch has moved, so this is recorded even if the merge was withdrawn a moment ago."""
    card = Card.find(tx.db, tx.principal, merge.card)
    if card.state == State.DONE and Merge.get(tx.db, merge.id) is None:
        return
    merge.delete(tx.db)
    tx.emit("merge.landed", card.project, card.id, into=merge.target, commit=merge.commit, tip=tip)
    if merge.is_current_for(card):
        commands.done(tx, card.id, f"merged {merge}")


def fail(tx: Tx, merge: Merge, problem: str) -> None:
    """For a problem that the agent cannot fix. The card stays in review, and an alert is raised."""
    if held := still_held(tx, merge):
        merge.delete(tx.db)
        card = held[1]
        set_status(tx, card, "merge.failed", f"not merged: {problem}")
        message = f"Card {card.id} was {card.why}\nFix that, then run `tilldawn merge {card.id}` again."
        raise_alert(tx, Alert(FAILED, str(card.id), message, card.project, [card.id]))


def reject(tx: Tx, merge: Merge, onto: str, problem: str, details: str = "") -> None:
    """For a conflict or a failed check. The card goes back to its agent."""
    if held := still_held(tx, merge):
        merge.delete(tx.db)
        card = held[1]
        tx.emit("merge.rejected", card.project, card.id, why=problem)
        parts = (
            f"Commit {merge.commit[:12]} could not be merged into {merge.target}: {problem}",
            details,
            f"The newest {merge.target} has been merged into your folder. Make your work right on top of it.",
        )
        card.base_commit = onto  # or the report would count what the base has gained as the card's work
        send_back(tx, card, onto, f"sent back by its merge: {problem}", "\n\n".join(filter(None, parts)))


def send_back(tx: Tx, card: Card, pending_merge: str, why: str, feedback: str) -> None:
    """Returns a card from review to its agent, with a commit to build on."""
    card.pending_merge, card.feedback = pending_merge, encodable(feedback)
    move(tx, card, State.READY, encodable(why)[:MAX_WHY])
    card.save(tx.db)


def set_status(tx: Tx, card: Card, event: str, why: str, **data: object) -> None:
    """Sets the card's `why`. The event is left out if it would only repeat the last one."""
    if card.why != (why := encodable(why)[:MAX_WHY]) or data:
        move(tx, card, State.REVIEW, why)
        card.save(tx.db)
        tx.emit(event, card.project, card.id, why=why, **data)


def _why_no_runner(tx: Tx, merge: Merge, card: Card) -> str | None:
    """For a merge whose check no runner could take, even with a free slot."""
    needs_check = merge.onto and not merge.tested and (card.options.setup or card.options.check)
    if merge.holder or not (needs_check or merge.awaits_check):
        return None
    if tx.db.scalar(select(HAS_OPEN_CHECK).select_from(merges).where(merges.c.id == merge.id)):
        return None
    placement = Placement(tx.db, tx.now, tx.settings)
    place = placement.place_check(card, placement.runners.values())
    return place.why if isinstance(place, Obstacle) and place.no_runner else None


def _unmerged_parent(tx: Tx, card: Card) -> Card | None:
    parents = parents_of(tx.db, card)
    return next((each for each in parents if each.repo == card.repo and each.state not in CLOSED), None)


def _outdated_alerts(db: Connection) -> list[Alert]:
    return [
        each for each in open_alerts(db, FAILED) if Card.find(db, SYSTEM, each.cards[0]).state != State.REVIEW
    ]


def _remove(tx: Tx, merge: Merge) -> None:
    merge.delete(tx.db)
    if merge.job and (check := Run.get(tx.db, merge.job)) and check.ended_at is None:
        commands.stop_job(tx, check, "person")


def _of_card(tx: Tx, card: Card) -> list[Merge]:
    return Merge.fetch(tx.db, _ALL.where(merges.c.card == card.id))
