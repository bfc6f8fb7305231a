"""The time range that a report covers, and how it was spent."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from sqlalchemy import ColumnElement, Connection, and_, case, func, or_, select

from tilldawn.board.records import Shift
from tilldawn.db.tables.board import runs
from tilldawn.db.tables.journal import events
from tilldawn.reports.views import Gap

Span = tuple[float, float]

_HOLD_EVENTS = ("agent.held", "agent.released", "agent.resumed", "board.halted", "board.unhalted")


@dataclass(frozen=True)
class Period:
    """A shift or a recent time range, with the SQL conditions that select its runs."""

    since: float
    until: float
    now: float
    shift: Shift | None = None

    @classmethod
    def of(cls, shift: Shift, now: float) -> Self:
        return cls(shift.started_at, shift.ended_at or now, now, shift)

    @classmethod
    def last(cls, seconds: float, now: float) -> Self:
        return cls(now - seconds, now, now)

    @property
    def run_end(self) -> ColumnElement[float]:
        return func.coalesce(runs.c.ended_at, self.now)

    @property
    def has_run(self) -> ColumnElement[bool]:
        lasts_into_it = or_(runs.c.ended_at >= self.since, runs.c.ended_at.is_(None))
        return and_(lasts_into_it, runs.c.started_at <= self.until)

    @property
    def share_of_run(self) -> ColumnElement[float]:
        """A run that crosses the period's start or end is prorated, so that periods add up."""
        start, end = runs.c.started_at, self.run_end
        starts_early, ends_late = start < self.since, end > self.until
        inside = case((ends_late, self.until), else_=end) - case((starts_early, self.since), else_=start)
        return case((or_(starts_early, ends_late), inside / (end - start)), else_=1.0)

    def merged(self, spans: Iterable[Span], tolerance: float = 0) -> list[Span]:
        """Clips spans to this period, and joins those that are at most `tolerance` seconds apart."""
        joined: list[Span] = []
        for start, end in sorted(spans):
            start, end = max(start, self.since), min(end, self.until)
            if start > end:
                continue
            if joined and start <= joined[-1][1] + tolerance:
                joined[-1] = joined[-1][0], max(end, joined[-1][1])
            else:
                joined.append((start, end))
        return joined

    def covered(self, spans: Iterable[Span]) -> float:
        """The seconds of this period that lie in any of the spans."""
        return sum(end - start for start, end in self.merged(spans))


def gaps(db: Connection, period: Period) -> list[Gap]:
    query = select(events.c.data).where(events.c.kind == "server.gap", events.c.at > period.since)
    return [
        Gap(since=max(gap["since"], period.since), until=min(gap["until"], period.until), why=gap["why"])
        for gap in db.scalars(query.order_by(events.c.at))
        if gap["since"] < period.until
    ]


def held_spans(db: Connection, period: Period) -> list[Span]:
    """When an agent was held or the board was halted."""
    query = select(events.c.id, events.c.at, events.c.kind, events.c.data)
    return _replay_holds(sorted(db.execute(query.where(events.c.kind.in_(_HOLD_EVENTS)))), period.until)


def _replay_holds(history: Sequence[Sequence[Any]], until: float) -> list[Span]:
    spans: list[Span] = []
    in_force: dict[tuple[str | None, str], Span] = {}
    for _, at, kind, data in history:
        key = (data.get("agent"), f"{data.get('runner') or data.get('name')} {data.get('model', '')}")
        for ended in [k for k in in_force if k == key or (kind == "agent.resumed" and k[0] == key[0])]:
            start, planned_end = in_force.pop(ended)
            spans.append((start, min(at, planned_end)))
        if kind in ("agent.held", "board.halted"):
            in_force[key] = (at, data.get("until", until))
    return [*spans, *in_force.values()]
