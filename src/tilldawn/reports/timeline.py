"""The timeline of a period: one row for each card, and one bar for each run."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from sqlalchemy import Connection, func, select

from tilldawn.board.states import State
from tilldawn.core.fields import Model, Time
from tilldawn.core.principal import Principal
from tilldawn.db.tables.board import cards, runs
from tilldawn.db.tables.journal import events
from tilldawn.protocol.messages import Outcome
from tilldawn.reports.period import Period, Span, gaps, held_spans
from tilldawn.reports.totals import run_spans, runs_in
from tilldawn.reports.views import Gap

MAX_ROWS = 100
MAX_BARS = 5000
RESOLUTION = 1 / 2000
"""As a fraction of the period. Intervals closer than this are merged, since the gap cannot be drawn."""


class Stretch(Model):
    """A time interval."""

    since: Time
    until: Time


class Bar(Stretch):
    """One run on the timeline."""

    run: int
    outcome: Outcome | None
    error: str | None


class Mark(Model):
    """A trip or a reset on the timeline."""

    id: int
    at: Time
    kind: Literal["card.tripped", "card.reset"]
    actor: str


class Row(Model):
    """One card's runs, trips and resets."""

    card: int
    title: str
    state: State
    bars: list[Bar]
    marks: list[Mark]


class Timeline(Stretch):
    """What ran, was held or was down during a period."""

    rows: list[Row]
    """If there are too many, the cards with the most failures and runs; and of those, the latest runs."""
    cards_left_out: int
    runs_left_out: int
    busy: list[Stretch]
    """When anything ran, including the runs that are left out."""
    held: list[Stretch]
    gaps: list[Gap]


def timeline(db: Connection, principal: Principal, period: Period) -> Timeline:
    with_runs, spans = run_spans(db, principal, period)
    rows = _rows(db, principal, period)
    return Timeline(
        since=period.since,
        until=period.until,
        rows=rows,
        cards_left_out=len(with_runs) - len(rows),
        runs_left_out=len(spans) - sum(len(row.bars) for row in rows),
        busy=_stretches(spans, period),
        held=_stretches(held_spans(db, period), period),
        gaps=gaps(db, period),
    )


def _rows(db: Connection, principal: Principal, period: Period) -> list[Row]:
    trouble = func.count().filter(runs.c.failure).desc(), func.count().desc(), runs.c.card.desc()
    ranked = select(runs.c.card).where(*runs_in(principal, period)).group_by(runs.c.card).order_by(*trouble)
    shown = db.scalars(ranked.limit(MAX_ROWS)).all()

    bars, marks = defaultdict(list), defaultdict(list)
    ran = select(runs.c.card, runs.c.id, runs.c.started_at, period.run_end, runs.c.outcome, runs.c.error)
    ran = ran.where(period.has_run, runs.c.card.in_(shown)).order_by(runs.c.id.desc()).limit(MAX_BARS)
    for card, run, since, until, outcome, error in reversed(db.execute(ran).all()):
        bars[card].append(
            Bar(run=run, since=since, until=until, outcome=outcome, error=error and error[:200])
        )
    marked = select(events).where(
        events.c.kind.in_(["card.tripped", "card.reset"]),
        events.c.at.between(period.since, period.until),
        events.c.card.in_(shown),
    )
    for event in db.execute(marked.order_by(events.c.id)):
        marks[event.card].append(Mark.model_validate(event, from_attributes=True))

    named = select(cards.c.id, cards.c.title, cards.c.state).where(cards.c.id.in_(bars))
    rows = [
        Row(card=card, title=title, state=state, bars=bars[card], marks=marks[card])
        for card, title, state in db.execute(named)
    ]
    return sorted(rows, key=lambda row: row.bars[0].run)


def _stretches(spans: Iterable[Span], period: Period) -> list[Stretch]:
    merged = period.merged(spans, tolerance=(period.until - period.since) * RESOLUTION)
    return [Stretch(since=start, until=end) for start, end in merged]
