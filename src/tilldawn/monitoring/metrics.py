"""The board's metrics. Counters come from the journal and the runs, so no restart can zero them."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from sqlalchemy import Connection, func, select

from tilldawn.background.loops import Loops
from tilldawn.core.principal import Principal
from tilldawn.db.tables.alerts import alerts
from tilldawn.db.tables.board import cards, runs
from tilldawn.db.tables.journal import events
from tilldawn.db.tables.oversight import event_counts
from tilldawn.journal import Journal
from tilldawn.journal.events import last_event_id

NO_PROJECT = ""
_TOTALS = {"starts": "run.started", "trips": "card.tripped", "resets": "card.reset"}
_SUMS = {
    "runs": ("Runs that have ended.", func.count()),
    "failures": ("Runs that counted toward the breaker.", func.count().filter(runs.c.failure)),
    "run_seconds": ("Working time of ended runs.", func.sum(runs.c.seconds)),
    "tokens": ("Tokens reported by ended runs.", func.sum(runs.c.tokens)),
    "cost_usd": ("Cost reported by ended runs.", func.sum(runs.c.cost_usd)),
}


class Metrics:
    """Builds the Prometheus metrics for events, the board and the loops."""

    def __init__(self, journal: Journal, loops: Loops) -> None:
        self._journal, self._loops = journal, loops
        self._lock = asyncio.Lock()
        self._pruned: dict[tuple[str, str], int] | None = None
        self._counts: Counter[tuple[str, str]] = Counter()
        self._cursor = 0

    async def of_events(self, principal: Principal) -> list[Metric]:
        async with self._lock:
            counts = await self._journal.read(self._update_counts)
        seen = [(*key, count) for key, count in sorted(counts.items()) if principal.sees(key[0] or None)]
        found = [_counter("events", "Events in the journal.", ["project", "kind"], seen)]
        projects = sorted({project for project, kind, _ in seen if kind == "card.added"})
        for name, kind in _TOTALS.items():
            totals = [(project, counts[project, kind]) for project in projects]
            found.append(_counter(name, f"{kind} events.", ["project"], totals))
        return found

    async def of_board(self, principal: Principal) -> list[Metric]:
        return await self._journal.read(lambda db: list(_of_board(db, principal)))

    async def of_loops(self, principal: Principal) -> list[Metric]:
        loops = self._loops.all.values()
        beats = [(loop.name, loop.last_beat) for loop in loops]
        return [
            _gauge("healthy", "1 while every loop is fresh.", [], [(self._loops.healthy,)]),
            _gauge("loop_stale", "1 for a stale loop.", ["loop"], [(x.name, x.stale) for x in loops]),
            _gauge("loop_last_beat_timestamp_seconds", "A loop's last beat.", ["loop"], beats),
            _counter("loop_crashes", "Failed passes.", ["loop"], [(x.name, x.crashes) for x in loops]),
        ]

    def _update_counts(self, db: Connection) -> Counter[tuple[str, str]]:
        """Counts only new events, unless retention has deleted some since the last call."""
        pruned = {(project, kind): count for project, kind, count in db.execute(select(event_counts))}
        counts, cursor = (
            (self._counts.copy(), self._cursor) if pruned == self._pruned else (Counter(pruned), 0)
        )
        query = select(events.c.project, events.c.kind, func.count()).where(events.c.id > cursor)
        for project, kind, count in db.execute(query.group_by(events.c.project, events.c.kind)):
            counts[project or NO_PROJECT, kind] += count
        self._pruned, self._counts, self._cursor = pruned, counts, last_event_id(db)
        return counts


def _of_board(db: Connection, principal: Principal) -> Iterator[Metric]:
    labels = [runs.c.project, runs.c.agent, runs.c.outcome]
    query = select(*labels, *(total for _, total in _SUMS.values())).group_by(*labels)
    rows = db.execute(query.where(runs.c.ended_at.is_not(None), principal.filter(runs.c.project))).all()
    for column, (name, (description, _)) in enumerate(_SUMS.items(), len(labels)):
        sums = [(*row[: len(labels)], row[column]) for row in rows]
        yield _counter(name, description, [label.name for label in labels], sums)

    states = select(cards.c.project, cards.c.state, func.count()).where(principal.filter(cards.c.project))
    counts = db.execute(states.group_by(cards.c.project, cards.c.state))
    yield _gauge("cards", "Cards in each state.", ["project", "state"], counts)
    kinds = select(alerts.c.kind, func.count()).where(
        alerts.c.resolved_at.is_(None), principal.filter(alerts.c.project)
    )
    yield _gauge("alerts_open", "Open alerts.", ["kind"], db.execute(kinds.group_by(alerts.c.kind)))


def _counter(name: str, description: str, labels: list[str], rows: Iterable[Sequence[Any]]) -> Metric:
    return _with_samples(CounterMetricFamily(f"tilldawn_{name}", description, labels=labels), rows)


def _gauge(name: str, description: str, labels: list[str], rows: Iterable[Sequence[Any]]) -> Metric:
    return _with_samples(GaugeMetricFamily(f"tilldawn_{name}", description, labels=labels), rows)


def _with_samples(family: CounterMetricFamily | GaugeMetricFamily, rows: Iterable[Sequence[Any]]) -> Metric:
    """Each row is the labels and then the value. A null value gives no sample."""
    for *labels, value in rows:
        if value is not None:
            family.add_metric(labels, float(value))
    return family
