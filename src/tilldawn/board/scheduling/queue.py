"""Starts ready cards: higher priorities first, then older cards."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from sqlalchemy import and_, bindparam, exists, func, or_, select

from tilldawn.board.records import Card, KnownRunner, Run
from tilldawn.board.review import merge_checks, merges
from tilldawn.board.runs.jobs import job_for
from tilldawn.board.scheduling import fallback, steering
from tilldawn.board.scheduling.placement import Obstacle, OpenRun, Placement
from tilldawn.board.shifts import budgets
from tilldawn.board.states import DELIVERED, State, move
from tilldawn.config import Settings
from tilldawn.db.prepared import prepared, rows
from tilldawn.db.tables.board import cards, dependencies, reservations
from tilldawn.db.transaction import read_ahead
from tilldawn.journal import Tx
from tilldawn.protocol.jobs import Job
from tilldawn.protocol.messages import Allow, Steer, Stop

MAX_CLAIM = 64

_parents = cards.alias("parents")
_WAITS_FOR_PARENT = exists().where(
    dependencies.c.card == cards.c.id,
    _parents.c.id == dependencies.c.parent,
    # A parent that was marked done while it ran has not been committed until its run is closed.
    or_(and_(*(_parents.c.state != state for state in sorted(DELIVERED))), _parents.c.run.is_not(None)),
)
DUE_CARDS = (
    select(cards)
    .where(cards.c.state == State.READY, cards.c.run.is_(None), ~_WAITS_FOR_PARENT)
    .where(func.coalesce(cards.c.not_before, 0) <= bindparam("now"))
)
_IN_ORDER = DUE_CARDS.order_by(cards.c.priority.desc(), cards.c.id).limit(bindparam("limit"))
_NEXT = prepared(_IN_ORDER)
_NEXT_BUT = _IN_ORDER.where(cards.c.placement.not_in(bindparam("blocked", expanding=True)))
_NEXT_RETRY = prepared(
    select(func.min(cards.c.not_before).label("at")).where(
        cards.c.state == State.READY, cards.c.not_before > bindparam("now")
    )
)


@dataclass
class Claim:
    """The result of one scheduling pass."""

    open_runs: list[OpenRun]
    messages: list[tuple[str, Job | Allow | Steer | Stop]] = field(default_factory=list)
    """Each with the runner that it is for."""
    next_at: float | None = None
    """When a card could start without anything else having happened."""


def claim(
    tx: Tx, settings: Settings, linked: Collection[str], taking: Collection[str], server: str | None = None
) -> Claim:
    """Fills the free slots of the runners in `taking`, and collects the stops for those in `linked`.

    A runner that has moved on to another server is left to that one, though `server` may not know it yet.
    """
    read_ahead(tx.db, merge_checks.WAITING, _NEXT_RETRY, now=tx.now)
    placement = Placement(tx.db, tx.now, settings)
    result = Claim(placement.open_runs)
    reserved = budgets.Reservation.fetch(tx.db, select(reservations)) if placement.budgets else []
    allowances = {each.run: each.allowance for each in reserved}
    for run in (run for run in placement.open_runs if run.runner in linked):
        if run.stop:
            result.messages.append((run.runner, Stop(run=run.id, wrap_up=run.stop in ("shift", "budget"))))
            continue
        if run.id in allowances:
            result.messages.append((run.runner, Allow(run=run.id, allowance=allowances[run.id])))
        if run.urgent_follow_ups > run.follow_ups_given:
            result.messages.append((run.runner, steering.message_for(tx.db, run)))

    runners = [
        each for each in placement.runners.values() if each.name in taking and each.server in (None, server)
    ]
    result.messages += _start_merge_checks(tx, placement, runners, settings)
    room = 0 if placement.halts else sum(map(placement.free_slots, runners))
    allowance, blocked = min(room, MAX_CLAIM), list[str]()
    next_retry = rows(tx.db, _NEXT_RETRY, {"now": tx.now})[0]["at"] if allowance else None
    while allowance:
        asked = {"now": tx.now, "limit": allowance, "blocked": blocked}
        found = Card.fetch(tx.db, _NEXT_BUT if blocked else _NEXT, asked)
        is_last = len(found) < allowance
        for card in found:
            if card.placement in blocked:
                continue
            agent, place = placement.choose(card, runners)
            if isinstance(place, Obstacle):
                blocked.append(card.placement)
                continue
            new = _start(tx, card, agent, place.name)
            free_slots = sum(map(placement.free_slots, runners))
            placement.budgets = budgets.reserve(tx, placement.budgets, card, new, free_slots)
            placement.count(OpenRun.of(new))
            result.messages.append((place.name, job_for(tx, card, new, settings)))
            allowance -= 1
        if is_last:
            times = [next_retry, *placement.hold_ends]
            result.next_at = min((at for at in times if at and at > tx.now), default=None)
            return result
    result.next_at = tx.now if room > MAX_CLAIM else None
    return result


def _start_merge_checks(
    tx: Tx, placement: Placement, runners: list[KnownRunner], settings: Settings
) -> Iterator[tuple[str, Job]]:
    """They get free slots before any card does, since a person is usually waiting."""
    for batch in merge_checks.waiting(tx.db):
        found = [Card.find(tx.db, tx.principal, merge.card) for merge in batch]
        if not all(map(merges.Merge.is_current_for, batch, found)):
            continue
        if not isinstance(place := placement.place_check(found[0], runners), Obstacle):
            run = merge_checks.start(tx, batch, found, place.name)
            placement.count(OpenRun.of(run))
            yield place.name, job_for(tx, found[0], run, settings)
        elif isinstance(anywhere := placement.place_check(found[0], placement.runners.values()), Obstacle):
            for card in found:
                merges.set_status(tx, card, "merge.waiting", f"waiting to merge: {anywhere.why}")


def _start(tx: Tx, card: Card, agent: str, runner: str) -> Run:
    run = Run(
        card=card.id,
        project=card.project,
        agent=agent,
        runner=runner,
        started_at=tx.now,
        follow_ups_given=card.follow_ups_sent,
    )
    run.model = fallback.as_run_by(card, agent).options.model
    run.save(tx.db)
    card.run, card.starts, card.not_before = run.id, card.starts + 1, None
    tx.emit("run.started", card.project, card.id, run=run.id, runner=runner, agent=agent)
    fallback.announce(tx, card, run)
    move(tx, card, State.STARTING)
    card.save(tx.db)
    return run
