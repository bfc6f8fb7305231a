"""Alert rules for things that fail: trips, holds, starts that go nowhere, and lasting overload."""

import shlex
from collections.abc import Iterator

from sqlalchemy import and_, bindparam, exists, func, or_, select

from tilldawn.alerts.context import RuleContext, grouped
from tilldawn.board.states import LIVE, State
from tilldawn.core.clock import MINUTE, format_duration, local_time
from tilldawn.core.fingerprints import key_of, mask
from tilldawn.core.text import named
from tilldawn.db.tables.board import cards, causes, runs
from tilldawn.journal.alerts import Alert
from tilldawn.protocol.messages import Outcome

SLOW_START = 3 * MINUTE
LASTING_TRANSIENT = 30 * MINUTE
RECOVERED_AFTER = 5 * MINUTE
TRIED_WITHIN = MINUTE

IS_PROBING = cards.c.id.in_(select(causes.c.probe).where(causes.c.probe.is_not(None)))
_its_runs = runs.alias("its_runs")
_OF_CARD = _its_runs.c.card == cards.c.id
# An alert quotes the last error but goes by the first, or it would come again whenever the words change.
_AN_ERROR = select(_its_runs.c.error).where(_OF_CARD, _its_runs.c.error.is_not(None)).limit(1)
_FIRST_ERROR = _AN_ERROR.order_by(_its_runs.c.id).label("first_words")
_LAST_ERROR = _AN_ERROR.order_by(_its_runs.c.id.desc()).label("words")

# A cause is not over while its probe is undecided, so resets cannot make its alert come and go.
_BROKEN = select(
    cards.c.id, cards.c.project, cards.c.cause, cards.c.error, cards.c.failed_probes, cards.c.next_probe_at
).where(or_(cards.c.state == State.TRIPPED, IS_PROBING))

_SAYS_NOTHING_OF_THE_CARD = [Outcome.STOPPED, Outcome.DENIED, Outcome.LIMIT]
_FIRST_TRY = (
    select(func.min(_its_runs.c.agent_started_at))
    .where(_OF_CARD)
    .where(
        or_(
            _its_runs.c.ended_at.is_(None),
            and_(cards.c.probation.is_(None), _its_runs.c.outcome.not_in(_SAYS_NOTHING_OF_THE_CARD)),
        )
    )
    .scalar_subquery()
)
_UNPROVEN = select(
    cards.c.id, cards.c.project, cards.c.agent, _FIRST_TRY.label("since"), _FIRST_ERROR, _LAST_ERROR
).where(
    cards.c.state.in_([State.READY, State.STARTING]),
    cards.c.starts > 0,
    cards.c.suspect_run.is_(None),
    ~IS_PROBING,
    ~exists().where(_OF_CARD, or_(_its_runs.c.working, _its_runs.c.outcome == Outcome.FINISHED)),
)

_GOT_SOMEWHERE = _its_runs.c.changed & (_its_runs.c.seconds > RECOVERED_AFTER)
_LAST_OTHER_ENDING = (
    select(func.coalesce(func.max(_its_runs.c.id), 0))
    .where(_OF_CARD, _its_runs.c.ended_at.is_not(None))
    .where((_its_runs.c.outcome != Outcome.TRANSIENT) | _GOT_SOMEWHERE)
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
    _FIRST_TRANSIENT.with_only_columns(runs.c.error).label("first_words"),
    _LAST_ERROR,
).where(
    cards.c.state.in_([State.READY, *LIVE]),
    cards.c.transients > 0,
    or_(cards.c.state != State.RUNNING, cards.c.moved_at > bindparam("recovered")),
)

_WAITING_FOR_AGENT = select(cards.c.id, cards.c.stored_options["model"].as_string()).where(
    cards.c.state == State.READY, cards.c.agent == bindparam("agent")
)


def trips(look: RuleContext) -> Iterator[Alert]:
    for (project, cause), group, ids in grouped(look.db.execute(_BROKEN), lambda c: (c.project, c.cause)):
        subject, words = f"{cause} {project}", group[0].error
        hint = f"Read `tilldawn logs {ids[0]}`, mend the cause, then `tilldawn reset {ids[0]}`."
        yield Alert("tripped", subject, f"The breaker stopped {named(ids)}: {words}\n{hint}", project, ids)
        if again := sorted(card.id for card in group if card.failed_probes):
            next_probe = local_time(max(card.next_probe_at for card in group))
            said = f"After a reset, {named(again)} failed again: {words}\n"
            said += f"Resets alone will not help; mend the cause first. The next is allowed at {next_probe}."
            yield Alert("reset_failed", subject, said, project, again)


def holds(look: RuleContext) -> Iterator[Alert]:
    for hold in look.placement.holds:
        ready = look.db.execute(_WAITING_FOR_AGENT, {"agent": hold.agent})
        waiting = sorted(card for card, model in ready if hold.covers(hold.agent, hold.runner, model))
        # Only a run lifts a hold, and none may ever come.
        is_in_use = bool(look.placement.runs_under(hold))
        will_fail_again = hold.kind == Outcome.DENIED and waiting
        if look.is_past(hold.until + TRIED_WITHIN) and not (is_in_use or will_fail_again):
            continue
        hint = "It is tried again by itself at " + local_time(hold.until)
        if hold.kind == Outcome.DENIED:
            resume = shlex.join(["tilldawn", "resume", "--agent", hold.agent])
            hint += f". Mend the cause, then `{resume}` tries at once"
        said = f"The agent {hold.subject} is held on {hold.runner}: {hold.reason}\n{hint}."
        yield Alert("held", f"{hold.subject} {hold.runner}", said, cards=waiting)


def slow_starts(look: RuleContext) -> Iterator[Alert]:
    """Counted from the first start, since a card that is started again and again is never old."""
    late = [c for c in look.db.execute(_UNPROVEN) if c.since and look.is_past(c.since + SLOW_START)]
    for (project, cause), group, ids in grouped(
        late, lambda c: (c.project, _cause(c.first_words or c.agent))
    ):
        said = (
            f"No work has begun on {named(ids)}, {format_duration(SLOW_START)} after the agent first started"
        )
        said += f": {group[0].words}" if group[0].words else "."
        said += f"\nSee what it does with `tilldawn logs {ids[0]}`."
        yield Alert("slow_start", f"{cause} {project}", said, project, ids)


def transients(look: RuleContext) -> Iterator[Alert]:
    retrying = look.db.execute(_RETRYING, {"recovered": look.now - RECOVERED_AFTER})
    lasting = [card for card in retrying if card.since and look.is_past(card.since + LASTING_TRANSIENT)]
    for (project, cause), group, ids in grouped(lasting, lambda c: (c.project, _cause(c.first_words))):
        since = local_time(min(card.since for card in group))
        said = f"Every try of {named(ids)} has failed since {since}: {group[0].words}\n"
        said += "Retries go on. Look at the network and at the provider's status."
        yield Alert("transient", f"{cause} {project}", said, project, ids)


def _cause(words: str) -> str:
    return key_of(mask(words))
