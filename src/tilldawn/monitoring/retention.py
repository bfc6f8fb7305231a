"""Deletes old events, alerts and logs. The events' totals are kept, for the audit and the metrics."""

import asyncio
import shutil
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from sqlalchemy import Connection, select

from tilldawn.board.shifts.shifts import current_shift
from tilldawn.config.oversight import OversightSettings
from tilldawn.db import Record
from tilldawn.db.tables.alerts import alerts
from tilldawn.db.tables.board import jobs
from tilldawn.db.tables.journal import events
from tilldawn.db.tables.oversight import event_counts, tallies
from tilldawn.journal import Journal, Tx
from tilldawn.monitoring.audit import CardTally
from tilldawn.monitoring.metrics import NO_PROJECT

BATCH = 1000
"""Small, since other writes wait for each."""
BATCH_DELAY = 1.0


@dataclass
class EventCount(Record):
    """How many events of one kind and project have been deleted."""

    table = event_counts

    project: str
    kind: str
    count: int = 0


class Retention:
    """Deletes what is past its retention period, in batches."""

    def __init__(self, journal: Journal, settings: OversightSettings, logs: Path) -> None:
        self._journal, self._settings, self._logs = journal, settings, logs

    async def step(self) -> float | None:
        if await self._journal.write(self._prune_events) == BATCH:
            return BATCH_DELAY
        old = (await self._journal.read(self._old_logs))[:BATCH]
        for log in old:
            await asyncio.to_thread(shutil.rmtree, log)
        return BATCH_DELAY if len(old) == BATCH else None

    def _prune_events(self, tx: Tx) -> int:
        """Deletes only the oldest events, so that the rest can be replayed on top of the tallies."""
        horizon = tx.now - self._settings.event_retention
        if shift := current_shift(tx.db):
            horizon = min(horizon, shift.started_at)
        oldest = tx.db.execute(select(events).order_by(events.c.id).limit(BATCH)).all()
        if not (old := list(takewhile(lambda event: event.at < horizon, oldest))):
            return 0
        of_cards = [event for event in old if event.card]
        query = select(tallies).where(tallies.c.card.in_({event.card for event in of_cards}))
        folded = {tally.card: tally for tally in CardTally.fetch(tx.db, query)}
        for event in of_cards:
            folded.setdefault(event.card, CardTally(event.card, event.project)).add(
                event.kind, event.actor, event.data
            )
        for tally in folded.values():
            tally.save(tx.db)
        for key, count in Counter((event.project or NO_PROJECT, event.kind) for event in old).items():
            total = EventCount.get(tx.db, *key) or EventCount(*key)
            total.count += count
            total.save(tx.db)
        tx.db.execute(events.delete().where(events.c.id <= old[-1].id))
        tx.db.execute(alerts.delete().where(alerts.c.resolved_at < horizon))
        return len(old)

    def _old_logs(self, db: Connection) -> list[Path]:
        """A log's name ends with its run's id."""
        horizon = self._journal.clock.now() - self._settings.log_retention
        expired = {f".{run}" for run in db.scalars(select(jobs.c.id).where(jobs.c.ended_at < horizon))}
        return [log for log in self._logs.glob("*") if log.suffix in expired] if expired else []
