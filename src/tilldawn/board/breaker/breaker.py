"""The circuit breaker: stops retry storms, even if a script with the owner's token keeps resetting it."""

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
SHARED_CAUSE_TRIPS = 3
"""Once a cause has tripped this many cards, it trips the next at its first failure."""
MAX_SKIPS_PER_DAY = 5
MIN_PROBE = 2 * MINUTE


def retry_delay(streak: int) -> float:
    return backoff(streak, 10, 10 * MINUTE)


def probe_wait(failed_probes: int) -> float:
    return backoff(failed_probes, 5 * MINUTE, 320 * MINUTE, factor=4)


def fail(tx: Tx, card: Card, run: Run, error: str) -> bool:
    """Counts a failure, whose cause is the fingerprint of `error`. Returns whether the card tripped."""
    text = mask(error)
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
    elif _tripped_by(tx, cause) >= SHARED_CAUSE_TRIPS:
        rule = "other cards are tripped by the same cause"
    else:
        return False
    card.trips, card.not_before = card.trips + 1, None
    tx.emit("card.tripped", card.project, card.id, run=run.id, cause=cause.key, rule=rule, error=run.error)
    move(tx, card, State.TRIPPED, run.error)
    return True


def succeed(tx: Tx, card: Card) -> None:
    """Clears a card's failure streak, and passes its probe. Only a finished run does this."""
    if cause := _cause(tx, card, card.probation):
        cause.failed_probes, cause.next_probe_at = 0, 0
        _pass_probe(tx, card, cause)
    card.streak, card.failed_probes, card.next_probe_at = 0, 0, 0
    card.cause = card.error = card.probation = None


def pass_long_probe(tx: Tx, card: Card, seconds: float) -> None:
    """Passes a probe that has run much longer than any failure did, so that other cards need not wait."""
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
    """Lets a tripped card try once more, as a probe. Its failure counts are kept."""
    card = Card.find(tx.db, tx.principal, card_id)
    require(card, "reset")
    if card.follows_probe:
        return card
    cause = _cause(tx, card, card.cause)
    assert cause
    # The cause's wait is over for the card that probes it, and its followers start only if that passes.
    skipped = _enforce_probe_backoff(tx, card, [card] if cause.probe else [card, cause], force or card.edited)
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


def _enforce_probe_backoff(tx: Tx, card: Card, limits: list[ProbeLimits], may_skip: bool) -> bool:
    due = max(limit.next_probe_at for limit in limits)
    if due <= tx.now:
        return False
    for limit in limits:
        limit.skips = [at for at in limit.skips if at > tx.now - DAY]
    has_skips = all(len(limit.skips) < MAX_SKIPS_PER_DAY for limit in limits)
    if not (may_skip and has_skips):
        hint = (
            f"Wait until then, change what is run with `tilldawn edit {card.id}`, or reset with --force."
            if has_skips
            else f"The wait can be skipped only {MAX_SKIPS_PER_DAY} times a day. Wait until then."
        )
        said = f"The last probe failed, and the next is allowed at {local_time(due)}."
        raise Conflict("reset_too_early", f"{said} {hint} Card {card.id} failed with: {card.error}")
    for limit in limits:
        limit.skips = [*limit.skips, tx.now]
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
    for limit in (card, cause) if counts_for_cause else (card,):
        limit.failed_probes += 1
        limit.next_probe_at = tx.now + probe_wait(limit.failed_probes)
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
