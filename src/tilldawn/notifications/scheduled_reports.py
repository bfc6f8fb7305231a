"""Puts a report into the outbox at each shift's end, and once a day.

It needs no claim: a report is published in one write, which first checks that its bookmark has not moved.
"""

from dataclasses import dataclass

from sqlalchemy import Connection, exists, or_, select

from tilldawn.board.records import Shift
from tilldawn.config.oversight import NotifySettings
from tilldawn.core.clock import DAY, parse_deadline
from tilldawn.core.principal import SYSTEM
from tilldawn.db import Record
from tilldawn.db.tables.alerts import alerts
from tilldawn.db.tables.board import runs, shifts
from tilldawn.db.tables.oversight import bookmarks
from tilldawn.journal import Journal, Tx
from tilldawn.notifications.outbox import REPORT
from tilldawn.reports import text
from tilldawn.reports.period import Period
from tilldawn.reports.report import Reporter
from tilldawn.reports.views import Report

SHIFT, DAILY = "shift report", "daily report"
MAX_LISTED = 10
MAX_DAILY = 31 * DAY
"""A daily report goes back to the one before, so that days of downtime hide no work."""

_LAST_ENDED = select(shifts).where(shifts.c.ended_at.is_not(None)).order_by(shifts.c.id.desc()).limit(1)


@dataclass
class Bookmark(Record):
    """The time up to which one kind of report has been published."""

    table = bookmarks

    name: str
    at: float


def create_bookmarks(tx: Tx) -> None:
    for name in (SHIFT, DAILY):
        if Bookmark.get(tx.db, name) is None:
            Bookmark(name, tx.now).save(tx.db)


class ScheduledReports:
    """Publishes shift reports and daily reports when they are due."""

    def __init__(self, journal: Journal, reporter: Reporter, settings: NotifySettings) -> None:
        self._journal, self._reporter, self._daily_at = journal, reporter, settings.daily_report

    async def step(self) -> float | None:
        marks, ended = await self._journal.read(_progress)
        now = self._journal.clock.now()
        if ended and ended.ended_at and ended.ended_at > marks[SHIFT]:
            report = await self._reporter.report(SYSTEM, Period.of(ended, now))
            await self._journal.write(lambda tx: _publish(tx, SHIFT, marks[SHIFT], report.until, report))
            return 0
        if not self._daily_at:
            return None
        if (due := parse_deadline(self._daily_at, marks[DAILY])) > now:
            return due - now
        daily = await self._daily(Period(max(marks[DAILY], now - MAX_DAILY), now, now), ended)
        await self._journal.write(lambda tx: _publish(tx, DAILY, marks[DAILY], now, daily))
        return 0

    async def _daily(self, day: Period, reported: Shift | None) -> Report | None:
        """None if there is no run and no open alert, or only what a shift's report has just covered."""
        has_runs, has_alerts = exists().where(day.has_run), exists().where(alerts.c.resolved_at.is_(None))
        if reported and reported.ended_at and reported.ended_at >= day.since:
            has_runs = has_runs.where(
                or_(runs.c.started_at < reported.started_at, day.run_end > reported.ended_at)
            )
            has_alerts = has_alerts.where(alerts.c.raised_at > reported.ended_at)
        if not await self._journal.read(lambda db: db.scalar(select(has_runs | has_alerts))):
            return None
        return await self._reporter.report(SYSTEM, day)


def _progress(db: Connection) -> tuple[dict[str, float], Shift | None]:
    marks = {mark.name: mark.at for mark in Bookmark.fetch(db, select(bookmarks))}
    return marks, next(iter(Shift.fetch(db, _LAST_ENDED)), None)


def _publish(tx: Tx, name: str, seen: float, up_to: float, report: Report | None) -> None:
    mark = Bookmark.get(tx.db, name)
    if mark is None or mark.at != seen:
        return  # another server was first
    mark.at = up_to
    mark.save(tx.db)
    if report:
        shown = report.model_dump(mode="json")
        tx.emit(REPORT, title=f"tilldawn: {text.title(shown)}", text=text.as_text(shown, MAX_LISTED))
