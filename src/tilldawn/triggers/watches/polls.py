"""Recording polls. A poll, the baseline that it moves and the card that it makes commit together."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import bindparam, exists, select

from tilldawn.board.cards.validation import ValidatedCard
from tilldawn.core.clock import local_time
from tilldawn.db.tables.watches import baselines, polls, watches
from tilldawn.journal import Tx
from tilldawn.triggers.watches import delivery, due, rules
from tilldawn.triggers.watches.failure import PollFailure, Throttled
from tilldawn.triggers.watches.parsing.content import Change
from tilldawn.triggers.watches.records import PollStatus, Validators, Watch

MAX_KEPT_DIFF = 250_000
PRUNED_AT_ONCE = 5000

# Most polls change nothing else, so a batch of them is written with one statement.
_EVERY_POLL = ("due_at", "holder", "held_until", "polled_at", "status", "failures")
_ACCEPTED = ("digest", "validated_url", "etag", "last_modified", "fetched_at", "not_modified")
_UPDATE = watches.update().where(watches.c.id == bindparam("watch"))
_NOW_HELD = select(watches.c.id, watches.c.holder, watches.c.due_at).where(
    watches.c.id.in_(bindparam("ids", expanding=True))
)


@dataclass
class PollResult:
    """What a poll found, yet to be recorded."""

    watch: Watch
    status: PollStatus
    accepted: tuple[str, Validators] | None = None
    """The body's digest and validators, only if the baseline now stands for that body."""
    baseline: bytes | None = None
    change: Change | None = None
    delay: rules.Delay | None = None
    card: ValidatedCard | None = None
    failure: PollFailure | None = None


def record(tx: Tx, looks: Sequence[PollResult]) -> int:
    """Returns how many still had their claim. The looks are left as they are, for a second try."""
    held = {row.id: row for row in tx.db.execute(_NOW_HELD, {"ids": [look.watch.id for look in looks]})}
    claimed = {(row.id, row.holder) for row in held.values()}
    looks = [look for look in looks if (look.watch.id, look.watch.holder) in claimed]
    if not looks:
        return 0
    new_polls, updates = [], []
    for look in looks:
        watch = copy(look.watch)
        new_polls.append(_apply(tx.acting_as(watch.principal), watch, look))
        if (due_at := held[watch.id].due_at) != look.watch.due_at:
            watch.due_at = due_at  # it was made due again meanwhile
        updates.append({"watch": watch.id} | {name: vars(watch)[name] for name in _EVERY_POLL + _ACCEPTED})
    tx.db.execute(polls.insert(), new_polls)
    tx.db.execute(_UPDATE, updates)
    if moved := {look.watch.id: look.baseline for look in looks if look.baseline}:
        tx.db.execute(baselines.delete().where(baselines.c.watch.in_(moved)))
        tx.db.execute(baselines.insert(), [{"watch": key, "document": each} for key, each in moved.items()])
    return len(looks)


def prune(tx: Tx, retention: float) -> bool:
    """Removes some old polls, and ended watches that have none left. True if there may be more."""
    cutoff = tx.now - retention
    old = select(polls.c.id).where(polls.c.at < cutoff).limit(PRUNED_AT_ONCE)
    removed = tx.db.execute(polls.delete().where(polls.c.id.in_(old))).rowcount
    has_polls = exists().where(polls.c.watch == watches.c.id)
    tx.db.execute(watches.delete().where(watches.c.state == "ended", watches.c.ended_at < cutoff, ~has_polls))
    return removed == PRUNED_AT_ONCE


def _apply(tx: Tx, watch: Watch, look: PollResult) -> dict[str, Any]:
    """Brings `watch` up to date, and returns the poll's row."""
    card = _deliver(tx, watch, look.change, look.card) if look.change and look.card else None
    reason, detail = look.failure and look.failure.reason, _detail(look)
    if _is_news(watch.status, look.status):
        tx.emit("watch.polled", watch.project, card, watch=watch.id, status=look.status, detail=detail)
    if look.failure:
        watch.count_failure(tx, _alert_message(watch, look.failure))
    else:
        watch.clear_failures(tx)
    if look.accepted:
        watch.digest, known = look.accepted
        watch.validated_url, watch.etag, watch.last_modified = known.url, known.etag, known.last_modified
        watch.fetched_at, watch.not_modified = tx.now, 0
    elif look.status is PollStatus.UNCHANGED:
        watch.not_modified += 1
    watch.polled_at, watch.status = tx.now, look.status
    watch.due_at = rules.next_due(watch, look.delay, tx.now)
    if isinstance(look.failure, Throttled):
        due.delay_hosts(tx, {look.failure.host: look.failure.until})
        watch.due_at = max(watch.due_at, look.failure.until)
    watch.holder, watch.held_until = None, 0  # `release` would save each row separately
    row = {"watch": watch.id, "at": tx.now, "status": look.status, "card": card}
    return row | {"reason": reason, "detail": detail, "diff": _kept_diff(look)}


def _deliver(tx: Tx, watch: Watch, change: Change, prepared: ValidatedCard) -> int:
    card = delivery.deliver(tx, watch, change, replace(prepared, card=replace(prepared.card)))
    count = rules.reports_today(watch, tx.now) + 1
    tx.db.execute(
        _UPDATE, {"watch": watch.id, "reported_at": tx.now, "reports_that_day": count, "last_card": card.id}
    )
    return card.id


def _is_news(previous: str | None, status: PollStatus) -> bool:
    """The polls are the full history; the journal hears only of turns in it."""
    if status is PollStatus.UNCHANGED:
        return previous in (PollStatus.FAILED, PollStatus.COOLDOWN, PollStatus.CAPPED)
    return status is PollStatus.CHANGED or status != previous


def _alert_message(watch: Watch, failure: PollFailure) -> str:
    return (
        f"The watch {watch.name} has failed {watch.failures + 1} times in a row ({failure.reason}), "
        f"so changes go unnoticed. {failure.detail} See `tilldawn watch show {watch.id}`."
    )


def _detail(look: PollResult) -> str | None:
    if look.failure:
        return look.failure.detail
    if not look.change:
        return None
    if look.delay:
        return f"{look.change.summary} Held until {local_time(look.delay.until)}."
    return look.change.summary + ("" if look.change.wanted else " The required pattern is not in them.")


def _kept_diff(look: PollResult) -> str | None:
    """Nothing bounds how often a change is held or unmatched, so those keep only the excerpt."""
    if not look.change:
        return None
    is_kept_whole = look.status is PollStatus.CHANGED and len(look.change.diff) <= MAX_KEPT_DIFF
    return look.change.diff if is_kept_whole else look.change.excerpt
