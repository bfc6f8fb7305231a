"""Recording polls. A poll, the baseline that it moves and the card that it makes commit together."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import bindparam, exists, select

from tilldawn.board.cards.validation import ValidatedCard
from tilldawn.core.clock import local_time
from tilldawn.db.tables.watches import polls, watches
from tilldawn.journal import Tx
from tilldawn.triggers.rate_limit import Delay
from tilldawn.triggers.watches import baselines, delivery, due, rules
from tilldawn.triggers.watches.failure import PollFailure, Throttled
from tilldawn.triggers.watches.parsing.content import ContentChange
from tilldawn.triggers.watches.records import NOT_ACCEPTED, PollStatus, Validators, Watch

MAX_KEPT_DIFF = 250_000
PRUNE_BATCH = 5000

# Most polls change nothing else, so a batch of them is written with one statement.
_POLL_COLUMNS = ("due_at", "holder", "held_until", "polled_at", "status", "failures")
_BODY_COLUMNS = ("digest", "validated_url", "etag", "last_modified", "fetched_at", "not_modified")
_UPDATE = watches.update().where(watches.c.id == bindparam("watch"))
_HOLDERS = select(watches.c.id, watches.c.holder, watches.c.due_at).where(
    watches.c.id.in_(bindparam("ids", expanding=True))
)


@dataclass
class PollResult:
    """What a poll found, before it is recorded."""

    watch: Watch
    status: PollStatus
    accepted: tuple[str, Validators] | None = None
    """The body's digest and validators, only if the baseline now matches that body."""
    baseline: bytes | None = None
    change: ContentChange | None = None
    delay: Delay | None = None
    card: ValidatedCard | None = None
    failure: PollFailure | None = None


def record(tx: Tx, results: Sequence[PollResult]) -> int:
    """Returns how many still had their claim. The results are not modified, so the write can be retried."""
    held = {row.id: row for row in tx.db.execute(_HOLDERS, {"ids": [result.watch.id for result in results]})}
    claimed = {(row.id, row.holder) for row in held.values()}
    results = [result for result in results if (result.watch.id, result.watch.holder) in claimed]
    if not results:
        return 0
    new_polls, updates = [], []
    for result in results:
        watch = copy(result.watch)
        new_polls.append(_apply(tx.acting_as(watch.principal), watch, result))
        if (due_at := held[watch.id].due_at) != result.watch.due_at:
            watch.due_at = due_at  # it was made due again meanwhile
        updates.append(
            {"watch": watch.id} | {name: vars(watch)[name] for name in _POLL_COLUMNS + _BODY_COLUMNS}
        )
    tx.db.execute(polls.insert(), new_polls)
    tx.db.execute(_UPDATE, updates)
    if moved := {result.watch.id: result.baseline for result in results if result.baseline}:
        baselines.store(tx.db, moved)
    return len(results)


def prune(tx: Tx, retention: float) -> bool:
    """Removes some old polls, and ended watches that have none left. True if there may be more."""
    cutoff = tx.now - retention
    old = select(polls.c.id).where(polls.c.at < cutoff).limit(PRUNE_BATCH)
    removed = tx.db.execute(polls.delete().where(polls.c.id.in_(old))).rowcount
    has_polls = exists().where(polls.c.watch == watches.c.id)
    tx.db.execute(watches.delete().where(watches.c.state == "ended", watches.c.ended_at < cutoff, ~has_polls))
    return removed == PRUNE_BATCH


def _apply(tx: Tx, watch: Watch, result: PollResult) -> dict[str, Any]:
    """Brings `watch` up to date, and returns the poll's row."""
    card = _deliver(tx, watch, result.change, result.card) if result.change and result.card else None
    reason, detail = result.failure and result.failure.reason, _detail(result)
    if _needs_event(watch.status, result.status):
        tx.emit("watch.polled", watch.project, card, watch=watch.id, status=result.status, detail=detail)
    if result.failure:
        watch.count_failure(tx, _alert_message(watch, result.failure))
    else:
        watch.clear_failures(tx)
    if result.accepted:
        watch.digest, known = result.accepted
        watch.validated_url, watch.etag, watch.last_modified = known.url, known.etag, known.last_modified
        watch.fetched_at, watch.not_modified = tx.now, 0
    elif result.status is PollStatus.UNCHANGED:
        watch.not_modified += 1
    watch.polled_at, watch.status = tx.now, result.status
    watch.due_at = rules.next_due(watch, result.delay, tx.now)
    if isinstance(result.failure, Throttled):
        due.delay_hosts(tx, {result.failure.host: result.failure.until})
        watch.due_at = max(watch.due_at, result.failure.until)
    watch.holder, watch.held_until = None, 0  # `release` would save each row separately
    row = {"watch": watch.id, "at": tx.now, "status": result.status, "card": card}
    return row | {"reason": reason, "detail": detail, "diff": _kept_diff(result)}


def _deliver(tx: Tx, watch: Watch, change: ContentChange, validated: ValidatedCard) -> int:
    card = delivery.deliver(tx, watch, change, replace(validated, card=replace(validated.card)))
    count = watch.reports_today(tx.now) + 1
    tx.db.execute(
        _UPDATE, {"watch": watch.id, "reported_at": tx.now, "reports_that_day": count, "last_card": card.id}
    )
    return card.id


def _needs_event(previous: str | None, status: PollStatus) -> bool:
    """The polls table has the full history. The journal gets only changes, of content or of status."""
    if status is PollStatus.UNCHANGED:
        return previous in NOT_ACCEPTED
    return status is PollStatus.CHANGED or status != previous


def _alert_message(watch: Watch, failure: PollFailure) -> str:
    return (
        f"The watch {watch.name} has failed {watch.failures + 1} times in a row ({failure.reason}), "
        f"so changes go unnoticed. {failure.detail} See `tilldawn watch show {watch.id}`."
    )


def _detail(result: PollResult) -> str | None:
    if result.failure:
        return result.failure.detail
    if not result.change:
        return None
    if result.status is PollStatus.UNCONFIRMED:
        return f"{result.change.summary} Most of the text is gone, so the next poll must confirm it."
    if result.delay:
        return f"{result.change.summary} Held until {local_time(result.delay.until)}."
    return result.change.summary + ("" if result.change.wanted else " The required pattern is not in them.")


def _kept_diff(result: PollResult) -> str | None:
    """Nothing bounds how often a change is held or unmatched, so those keep only the excerpt."""
    if not result.change:
        return None
    is_kept_whole = result.status is PollStatus.CHANGED and len(result.change.diff) <= MAX_KEPT_DIFF
    return result.change.diff if is_kept_whole else result.change.excerpt
