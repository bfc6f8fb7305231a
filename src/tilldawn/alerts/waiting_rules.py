"""Alert rules for things that stand still: cards that cannot start, questions, and a wasted shift."""

from collections.abc import Iterator
from copy import copy

from sqlalchemy import bindparam, exists, func, or_, select

from tilldawn.alerts.context import RuleContext, grouped
from tilldawn.alerts.failure_rules import IS_PROBING
from tilldawn.board.records import Card
from tilldawn.board.scheduling.placement import PLACEMENT_QUERIES, Obstacle
from tilldawn.board.shifts.spending import latest_shift
from tilldawn.board.states import LIVE, State
from tilldawn.core.clock import MINUTE, local_time
from tilldawn.core.fingerprints import key_of
from tilldawn.core.text import counted, named
from tilldawn.db.tables.board import cards, dependencies, runs
from tilldawn.db.tables.journal import events
from tilldawn.db.transaction import read_ahead
from tilldawn.fleet.members import ALL_POOLS, all_pools
from tilldawn.journal.alerts import Alert, open_alerts
from tilldawn.protocol.messages import Outcome
from tilldawn.reports.totals import KEEPS_GOING

NO_RUNNER_AFTER = 5.0
POOL_STARTS_WITHIN = 10 * MINUTE
RUNNERS_RETURN_WITHIN = MINUTE
IDLE_REVIVALS = 2

_IS_READY = cards.c.state == State.READY
_PLACEMENTS = select(func.min(cards.c.id)).where(_IS_READY).group_by(cards.c.placement)
_PLACED_ALIKE = select(cards.c.id, cards.c.project, cards.c.moved_at).where(
    _IS_READY, cards.c.placement == bindparam("placement")
)

_parents = cards.alias("parents")
_ORPHANS = (
    select(cards.c.id, cards.c.project, dependencies.c.parent)
    .join(dependencies, dependencies.c.card == cards.c.id)
    .join(_parents, _parents.c.id == dependencies.c.parent)
    .where(_IS_READY, _parents.c.state == State.CANCELLED)
)

_ASKING = select(cards.c.id, cards.c.project, cards.c.why).where(cards.c.state == State.ASKING)
_KEPT_GOING = select(cards.c.id, cards.c.project, cards.c.idle_revivals, cards.c.summary).where(
    cards.c.state.in_([State.READY, *LIVE]), KEEPS_GOING
)
_later = events.alias("later")
_UNANSWERED = (
    select(cards.c.id, cards.c.project, events.c.data["question"].as_string().label("why"))
    .join(events, events.c.card == cards.c.id)
    .where(events.c.kind == "run.asked", events.c.at >= bindparam("since"))
    .where(cards.c.state.in_([State.READY, *LIVE, State.REVIEW]), KEEPS_GOING)
    .where(
        ~exists().where(
            _later.c.card == events.c.card,
            _later.c.id > events.c.id,
            _later.c.kind.in_(["card.said", "run.asked"]),
        )
    )
)

_AT_WORK = select(cards.c.id).where(cards.c.state == State.RUNNING, ~IS_PROBING).limit(1)
_LAST_WORK = (
    select(runs.c.ended_at)
    .where(runs.c.ended_at >= bindparam("since"))
    .where(or_(runs.c.changed, runs.c.outcome.in_([Outcome.FINISHED, Outcome.UNFINISHED, Outcome.STOPPED])))
    .order_by(runs.c.ended_at.desc())
    .limit(1)
)
_LAST_DELAY = select(func.max(cards.c.not_before)).where(_IS_READY)
_NOT_STARTED = (
    select(cards.c.state, func.count())
    .where(cards.c.state.in_([State.READY, State.TRIPPED, State.ASKING, State.PAUSED, State.DRAFT]))
    .group_by(cards.c.state)
    .order_by(cards.c.state)
)


def read_ahead_for(context: RuleContext) -> None:
    read_ahead(context.db, *PLACEMENT_QUERIES, ALL_POOLS, _PLACEMENTS, _ORPHANS, _ASKING)


def unplaced(context: RuleContext) -> Iterator[Alert]:
    placement = copy(context.placement)
    placement.halts, placement.budgets = [], []  # a halt would hide that a card has nowhere to go
    runners = placement.runners.values()
    is_complete = all(runner.presence == "online" for runner in runners)
    if not (
        is_complete
        or context.is_past(context.up_since + RUNNERS_RETURN_WITHIN)
        or _is_open(context, "no_runner")
    ):
        return
    stuck, pools = [], all_pools(context.db)
    for example in context.db.scalars(_PLACEMENTS).all():
        card = Card.get(context.db, example)
        assert card
        if isinstance(place := placement.place(card, runners), Obstacle) and place.no_runner:
            alike = context.db.execute(_PLACED_ALIKE, {"placement": card.placement})
            is_for_pool = any(set(card.options.on) <= set(pool.labels) for pool in pools)
            wait = POOL_STARTS_WITHIN if is_for_pool else NO_RUNNER_AFTER
            stuck += [(place.why, row) for row in alike if context.is_past(row.moved_at + wait)]
    reasons = {row.id: why for why, row in stuck}
    for (project, why), _, ids in grouped((row for _, row in stuck), lambda c: (c.project, reasons[c.id])):
        message = f"Nothing can run {named(ids)}: {why}.\n"
        message += "Bring such a runner online (`tilldawn runner ls`), or change what the card needs."
        yield Alert("no_runner", f"{key_of(why)} {project}", message, project, ids)


def orphans(context: RuleContext) -> Iterator[Alert]:
    for (project, parent), _, ids in grouped(context.db.execute(_ORPHANS), lambda c: (c.project, c.parent)):
        message = f"Card {parent} is cancelled, so {named(ids)} can never start.\n"
        message += f"Change what is waited for with `tilldawn edit {ids[0]} --after ID`, or cancel as well."
        yield Alert("cancelled_parent", f"{parent} {project}", message, project, ids)


def questions(context: RuleContext) -> Iterator[Alert]:
    """Keep-going cards work on after they ask, so their questions are found in the journal."""
    asked = [*context.db.execute(_ASKING)]
    if shift := latest_shift(context.db):
        asked += context.db.execute(_UNANSWERED, {"since": shift.started_at})
    for (project, why), _, ids in grouped(asked, lambda c: (c.project, c.why or "")):
        message = f"A question from {named(ids)}: {why}\nAnswer with `tilldawn say {ids[0]} TEXT`."
        yield Alert("question", f"{key_of(why)} {project}", message, project, ids)


def kept_going(context: RuleContext) -> Iterator[Alert]:
    if not context.in_shift:
        return
    going = context.db.execute(_KEPT_GOING.order_by(cards.c.id)).all()
    idle = [card for card in going if card.idle_revivals >= IDLE_REVIVALS]
    for project, group, ids in grouped(idle, lambda c: c.project):
        message = f"Revivals of {named(ids)} change nothing, and are being spaced out"
        message += f". The agent said: {group[0].summary}" if group[0].summary else "."
        message += f"\nGive it a new direction with `tilldawn say {ids[0]} TEXT`, or pause it."
        yield Alert("idle_revivals", project, message, project, ids)

    runners = context.placement.runners.values()
    slots = sum(runner.slots for runner in runners if runner.presence == "online" and not runner.draining)
    if 0 < slots < len(going):
        message = (
            f"There are {len(going)} keep-going cards but only {counted(slots, 'slot')}, so some may never "
        )
        message += "get a turn.\nPause some, or raise `slots` in the settings."
        yield Alert("too_few_slots", "", message, cards=[card.id for card in going])


def idle_shift(context: RuleContext) -> Iterator[Alert]:
    shift = context.placement.shift
    if not (shift and context.in_shift) or context.db.scalar(_AT_WORK):
        return
    since = context.db.scalar(_LAST_WORK, {"since": shift.started_at}) or shift.started_at
    timeout = context.settings.oversight.idle_shift
    if not context.is_past(since + timeout):
        return
    # A run that is starting is no reason to raise this, and no proof that it is over. Nor is the wait before
    # a retry or a revival: those have alerts of their own, and this one would come again with every wait.
    is_trying = context.placement.open_runs or not context.is_past(
        (context.db.scalar(_LAST_DELAY) or 0) + timeout
    )
    if is_trying and not _is_open(context, "idle_shift"):
        return
    left = ", ".join(f"{count} {state}" for state, count in context.db.execute(_NOT_STARTED)) or "none"
    message = f"The shift is open until {local_time(shift.deadline)}, but no work has been done since "
    message += f"{local_time(since)}. Cards left: {left}.\n`tilldawn ls` says what each waits for."
    yield Alert("idle_shift", str(shift.id), message)


def _is_open(context: RuleContext, kind: str) -> bool:
    return bool(open_alerts(context.db, kind))
