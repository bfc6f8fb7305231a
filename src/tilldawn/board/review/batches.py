"""Turns in the merge queue. Cards that are checked alike share a batch, and a failed batch is bisected."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlalchemy import Connection

from tilldawn.background import claims
from tilldawn.board.cards.dependencies import parents_of
from tilldawn.board.records import Card
from tilldawn.board.review import evidence, merges
from tilldawn.board.review.merges import FAILED, Merge, Resolution
from tilldawn.board.review.records import Review
from tilldawn.board.scheduling.placement import Obstacle, Placement
from tilldawn.board.states import CLOSED, State
from tilldawn.core.clock import MINUTE
from tilldawn.core.principal import SYSTEM
from tilldawn.journal import Tx
from tilldawn.journal.alerts import Alert, open_alerts, resolve_alert

MAX_BATCH = 50
MAX_TRIES = 3
"""Checks in a row for one batch, if the base keeps moving or the check keeps being interrupted."""
RETRY_AFTER = 5.0
PLACE_KEPT_FOR = 15 * MINUTE
"""How long the queue waits for an agent that resolves a conflict, before later cards pass it."""


@dataclass(frozen=True)
class QueueEntry:
    """A queued merge and its card."""

    merge: Merge
    card: Card

    @property
    def needs_check(self) -> bool:
        return bool(self.card.options.setup or self.card.options.check or self.merge.hook)


class _Queue:
    """The merges into one branch, oldest first."""

    def __init__(self, tx: Tx, entries: list[QueueEntry]) -> None:
        self._tx, self._entries = tx, entries

    def turn(self) -> list[QueueEntry]:
        """The batch that needs a server now, if any."""
        if batch := [each for each in self._entries if each.merge.candidate]:
            first = batch[0].merge
            if not first.awaits_check:
                return batch if first.holder or (first.due_at or 0) <= self._tx.now else []
            if self._has_open_check(first) or not self._why_no_runner(batch[0]):
                return []
            merges.dissolve(self._tx, [each.merge for each in batch])  # that may last for days
        return self._next_batch()

    def _next_batch(self) -> list[QueueEntry]:
        suspects = [each for each in self._entries if each.merge.is_suspect]
        batch, size = list[QueueEntry](), max(1, len(suspects) // 2) if suspects else MAX_BATCH
        for entry in [*suspects, *(each for each in self._entries if not each.merge.is_suspect)]:
            merge, card = entry.merge, entry.card
            if merge.sent_back_at is not None and card.state != State.REVIEW:
                if self._is_worth_waiting_for(card, merge.sent_back_at + PLACE_KEPT_FOR):
                    self._wait_for(entry)
                    break
            elif why := self._why_waiting(entry, batch):
                merges.set_status(self._tx, card, "merge.waiting", f"waiting to merge{why}")
            elif (merge.due_at or 0) > self._tx.now and not merge.holder:
                continue
            elif merge.sent_back_at is not None or merge.tested or merge.failed_checks:
                return batch or [entry]
            elif not batch or _check_key(card, self._tx) == _check_key(batch[0].card, self._tx):
                batch.append(entry)
                if len(batch) == size:
                    break
        return batch

    def _is_worth_waiting_for(self, card: Card, until: float) -> bool:
        """Not if it cannot even start by then."""
        if card.state == State.READY:
            placement = self._placement
            if card.needs_shift and not placement.shift:
                return False
            place = placement.place(card, placement.runners.values())
            if isinstance(place, Obstacle) and (place.is_halt or (place.until or 0) > until):
                return False
        return self._tx.now < until

    def _wait_for(self, resolving: QueueEntry) -> None:
        for each in self._entries:
            if each.merge.id > resolving.merge.id and each.card.state == State.REVIEW:
                why = f"waiting to merge after card {resolving.card.id}, which is back with its agent"
                merges.set_status(self._tx, each.card, "merge.waiting", why)

    def _why_waiting(self, entry: QueueEntry, batch: list[QueueEntry]) -> str | None:
        if parent := unmerged_parent(self._tx.db, entry.card, [each.card.id for each in batch]):
            return f" until card {parent.id} is merged"
        why = entry.needs_check and not entry.merge.landing and self._why_no_runner(entry)
        return f": {why}" if why else None

    def _why_no_runner(self, entry: QueueEntry) -> str | None:
        """For a check that no runner could take, even with a free slot."""
        place = self._placement.place_check(entry.card, self._placement.runners.values())
        return place.why if isinstance(place, Obstacle) and place.no_runner else None

    def _has_open_check(self, merge: Merge) -> bool:
        return any(run.id == merge.job for run in self._placement.open_runs)

    @cached_property
    def _placement(self) -> Placement:
        return Placement(self._tx.db, self._tx.now, self._tx.settings)


def unmerged_parent(db: Connection, card: Card, ahead: Collection[int]) -> Card | None:
    """One that is open, and not among the cards `ahead` of it."""
    parents = (each for each in parents_of(db, card) if each.repo == card.repo and each.id not in ahead)
    return next((each for each in parents if each.state not in CLOSED), None)


def _check_key(card: Card, tx: Tx) -> object:
    """Equal for cards that one merge check can stand for."""
    options = card.options
    commands = [(getattr(options, name), card.subfolder_of(name)) for name in ("setup", "check")]
    sandbox = card.runs_sandboxed(tx.settings), card.confined, card.is_from_stranger, card.sandboxed_commands
    place = card.project, card.repo, set(options.on), options.lock, options.timeout, options.stall
    return commands, sandbox, options.sandbox_grants, place


def has_work(db: Connection) -> bool:
    return bool(merges.queued(db) or _outdated_alerts(db))


def claim(tx: Tx, server: str) -> list[Merge]:
    """Claims at most one batch for each branch, and drops obsolete merges."""
    for alert in _outdated_alerts(tx.db):
        resolve_alert(tx, FAILED, alert.subject)
    turns = []
    for entries in _by_branch(tx).values():
        held = [each for each in entries if each.merge.holder]
        turns += [each.merge for each in (held or _Queue(tx, entries).turn())[:1]]
    return claims.take(tx, turns, server)


def members(tx: Tx, claimed: Merge) -> list[QueueEntry]:
    """The batch of a claimed merge. If it is no longer its turn, the claim is released."""
    entries = _by_branch(tx)[claimed.repository, claimed.target]
    if (stored := claimed.still_held(tx)) is None:
        return []
    batch = _Queue(tx, entries).turn()
    if batch and batch[0].merge.id == stored.id:
        return batch
    stored.release(tx, stored.due_at)
    return []


def current(tx: Tx, batch: list[QueueEntry]) -> list[QueueEntry] | None:
    """The batch as it is stored. None, with the claim released, if a part was withdrawn or has changed."""
    if (first := batch[0].merge.still_held(tx)) is None:
        return None
    found = []
    for each in batch:
        merge, card = Merge.get(tx.db, each.merge.id), Card.find(tx.db, tx.principal, each.card.id)
        is_same = (
            merge
            and merge.candidate == each.merge.candidate
            and card.stored_options == each.card.stored_options
        )
        if not (merge and is_same and merge.is_current_for(card)):
            first.release(tx, tx.now)
            return None
        found.append(QueueEntry(merge, card))
    return found


def propose(tx: Tx, batch: list[QueueEntry], onto: str, built: list[dict[str, Any]]) -> None:
    """Queues the first cards of a batch for their check. `built` holds the new fields of their merges."""
    if (stored := current(tx, batch)) is None:
        return
    tries = stored[0].merge.failures + 1
    merges.dissolve(tx, [each.merge for each in stored])
    for entry, fields in zip(stored, built, strict=False):
        vars(entry.merge).update(fields, onto=onto, landing=None, failures=tries)
        tx.emit("merge.proposed", entry.card.project, entry.card.id, commit=entry.merge.candidate)
    needs_check = any(each.needs_check for each in stored[: len(built)])
    for entry in stored[: len(built)]:
        if not needs_check:
            entry.merge.tested = entry.merge.candidate
            merges.set_status(tx, entry.card, "merge.started", f"merging {entry.merge}")
        entry.merge.release(tx, tx.now)


def begin_landing(tx: Tx, batch: list[QueueEntry], landings: list[dict[str, Any]]) -> bool:
    for entry, landing in zip(stored := current(tx, batch) or [], landings, strict=False):
        entry.merge.landing = landing
        entry.merge.save(tx.db)
    return bool(stored)


def wait(tx: Tx, batch: list[QueueEntry], why: str, is_about_files: bool) -> None:
    """The branch cannot be moved now. If that is due to some cards' files, the others go first."""
    if (stored := current(tx, batch)) is None:
        return
    if is_about_files and len(stored) > 1:
        bisect(tx, [each.merge for each in stored])
        stored[0].merge.release(tx, tx.now)
        return
    for entry in stored:
        if len(stored) == 1:
            entry.merge.candidate, entry.merge.is_suspect = None, False
        entry.merge.failures = 0
        entry.merge.release(tx, tx.now + RETRY_AFTER)
        merges.set_status(tx, entry.card, "merge.waiting", f"waiting to merge: {why}")


def bisect(tx: Tx, failed: list[Merge]) -> None:
    """The first half of the suspects is the next batch. If it lands, the cause is in the second."""
    ids = {merge.id for merge in failed}
    for other in (each for each in failed[0].same_branch(tx.db) if each.id not in ids):
        other.is_suspect = False
        other.save(tx.db)
    for merge in failed:
        merge.is_suspect = len(failed) > 1
    merges.dissolve(tx, failed)


def resume(tx: Tx, batch: list[QueueEntry], commit: str, changed: list[str], outside: list[str]) -> None:
    """Decides on a card that is back from its agent. `outside` are the files with more than was asked for."""
    if (stored := current(tx, batch)) is None:
        return
    merge, card = stored[0].merge, stored[0].card
    if (card.state, card.starts) != (State.REVIEW, batch[0].card.starts):
        merge.release(tx, tx.now)
        return
    review = Review.of(tx.db, card)
    if commit != merge.commit:
        review.resolution = Resolution(since=merge.commit, commit=commit, files=changed[:100]).model_dump()
        review.save(tx.db)
    found = evidence.of(tx.db, card, review, commit)
    if outside:
        problem = f"Its agent changed more than the conflicts, in {', '.join(outside[:10])}. Review it again."
    elif untouched := [path for path in review.conflicts if path not in changed]:
        # It has no markers, so nothing else shows that one side's change would be lost.
        problem = f"Its agent left the conflict in {', '.join(untouched[:10])} as it was. Review it again."
    elif found and found.check == "failed":
        problem = "Its check fails after its agent had it back."
    else:
        problem = evidence.objection(tx.db, card, commit) or ""
    merge.commit, merge.head, merge.starts, merge.sent_back_at = commit, commit, card.starts, None
    merge.taken = "latest"
    merge.release(tx, tx.now)
    if problem:
        merges.fail(tx, merge, problem)


def _by_branch(tx: Tx) -> dict[tuple[str, str], list[QueueEntry]]:
    """Without the merges that are obsolete, which it removes."""
    entries = [
        QueueEntry(merge, Card.find(tx.db, tx.principal, merge.card)) for merge in merges.queued(tx.db)
    ]
    if obsolete := [each for each in entries if not each.merge.is_current_for(each.card)]:
        for each in obsolete:
            merges.remove(tx, each.merge)
        return _by_branch(tx)
    found = defaultdict(list)
    for each in entries:
        found[each.merge.repository, each.merge.target].append(each)
    return found


def _outdated_alerts(db: Connection) -> list[Alert]:
    return [
        each for each in open_alerts(db, FAILED) if Card.find(db, SYSTEM, each.cards[0]).state != State.REVIEW
    ]
