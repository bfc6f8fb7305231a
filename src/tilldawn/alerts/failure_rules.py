"""Alert rules for failures: trips, holds, slow starts and lasting transient errors."""

import shlex
from collections.abc import Iterator

from sqlalchemy import and_, bindparam, exists, func, or_, select

from tilldawn.alerts.context import RuleContext, grouped
from tilldawn.board.states import LIVE, State
from tilldawn.core.clock import MINUTE, format_duration, local_time
from tilldawn.core.fingerprints import key_of, mask
from tilldawn.core.text import named
from tilldawn.db.tables.board import cards, causes, runs
from tilldawn.db.transaction import read_ahead
from tilldawn.journal.alerts import Alert
from tilldawn.protocol.messages import Outcome

SLOW_START = 3 * MINUTE
LASTING_TRANSIENT = 30 * MINUTE
RECOVERED_AFTER = 5 * MINUTE
PROBE_GRACE_PERIOD = MINUTE

IS_PROBING = cards.c.id.in_(select(causes.c.probe).where(causes.c.probe.is_not(None)))
_card_runs = runs.alias("card_runs")
_OF_CARD = _card_runs.c.card == cards.c.id
# An alert quotes the last error but is keyed by the first, so a changing message does not raise it again.
_AN_ERROR = select(_card_runs.c.error).where(_OF_CARD, _card_runs.c.error.is_not(None)).limit(1)
_FIRST_ERROR = _AN_ERROR.order_by(_card_runs.c.id).label("first_error")
_LAST_ERROR = _AN_ERROR.order_by(_card_runs.c.id.desc()).label("last_error")

# Probing cards count as tripped, so that resets cannot make the alert flap.
_TRIPPED = select(
    cards.c.id, cards.c.project, cards.c.cause, cards.c.error, cards.c.failed_probes, cards.c.next_probe_at
).where(or_(cards.c.state == State.TRIPPED, IS_PROBING))

_NOT_THE_CARDS_FAULT = [Outcome.STOPPED, Outcome.DENIED, Outcome.LIMIT]
_FIRST_START = (
    select(func.min(_card_runs.c.agent_started_at))
    .where(_OF_CARD)
    .where(
        or_(
            _card_runs.c.ended_at.is_(None),
            and_(cards.c.probation.is_(None), _card_runs.c.outcome.not_in(_NOT_THE_CARDS_FAULT)),
        )
    )
    .scalar_subquery()
)
_NEVER_WORKED = select(
    cards.c.id, cards.c.project, cards.c.agent, _FIRST_START.label("since"), _FIRST_ERROR, _LAST_ERROR
).where(
    cards.c.state.in_([State.READY, State.STARTING]),
    cards.c.starts > 0,
    cards.c.suspect_run.is_(None),
    ~IS_PROBING,
    ~exists().where(_OF_CARD, or_(_card_runs.c.working, _card_runs.c.outcome == Outcome.FINISHED)),
)

_MADE_PROGRESS = _card_runs.c.changed & (_card_runs.c.seconds > RECOVERED_AFTER)
_LAST_OTHER_ENDING = (
    select(func.coalesce(func.max(_card_runs.c.id), 0))
    .where(_OF_CARD, _card_runs.c.ended_at.is_not(None))
    .where((_card_runs.c.outcome != Outcome.TRANSIENT) | _MADE_PROGRESS)
    .correlate(cards)
    .scalar_subquery()
)
_FIRST_TRANSIENT = (
    select(runs.c.ended_at)
    .where(runs.c.card == cards.c.id, runs.c.id > _LAST_OTHER_ENDING)
    .order_by(runs.c.id)
    .limit(1)
)
_RETRYING = select(
    cards.c.id,
    cards.c.project,
    _FIRST_TRANSIENT.label("since"),
    _FIRST_TRANSIENT.with_only_columns(runs.c.error).label("first_error"),
    _LAST_ERROR,
).where(
    cards.c.state.in_([State.READY, *LIVE]),
    cards.c.transients > 0,
    or_(cards.c.state != State.RUNNING, cards.c.moved_at > bindparam("recovered")),
)

_WAITING_FOR_AGENT = select(cards.c.id, cards.c.stored_options["model"].as_string()).where(
    cards.c.state == State.READY, cards.c.agent == bindparam("agent")
)


def read_ahead_for(context: RuleContext) -> None:
    read_ahead(context.db, _TRIPPED, _NEVER_WORKED, _RETRYING, recovered=context.now - RECOVERED_AFTER)


def trips(context: RuleContext) -> Iterator[Alert]:
    for (project, cause), group, ids in grouped(context.db.execute(_TRIPPED), lambda c: (c.project, c.cause)):
        subject, error = f"{cause} {project}", group[0].error
        hint = f"Read `tilldawn logs {ids[0]}`, fix the cause, then `tilldawn reset {ids[0]}`."
        yield Alert("tripped", subject, f"The breaker stopped {named(ids)}: {error}\n{hint}", project, ids)
        if again := sorted(card.id for card in group if card.failed_probes):
            next_probe = local_time(max(card.next_probe_at for card in group))
            message = f"After a reset, {named(again)} failed again: {error}\n"
            message += f"Fix the cause first. The next reset is allowed at {next_probe}."
            yield Alert("reset_failed", subject, message, project, again)


def holds(context: RuleContext) -> Iterator[Alert]:
    for hold in context.placement.holds:
        ready = context.db.execute(_WAITING_FOR_AGENT, {"agent": hold.agent})
        waiting = sorted(card for card, model in ready if hold.covers(hold.agent, hold.runner, model))
        # Only a run lifts a hold, so stop alerting on an expired hold that no card will probe.
        is_in_use = bool(context.placement.runs_under(hold))
        will_fail_again = hold.kind == Outcome.DENIED and waiting
        if context.is_past(hold.until + PROBE_GRACE_PERIOD) and not (is_in_use or will_fail_again):
            continue
        hint = "It will be retried at " + local_time(hold.until)
        if hold.kind == Outcome.DENIED:
            resume = shlex.join(["tilldawn", "resume", "--agent", hold.agent])
            hint += f". Fix the cause, then run `{resume}` to retry now"
        message = f"The agent {hold.subject} is held on {hold.runner}: {hold.reason}\n{hint}."
        yield Alert("held", f"{hold.subject} {hold.runner}", message, cards=waiting)


def slow_starts(context: RuleContext) -> Iterator[Alert]:
    """Timed from the card's first start, so that restarts do not reset the timer."""
    late = [c for c in context.db.execute(_NEVER_WORKED) if c.since and context.is_past(c.since + SLOW_START)]
    for (project, cause), group, ids in grouped(
        late, lambda c: (c.project, _fingerprint(c.first_error or c.agent))
    ):
        message = (
            f"No work has begun on {named(ids)}, {format_duration(SLOW_START)} after the agent first started"
        )
        message += f": {group[0].last_error}" if group[0].last_error else "."
        message += f"\nSee what it does with `tilldawn logs {ids[0]}`."
        yield Alert("slow_start", f"{cause} {project}", message, project, ids)


def transients(context: RuleContext) -> Iterator[Alert]:
    retrying = context.db.execute(_RETRYING, {"recovered": context.now - RECOVERED_AFTER})
    lasting = [card for card in retrying if card.since and context.is_past(card.since + LASTING_TRANSIENT)]
    for (project, cause), group, ids in grouped(lasting, lambda c: (c.project, _fingerprint(c.first_error))):
        since = local_time(min(card.since for card in group))
        message = f"Every attempt at {named(ids)} has failed since {since}: {group[0].last_error}\n"
        message += "Retries continue. Check the network and the provider's status page."
        yield Alert("transient", f"{cause} {project}", message, project, ids)


def _fingerprint(error: str) -> str:
    return key_of(mask(error))
