"""The breaker. A script with the owner's token looks like the owner, so its bounds hold whoever asks."""

from sqlalchemy import func, select

from tilldawn.board.records import Card, Cause, ProbeLimits, Run
from tilldawn.board.states import State, move, require
from tilldawn.core.clock import DAY, MINUTE, backoff, local_time
from tilldawn.core.errors import Conflict
from tilldawn.core.fingerprints import key_of, mask
from tilldawn.db.tables.board import cards
from tilldawn.journal import Tx
from tilldawn.protocol.messages import Outcome

MAX_STREAK = 5
WITNESSES = 3
"""When this many cards are tripped by a cause, one failure is proof enough for the next."""
SKIPS_A_DAY = 5
MIN_PROBE = 2 * MINUTE


def retry_delay(streak: int) -> float:
    return backoff(streak, 10, 10 * MINUTE)


def probe_wait(failed_probes: int) -> float:
    return backoff(failed_probes, 5 * MINUTE, 320 * MINUTE, factor=4)


def fail(tx: Tx, card: Card, run: Run, words: str) -> bool:
    """Counts a failure, whose cause is in `words`. Returns whether the card tripped."""
    text = mask(words)
    cause = Cause.get(tx.db, card.project, key_of(text)) or Cause(
        project=card.project, key=key_of(text), text=text
    )
    cause.longest_failure = max(cause.longest_failure, run.seconds)
    cause.save(tx.db)
    repeated = card.streak > 0 and card.cause == cause.key
    card.failures, card.streak = card.failures + 1, card.streak + 1
    card.cause, card.error, card.edited = cause.key, run.error, False
    run.failure, run.cause = True, cause.key

    if card.probation:
        _fail_probe(tx, card)
        rule = "it failed again after a reset"
    elif run.outcome == Outcome.FATAL:
        rule = "trying again cannot help"
    elif repeated:
        rule = "it failed the same way twice in a row"
    elif card.streak >= MAX_STREAK:
        rule = f"it failed {card.streak} times in a row"
    elif _tripped_by(tx, cause) >= WITNESSES:
        rule = "other cards are tripped by the same cause"
    else:
        return False
    card.trips, card.not_before = card.trips + 1, None
    tx.emit("card.tripped", card.project, card.id, run=run.id, cause=cause.key, rule=rule, error=run.error)
    move(tx, card, State.TRIPPED, run.error)
    return True


def succeed(tx: Tx, card: Card) -> None:
    """Only finishing clears anything."""
    if cause := _cause(tx, card, card.probation):
        cause.failed_probes, cause.next_probe_at = 0, 0
        _pass_probe(tx, card, cause)
    card.streak, card.failed_probes, card.next_probe_at = 0, 0, 0
    card.cause = card.error = card.probation = None


def outlive(tx: Tx, card: Card, seconds: float) -> None:
    """A probe that has lived much longer than any failure did need not keep the others waiting."""
    cause = _cause(tx, card, card.probation)
    if cause and cause.probe == card.id and seconds > max(MIN_PROBE, 2 * cause.longest_failure):
        _pass_probe(tx, card, cause)


def withdraw(tx: Tx, card: Card) -> None:
    """A card that will not try again by itself hands its probe to the next in line."""
    card.follows_probe = False
    if (cause := _cause(tx, card, card.probation)) and cause.probe == card.id:
        cause.probe = None
        for follower in _followers(tx, cause)[:1]:
            cause.probe = follower.id
            _release(tx, follower, f"it takes over the probe of card {card.id}")
            follower.save(tx.db)
        cause.save(tx.db)


def reset(tx: Tx, card_id: int, *, force: bool = False) -> Card:
    """Erases nothing; buys one probe."""
    card = Card.find(tx.db, tx.principal, card_id)
    require(card, "reset")
    if card.follows_probe:
        return card
    cause = _cause(tx, card, card.cause)
    assert cause
    # The cause's wait is over for the card that probes it, and its followers start only if that passes.
    skipped = _sit_out_or_skip(tx, card, [card] if cause.probe else [card, cause], force or card.edited)
    card.resets += 1
    tx.emit("card.reset", card.project, card.id, cause=cause.key, forced=skipped, follows=cause.probe)
    if cause.probe:
        card.follows_probe, card.why = (
            True,
            f"reset, and waiting for the probe of card {cause.probe}: {card.error}",
        )
    else:
        cause.probe = card.id
        _release(tx, card, "reset: this is its one probe")
    cause.save(tx.db)
    card.save(tx.db)
    return card


def _sit_out_or_skip(tx: Tx, card: Card, bounds: list[ProbeLimits], may_skip: bool) -> bool:
    due = max(bound.next_probe_at for bound in bounds)
    if due <= tx.now:
        return False
    for bound in bounds:
        bound.skips = [at for at in bound.skips if at > tx.now - DAY]
    has_skips = all(len(bound.skips) < SKIPS_A_DAY for bound in bounds)
    if not (may_skip and has_skips):
        hint = (
            f"Wait until then, change what is run with `tilldawn edit {card.id}`, or reset with --force."
            if has_skips
            else f"The wait can be skipped only {SKIPS_A_DAY} times a day. Wait until then."
        )
        said = f"The last probe failed, and the next is allowed at {local_time(due)}."
        raise Conflict("reset_too_early", f"{said} {hint} Card {card.id} failed with: {card.error}")
    for bound in bounds:
        bound.skips = [*bound.skips, tx.now]
    return True


def _release(tx: Tx, card: Card, why: str) -> None:
    card.probation, card.follows_probe = card.cause, False
    move(tx, card, State.READY, why)


def _pass_probe(tx: Tx, card: Card, cause: Cause) -> None:
    if cause.probe == card.id:
        cause.probe = None
        tx.emit("probe.passed", card.project, card.id, cause=cause.key)
        for follower in _followers(tx, cause):
            _release(tx, follower, f"the probe of card {card.id} passed")
            follower.save(tx.db)
    cause.save(tx.db)


def _fail_probe(tx: Tx, card: Card) -> None:
    cause = _cause(tx, card, card.probation)
    assert cause
    # Followers that fail together count against the cause once.
    counts_for_cause = cause.probe == card.id or cause.next_probe_at <= tx.now
    for bound in (card, cause) if counts_for_cause else (card,):
        bound.failed_probes += 1
        bound.next_probe_at = tx.now + probe_wait(bound.failed_probes)
    if cause.probe == card.id:
        cause.probe = None
        for follower in _followers(tx, cause):
            follower.follows_probe, follower.why = False, follower.error
            follower.save(tx.db)
    cause.save(tx.db)
    card.probation = None
    next_at = max(card.next_probe_at, cause.next_probe_at)
    tx.emit("probe.failed", card.project, card.id, cause=cause.key, next_probe_at=next_at, error=card.error)


def _cause(tx: Tx, card: Card, key: str | None) -> Cause | None:
    return Cause.get(tx.db, card.project, key) if key else None


def _tripped_by(tx: Tx, cause: Cause) -> int:
    where = (cards.c.project == cause.project, cards.c.cause == cause.key, cards.c.state == State.TRIPPED)
    return tx.db.scalar(select(func.count()).where(*where)) or 0


def _followers(tx: Tx, cause: Cause) -> list[Card]:
    where = (cards.c.project == cause.project, cards.c.cause == cause.key, cards.c.follows_probe)
    return Card.fetch(tx.db, select(cards).where(*where).order_by(cards.c.priority.desc(), cards.c.id))
